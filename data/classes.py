"""The classes table, and how a label finds its class."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import field_validator

from .errors import CaproError
from .settings import Section
from .tables import open_table, parts_of, text_of

SYNSET_ID = re.compile(r"n\d{8}")
_NAME_COLUMNS = ("name", "class", "class_name", "label", "keyword")
_OTHER_COLUMNS = {
    "synset": ("synset", "wnid", "synset_id"),
    "definition": ("definition", "description"),
    "unlike": ("unlike",),
}


@dataclass(frozen=True)
class ClassSpec:
    name: str
    synset: str | None = None
    definition: str | None = None
    unlike: tuple[str, ...] = ()


class ClassSettings(Section):
    section = "classes"

    unlike: tuple[str, ...] = ()
    """What no class should show, as in the classes table's `unlike`. Join several by a vertical bar."""

    @field_validator("unlike", mode="before")
    @classmethod
    def _from_flag(cls, value: object) -> object:
        return parts_of(value) if isinstance(value, str) else value

    def applied_to(self, spec: ClassSpec) -> ClassSpec:
        """No class is made unlike itself."""
        shared = [rival for rival in self.unlike if label_key(rival) != label_key(spec.name)]
        return replace(spec, unlike=tuple(dict.fromkeys([*spec.unlike, *shared])))


def label_key(label: str) -> str:
    """Labels that differ only in case, spacing or Unicode form are one label."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().replace("_", " ").split())


def class_of_label(label: str) -> ClassSpec:
    """The class that a bare label stands for. ImageNet's labels are synsets."""
    return ClassSpec(label, label.lower() if SYNSET_ID.fullmatch(label.lower()) else None)


def read_classes(path: Path, encoding: str = "utf-8") -> list[ClassSpec]:
    table = open_table(path, [*_NAME_COLUMNS, *_OTHER_COLUMNS], encoding)
    columns = {"name": table.require(_NAME_COLUMNS)}
    for field, names in _OTHER_COLUMNS.items():
        if found := table.find(names):
            columns[field] = found
    table.warn_of_misspelt(set(_OTHER_COLUMNS) - set(columns))

    classes: dict[str, ClassSpec] = {}
    for line, row in table.rows(columns.values()):
        cells = {field: row[column] for field, column in columns.items()}
        name, synset, definition = (text_of(cells.get(f)).strip() for f in ("name", "synset", "definition"))
        if not name:
            raise CaproError(f"{path}, line {line}: this class has no name. Name it, or remove the line.")
        if "|" in name:
            raise CaproError(f"{path}, line {line}: '|' separates labels, so '{name}' needs another name.")
        if label_key(name) in classes:
            raise CaproError(f"{path}, line {line}: the class '{name}' is listed twice. Keep one.")
        classes[label_key(name)] = ClassSpec(
            name,
            synset or class_of_label(name).synset,
            definition or None,
            tuple(parts_of(cells.get("unlike"))),
        )
    if not classes:
        raise CaproError(f"{path} lists no classes. Add a row for each one.")
    return list(classes.values())


def match_labels(
    labels: Iterable[str], theirs: Sequence[ClassSpec], ours: Sequence[ClassSpec]
) -> dict[str, str]:
    """Map a data set's labels to our class names: by synset, else by name.

    `theirs` are the classes that the data set declares. A label that finds no class is left out,
    and so is a namesake that is known to be another synset.
    """
    declared = {label_key(spec.name): spec for spec in theirs}
    by_name = {label_key(spec.name): spec for spec in ours}
    by_synset = {spec.synset: spec for spec in reversed(ours) if spec.synset}
    matches = {}
    for label in labels:
        synset = declared.get(label_key(label), class_of_label(label)).synset
        found = by_name.get(label_key(label))
        if synset and (found is None or found.synset != synset):
            found = by_synset.get(synset) or (found if found and not found.synset else None)
        if found:
            matches[label] = found.name
    return matches
