"""A model's folder: what it holds, and making room for a new model without losing the old."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from ...data.classes.specs import ClassSpec
from ...data.errors import CaproError
from ...pipeline.encoders.hub import OWN_CONFIG, OWN_WEIGHTS
from ...pipeline.files import read_versioned, write_json

FORMAT = 1
MEANINGS = {
    "top1": "The share of the images of a class whose highest score is for that class.",
    "top5": "The share whose class is among the five highest scores.",
    "open_auroc": "How often an image of a class seems more known than an image of none. Chance is 0.5.",
    "open_c_f1": 'The balance of precision and recall, with "none of these" counted as one more class.',
    "map": "How well each class's score ranks its images above the others, averaged over the classes.",
    "map_micro": "The same with all the classes' scores in one ranking.",
    "c_f1": "The balance of precision and recall of each image's top three labels, averaged by class.",
    "o_f1": "The same over all labels together.",
    "o_f1_by_image": "The same averaged by image.",
}


class Card(BaseModel):
    """model.json."""

    format: int = FORMAT
    chosen: dict[str, Any]
    """The `train` settings that the user chose."""
    settings: dict[str, Any]
    """All the `train` settings."""
    data: str
    """A digest of the images and labels that it learns from."""
    reading: dict[str, Any] = {}
    """The `data` settings that new data is read with, such as the names of columns."""
    classes: list[ClassSpec] = []
    multi_label: bool = False
    width: int = 0
    finished: bool = False
    validation: dict[str, float] = {}
    """On the human labels of a validation set."""
    held_out: dict[str, float] = {}
    """Failing those, on cleaned web labels that it did not learn from."""


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "resume.safetensors"

    def is_whole(self) -> bool:
        has_encoder = (self.path / OWN_CONFIG).exists() == (self.path / OWN_WEIGHTS).exists()
        return has_encoder and all(map(_opens, {self.weights, *self.path.glob(OWN_WEIGHTS)}))

    def card(self) -> Card | None:
        file = self.path / "model.json"
        try:
            return Card.model_validate(read_versioned(file, FORMAT)) if file.exists() else None
        except ValidationError:
            raise CaproError(f"{file} is damaged. Restore it, or train under another name.") from None

    def finished_card(self) -> Card:
        card = self.card()
        if card is None:
            others = [file.parent.name for file in self.path.parent.glob("*/model.json")]
            cure = (
                f"Those beside it are: {', '.join(sorted(others))}."
                if others
                else "Make one with `capro train`."
            )
            raise CaproError(f"{self.path} holds no model. {cure}")
        if not card.finished:
            raise CaproError(f"{self.path} is not fully trained. The same `capro train` command finishes it.")
        return card

    def write_card(self, card: Card) -> None:
        write_json(self.path / "model.json", card.model_dump(mode="json"))

    def set_aside(self) -> Path:
        names = (self.path.with_name(f"{self.path.name}.{number}") for number in itertools.count(1))
        return self.path.rename(next(name for name in names if not name.exists()))


def _opens(file: Path) -> bool:
    try:
        with safe_open(file, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False
