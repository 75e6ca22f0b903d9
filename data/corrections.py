"""A person's word on single images: keep, drop or relabel."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .classes.specs import label_key
from .errors import CaproError, did_you_mean
from .spreadsheets import write_csv
from .tables import Table, open_table, text_of
from .tables.memory import MemoryTable, is_in_memory

_ACTIONS = ("keep", "drop", "relabel")


class Correction(NamedTuple):
    """A person gives the first three fields. The run adds the others, which tie it to the picture."""

    id: str
    action: str
    label: str = ""
    """The class that is kept, dropped or newly given. Empty means the image's web labels."""
    call: str = ""
    """The number that it shares with those given at the same time."""
    pictures: str = ""
    """The content hashes of the image and then of its copies, joined by spaces."""
    web_labels: str = ""
    """Those of the row, joined by `|`."""
    dropped_as: str = ""
    """Why `dedupe` had dropped the row, if it had. A `keep` overrules that reason and no other."""


def open_corrections(source: Any, encoding: str = "utf-8") -> Table:
    """`source` is a path, or a table in memory."""
    if is_in_memory(source):
        return MemoryTable.open(source)
    return open_table(Path(source).expanduser(), ["id", "action", "label"], encoding)


def read_corrections(table: Table) -> list[Correction]:
    """A row without an action says nothing, and is passed over."""
    corrections = []
    for line, cells in _cells(table):
        correction, where = Correction(**cells), table.place(line)
        action = correction.action.lower()
        if not action:
            continue
        if action not in _ACTIONS:
            hint = did_you_mean(action, _ACTIONS)
            raise CaproError(f"{where}: '{correction.action}' is not keep, drop or relabel.{hint}")
        if action == "relabel" and not correction.label:
            raise CaproError(f"{where}: 'relabel' needs the new class in the 'label' column.")
        corrections.append(correction._replace(action=action))
    return corrections


def _cells(table: Table) -> Iterator[tuple[int, dict[str, Any]]]:
    columns = {"id": table.require(["id"]), "action": table.require(["action"])}
    columns |= {field: found for field in Correction._fields[2:] if (found := table.find([field]))}
    if "pictures" not in columns:  # Only a run's own file has it. In any other, the rest mean something else.
        columns = {field: column for field, column in columns.items() if field in Correction._fields[:3]}
    for line, row in table.rows(columns.values()):
        yield line, {field: text_of(row.get(column)).strip() for field, column in columns.items()}


def write_corrections(path: Path, corrections: Iterable[Correction]) -> None:
    write_csv(path, Correction._fields, corrections)


def names_by_key(names: Iterable[str]) -> dict[str, str]:
    return {label_key(name): name for name in names}


def with_known_classes(
    corrections: Sequence[Correction], names: Sequence[str], origin: object
) -> list[Correction]:
    """The corrections with their labels as the classes are spelt. Any other label is refused."""
    known = names_by_key(names) | {"": ""}
    for label in dict.fromkeys(correction.label for correction in corrections):
        if label_key(label) not in known:
            raise CaproError(f"{origin}: '{label}' is not one of the classes.{did_you_mean(label, names)}")
    return [correction._replace(label=known[label_key(correction.label)]) for correction in corrections]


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
