"""The learned part: logistic regressions on the features. `make fit-judge` writes weights.json."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from ...data.errors import CaproError


class Linear(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    bias: float
    weights: dict[str, float]

    def odds(self, features: Mapping[str, np.ndarray], count: int, family: str = "") -> np.ndarray:
        """The log odds, or one family's part of them. A feature that is NaN or absent adds nothing."""
        odds = np.full(count, 0 if family else self.bias, np.float64)
        for name, weight in self.weights.items():
            if name in features and name.startswith(family):
                odds += weight * np.nan_to_num(features[name])
        return odds


class Models(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    label: Linear
    """That a label which an image came with is right."""
    other_class: Linear
    """That it shows a candidate instead, from the log odds of both."""
    excluded: Linear
    """That a member of a class for all the rest shows a class that it excludes."""
    missing: Linear
    """That a photo shows an untagged class too."""
    confidence: Linear
    """The factor on the positive log odds of a class, from signs of that class as a whole."""
    errors: tuple[float, float]
    """Wrong labels in a left-out set, over those expected: the least, and the ninth decile."""


class Weights(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    with_sight: Models
    without_sight: Models
    kinds: dict[str, Linear]
    """That an image has the form which it seems most to have. A form that is absent is never named."""
    prior: float
    """The score of a label that nothing can judge: the mean precision of the web labels."""
    learned_from: list[str] = []

    @classmethod
    def read(cls, file: Path) -> "Weights":
        try:
            return cls.model_validate_json(file.read_bytes())
        except (OSError, ValidationError) as error:
            cause = str(error).splitlines()[0]
            raise CaproError(
                f"{file} holds no weights that this release's `make fit-judge` wrote: {cause}"
            ) from None

    def write(self, file: Path) -> None:
        file.write_text(self.model_dump_json(indent=2) + "\n")
