"""A model's folder: what it holds, and making room for a new model without losing the old."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..data.classes.specs import ClassSpec
from ..data.errors import CaproError
from ..pipeline.files import read_versioned, write_json

FORMAT = 1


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


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "resume.safetensors"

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
