"""A person's word on a single image."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

from ...data.classes.specs import label_key

ACTIONS = ("keep", "drop", "relabel", "add", "prefer")
WORDS, REGROUP = ("define", "unlike", "medium"), "regroup"
EDITS = (*WORDS, REGROUP)
"""The actions that are about a class, and no image."""


class Origin(StrEnum):
    """How an answer came about, which decides what it may teach about other images."""

    QUESTION = "question"
    AUDIT = "audit"
    PICK = "pick"
    MANY = "many"
    KIND = "kind"
    """One answer to a question about several like images."""


@dataclass(frozen=True)
class Answer:
    """A person gives the first three fields, and the run adds the others."""

    id: str
    action: str
    label: str = ""
    """The class that is kept, dropped or newly given, by the name that it had then. Empty means any."""
    class_id: str = ""
    call: str = ""
    """The id that it shares with those given at the same time."""
    pictures: str = ""
    """The content hashes of the image and then of its copies, joined by spaces."""
    dropped_as: str = ""
    """Why `dedupe` had dropped the row, if it had. A `keep` overrules that reason and no other."""
    origin: Origin = Origin.PICK
    spreads: bool = True
    order: int = 0
    """Of two answers about a picture, the one with the higher number wins."""
    text: str = ""
    """Of an edit, whose `label` is its class, or empty for all classes."""
    audit: int | None = None
    """The number of the audit that it answers, with its `place` in the sample."""
    place: int | None = None
    notes: dict[str, str] = field(default_factory=dict)
    """Its cells in the columns that a person added to corrections.csv."""

    @property
    def words(self) -> tuple[str, str, str]:
        return self.id, self.action, self.label

    @property
    def is_edit(self) -> bool:
        return self.action in EDITS


class ClassNames:
    """The classes, by their names as people and spreadsheets write them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.all = list(names)
        self._by_key = {label_key(name): name for name in self.all}

    def find(self, label: str) -> str | None:
        """A spreadsheet writes the class 007 as 7."""
        if found := self._by_key.get(label_key(label)):
            return found
        alike = [name for name in self.all if is_same_number(name, label)]
        return alike[0] if len(alike) == 1 else None


def is_same_number(one: str, other: str) -> bool:
    with suppress(ValueError):
        return float(one) == float(other)
    return False


def decide(
    answers: Iterable[Answer], web_labels: Sequence[str], multi_label: bool
) -> dict[str, tuple[bool, Answer]]:
    """Whether one image belongs to each class that its answers speak of, and by which. The last wins."""
    belongs: dict[str, tuple[bool, Answer]] = {}
    for answer in answers:
        named = [answer.label] if answer.label else list(web_labels)
        if answer.action == "relabel" or (answer.action in ("keep", "add") and not multi_label):
            belongs = dict.fromkeys([*belongs, *web_labels], (False, answer))
            named = named[:1]
        elif answer.action == "drop" and not answer.label:
            named += belongs
        belongs |= dict.fromkeys(named, (answer.action != "drop", answer))
    return belongs
