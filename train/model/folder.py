"""A model's folder: what it holds, and making room for a new model without losing the old."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from ...data.classes.specs import ClassSpec
from ...data.errors import CaproError, some
from ...pipeline.encoders.hub import OWN_CONFIG, OWN_WEIGHTS
from ...pipeline.files import read_versioned, write_json
from . import migration

FORMAT = 3

MEANINGS = {
    "trusted_top1": "The share of your own photos whose highest score is right. This one matters most.",
    "top1": "The share of the images of a class whose highest score is for that class.",
    "top1_by_class": "The mean of that share over the classes, in which a rare one counts fully.",
    "precision": "The share of the labels that it gives which are right.",
    "recall": "The share of the true labels that it gives.",
    "refused": 'The share of the images of a class that get "none of these".',
    "strangers_labelled": "The share of the images of no class that get a label all the same.",
    "audited_recall": "The share that it gives of the labels that a person confirmed in an audit.",
    "top5": "The share whose class is among the five highest scores.",
    "open_auroc": "How often an image of a class seems more known than an image of none. Chance is 0.5.",
    "open_c_f1": 'The balance of precision and recall, with "none of these" as one more class. At best 1.',
    "map": "How well each class's score ranks its images first: from the class's share up to 1.",
    "map_micro": "The same with all the classes' scores in one ranking.",
    "c_f1": "The paper's F1 by class, with three labels forced on every image. Where images have fewer, "
    "even a perfect model stays far under 1.",
    "o_f1": "The same over all labels together.",
    "o_f1_by_image": "The same averaged by image.",
}
BASES = {
    "human": "the human labels of the validation set",
    "evaluation": "the labels of the set that was last given to `capro evaluate`",
    "cross-validation": "five-fold cross-validation against the cleaned labels, which is an estimate",
    "held out": "held-out web labels, which no person has checked",
}
_STRANGER_ERRORS = {
    "members_refused": 'training images of a class get "none of these"',
    "dropped_labelled": "images that the cleaning dropped get a label. Many of those are close to a class",
    "siblings_labelled": "images get a label when their own class is hidden, as a near stranger would",
    "negatives_labelled": "negatives that were given get a label",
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
    decisions: str | None = None
    """A digest of what a person had decided. None if it was not recorded."""
    reading: dict[str, Any] = {}
    """The `data` settings that new data is read with, such as the names of columns."""
    classes: list[ClassSpec] = []
    multi_label: bool = False
    width: int = 0
    finished: bool = False
    validation: dict[str, float] = {}
    """On the human labels of a validation set."""
    held_out: dict[str, float] = {}
    """On web labels that it did not learn from."""
    cross_validation: dict[str, float] = {}
    """On the cleaned labels, each by a classifier that had not seen the image."""
    strangers: dict[str, float] = {}
    """The errors of the threshold, out of fold. `NAME_of` is the number of images behind each."""
    unmeasured: list[str] = []
    """The classes with too few images for cross-validation."""
    encoder: str | None = None
    """Of a frozen model."""
    encoders_compared: dict[str, float] = {}
    """With the cross-validated top-1, or mAP, of each."""
    val: str | None = None
    """The validation set that `train` was given."""
    negatives: str | None = None
    """A digest of the images that it was told to refuse."""

    @property
    def best_figures(self) -> tuple[str, dict[str, float]] | None:
        """The most trustworthy, and their key in `BASES`."""
        kinds = {
            "human": self.validation,
            "cross-validation": self.cross_validation,
            "held out": self.held_out,
        }
        return next(((basis, figures) for basis, figures in kinds.items() if figures), None)

    def sentences(self) -> list[str]:
        """On its encoder, and on the errors of its threshold."""
        compared = ", and ".join(
            f"{figure:.3f} for {name}" for name, figure in self.encoders_compared.items()
        )
        found = [f"Its encoder is {self.encoder}."] if self.encoder else []
        found += [f"Cross-validation on the cleaning's vectors gave {compared}."] if compared else []
        found += [f"Too few images to measure: {some(self.unmeasured)}."] if self.unmeasured else []
        return found + [
            f"Out of fold, {self.strangers[name]:.0%} of {self.strangers[f'{name}_of']:,.0f} {words}."
            for name, words in _STRANGER_ERRORS.items()
            if name in self.strangers
        ]


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def card_file(self) -> Path:
        return self.path / "model.json"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "resume.safetensors"

    @property
    def fingerprints(self) -> Path:
        return self.path / "fingerprints.parquet"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def by_class(self) -> Path:
        return self.path / "by_class.parquet"

    def is_whole(self) -> bool:
        has_encoder = (self.path / OWN_CONFIG).exists() == (self.path / OWN_WEIGHTS).exists()
        return has_encoder and all(map(_opens, {self.weights, *self.path.glob(OWN_WEIGHTS)}))

    def card(self) -> Card | None:
        file = self.card_file
        try:
            return (
                Card.model_validate(migration.card(read_versioned(file, FORMAT))) if file.exists() else None
            )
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
        write_json(self.card_file, card.model_dump(mode="json"))

    def predecessor(self) -> Path | None:
        """The model that this one replaced."""
        names = (self.path.with_name(f"{self.path.name}.{number}") for number in itertools.count(1))
        return next(reversed(list(itertools.takewhile(Path.exists, names))), None)

    def set_aside(self) -> Path:
        names = (self.path.with_name(f"{self.path.name}.{number}") for number in itertools.count(1))
        return self.path.rename(next(name for name in names if not name.exists()))


def _opens(file: Path) -> bool:
    try:
        with safe_open(file, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False
