"""The one place where the witnesses' features become a probability.

The chance of passing a question is a logistic function of its witnesses' features, and `score` is the product
of the chances. The weights are learned, but for two cases with nothing to weigh. `unlike` is a user's order,
and its witnesses give log odds. Without sight, the crowd is the only witness, and gives log odds too.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from scipy.special import expit

from ...data.errors import CaproError
from .witnesses import WITNESSES
from .witnesses.base import Question, Witness

BIAS = "bias"

Features = Mapping[str, np.ndarray]
"""By names such as `rivals.closest`, with one number for each pair."""


_WITHOUT_SIGHT = {Question.SUBJECT: {BIAS: 0.0, "crowd.odds": 0.6, "web_label.came_with_it": 0.6}}
"""The crowd's odds are damped, since it is too sure of itself. That moves no image across the middle."""


class Weights(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    weights: dict[Question, dict[str, float]]
    missing: dict[str, float] = {}
    """For the features of `missing.shortlist`."""
    missing_without_sight: dict[str, float] = {}
    learned_from: list[str] = []
    errors: tuple[float, float] = (0, 0)
    """The least and the most by which a left-out set's precision exceeded what was expected."""
    errors_without_sight: tuple[float, float] = (0, 0)

    @classmethod
    def read(cls, file: Path) -> "Weights":
        try:
            return cls.model_validate_json(file.read_bytes())
        except (OSError, ValidationError) as error:
            raise CaproError(f"{file} holds no weights that `make fit-judge` wrote: {error}") from None

    def write(self, file: Path) -> None:
        file.write_text(self.model_dump_json(indent=2) + "\n")

    def odds(self, question: Question, features: Features, sighted: np.ndarray) -> np.ndarray:
        """The log odds that each pair passes, by these features. They are infinite where no one asks."""
        if question == Question.UNLIKE:
            return _mean_odds(list(on(question, features).values()), len(sighted))
        either = (
            _sum(weights.get(question), features, len(sighted)) for weights in (self.weights, _WITHOUT_SIGHT)
        )
        return np.where(sighted, *either)

    def chances(self, features: Features, sighted: np.ndarray) -> dict[Question, np.ndarray]:
        return {question: expit(self.odds(question, features, sighted)) for question in Question}

    def chance_of_missing(self, features: Features, count: int) -> np.ndarray:
        weights = self.missing if "sight" in features else self.missing_without_sight
        return expit(_sum(weights or {BIAS: -np.inf}, features, count))

    def chance_by(self, witness: Witness, features: Features, sighted: np.ndarray) -> np.ndarray:
        """Of passing its question if the other witnesses had nothing to say. NaN is abstention."""
        own = {name: values for name, values in features.items() if name.partition(".")[0] == witness.name}
        abstains = np.isnan(np.reshape(list(own.values()), (-1, len(sighted)))).all(axis=0)
        return np.where(abstains, np.nan, expit(self.odds(witness.question, own, sighted)))


def on(question: Question, features: Features) -> dict[str, np.ndarray]:
    names = [witness.name for witness in WITNESSES if witness.question == question]
    return {name: values for name, values in features.items() if name.partition(".")[0] in names}


def _sum(weights: Mapping[str, float] | None, features: Features, count: int) -> np.ndarray:
    """A feature that abstains adds nothing, and neither does one that has no weight yet."""
    if weights is None:
        return np.full(count, np.inf)
    terms = (weights[name] * np.nan_to_num(x) for name, x in features.items() if name in weights)
    return sum(terms, np.full(count, weights.get(BIAS, 0.0)))


def _mean_odds(odds: list[np.ndarray], count: int) -> np.ndarray:
    """Two witnesses to one question share the say, since both go by the same looks."""
    stacked = np.reshape(odds, (-1, count))
    speakers = (~np.isnan(stacked)).sum(axis=0)
    return np.where(speakers > 0, np.nansum(stacked, axis=0) / speakers.clip(min=1), np.inf)
