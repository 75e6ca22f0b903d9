"""A person's word on single images: keep, drop or relabel."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .classes import label_key
from .errors import CaproError, did_you_mean
from .spreadsheets import from_text
from .tables import open_table, text_of

_ACTIONS = ("keep", "drop", "relabel")
_ACTION_COLUMNS = ("action", "verdict", "correction")


class Correction(NamedTuple):
    id: str
    action: str
    label: str = ""
    """The class that is kept, dropped or newly given. Empty means all the image's web labels."""


def read_corrections(path: Path, encoding: str = "utf-8") -> list[Correction]:
    table = open_table(path, ["id", *_ACTION_COLUMNS, "label"], encoding)
    columns = [table.require(["id"]), table.require(_ACTION_COLUMNS), table.find(["label"])]
    corrections = []
    for line, row in table.rows([column for column in columns if column]):
        image, action, label = (from_text(text_of(row.get(column or "")).strip()) for column in columns)
        if not action:
            continue
        if action.lower() not in _ACTIONS:
            raise CaproError(
                f"{path}, line {line}: '{action}' is not keep, drop or relabel."
                + did_you_mean(action, _ACTIONS)
            )
        if action.lower() == "relabel" and not label:
            raise CaproError(f"{path}, line {line}: 'relabel' needs the new class in the 'label' column.")
        corrections.append(Correction(image, action.lower(), label))
    return corrections


def merged(earlier: Iterable[Correction], later: Iterable[Correction]) -> list[Correction]:
    """All corrections in order, each at the place where it was last said."""
    return list(dict.fromkeys(reversed([*earlier, *later])))[::-1]


def class_named(label: str, names: Sequence[str], origin: Path) -> str:
    for name in names:
        if label_key(name) == label_key(label):
            return name
    raise CaproError(f"{origin}: '{label}' is not one of the classes.{did_you_mean(label, names)}")


def decide(
    actions: Iterable[tuple[str, str]], web_labels: Sequence[str], multi_label: bool
) -> dict[str, bool]:
    """Whether one image belongs to each class that its (action, label) pairs speak of. The last wins."""
    belongs: dict[str, bool] = {}
    for action, label in actions:
        named = [label] if label else list(web_labels)
        if action == "relabel" or (action == "keep" and not multi_label):
            belongs = dict.fromkeys([*belongs, *web_labels], False)
            named = named[:1]
        elif action == "drop" and not label:
            named += belongs
        belongs |= dict.fromkeys(named, action != "drop")
    return belongs
