"""The classes table, and how a label finds its class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import field_validator

from ..errors import CaproError
from ..settings import Section
from ..tables import Table, labels_of, open_table, parts_of, text_of

SYNSET_ID = re.compile(r"n\d{8}")
_NAME_COLUMNS = ("name", "class", "class_name", "label", "keyword")
_OTHER_COLUMNS = {
    "synset": ("synset", "synsets", "wnid", "synset_id"),
    "definition": ("definition", "definitions", "description"),
    "unlike": ("unlike",),
    "queries": ("queries", "keywords"),
    "medium": ("medium",),
    "all_but": ("all_but",),
}
_CODE_COLUMNS = ("label", "keyword", "query", "class", "class_id", "cls", "id", "index")
"""Beside the name, one of these may hold what the data calls the class, such as a number."""
_JOINERS = r"[,;/+&]"
EITHER = "; or "
"""It parts the alternatives of a definition, each of which is judged on its own."""
MEDIA = ("photographs", "drawings", "any")
_MEDIUM_BY_WORD = {"photo": "photographs", "photograph": "photographs", "drawing": "drawings", "any": "any"}


@dataclass(frozen=True)
class ClassSpec:
    name: str
    synset: str | None = None
    definition: str | None = None
    unlike: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()
    """Other labels that stand for it."""
    medium: str | None = None
    all_but: tuple[str, ...] = ()
    """Of a class for all the rest, the classes that it excludes."""

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> "ClassSpec":
        """From a stored table, which may have more columns or fewer."""
        cells = {name: row[name] for name in cls.__dataclass_fields__ if row.get(name) is not None}
        return cls(**{name: tuple(x) if isinstance(x, list) else x for name, x in cells.items()})  # type: ignore[arg-type]

    @property
    def keys(self) -> list[str]:
        return [label_key(label) for label in (self.name, *self.queries)]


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


def medium_of(text: str, where: str) -> str | None:
    """As people type it. An empty text or `auto` leaves it to be inferred."""
    word = label_key(text).removesuffix("s")
    if word not in (*_MEDIUM_BY_WORD, "", "auto"):
        raise CaproError(f"{where}: a medium is one of {', '.join(MEDIA)}, and not '{text}'.")
    return _MEDIUM_BY_WORD.get(word)


def class_of_label(label: str) -> ClassSpec:
    """The class that a bare label stands for. ImageNet's labels are synsets, and some add a name."""
    found = re.fullmatch(rf"({SYNSET_ID.pattern})(?:[-_. ].*)?", label.lower())
    return ClassSpec(label, found and found[1])


def read_classes(path: Path, encoding: str = "utf-8") -> list[ClassSpec]:
    table = open_table(path, [*_NAME_COLUMNS, *_OTHER_COLUMNS], encoding)
    columns = {"name": table.require(_NAME_COLUMNS)}
    for field, names in _OTHER_COLUMNS.items():
        if found := table.find(names):
            columns[field] = found
    table.warn_of_misspelt(set(_OTHER_COLUMNS) - set(columns))
    codes = _codes(table, columns["name"])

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
            tuple(dict.fromkeys([*labels_of(cells.get("queries")), *codes.get(line, [])])),
            medium_of(text_of(cells.get("medium")), f"{path}, line {line}"),
            tuple(parts_of(cells.get("all_but"))),
        )
    if not classes:
        raise CaproError(f"{path} lists no classes. Add a row for each one.")
    _check_queries(path, classes.values())
    return list(classes.values())


def former_names(path: Path, encoding: str) -> dict[str, list[str]]:
    """What the column `was` says that each class was called in the run's last cleaning."""
    table = open_table(path, [*_NAME_COLUMNS, *_OTHER_COLUMNS], encoding)
    name, was = table.require(_NAME_COLUMNS), table.find(["was"])
    rows = table.rows([name, was]) if was else ()
    return {text_of(row[name]).strip(): labels_of(row[str(was)]) for _, row in rows}


def known_labels(path: Path | None, encoding: str) -> frozenset[str]:
    """The keys of all that a classes table names, if there is one."""
    return (
        frozenset(key for spec in read_classes(path, encoding) for key in spec.keys) if path else frozenset()
    )


def _codes(table: Table, name_column: str) -> dict[int, list[str]]:
    """By line, from the first such column that tells all the classes apart."""
    for column in (name for name in _CODE_COLUMNS if name != name_column and table.find([name])):
        rows = dict(table.rows([name_column, column]))
        codes = {line: text_of(row[column]).strip() for line, row in rows.items()}
        names = {label_key(text_of(row[name_column])): line for line, row in rows.items()}
        are_apart = len(set(map(label_key, codes.values())) - {""}) == len(codes)
        if are_apart and all(names.get(label_key(code), line) == line for line, code in codes.items()):
            return {line: [code] for line, code in codes.items()}
    return {}


def parts_of_splits(classes: Iterable[ClassSpec]) -> dict[str, list[str]]:
    """Defined classes with the same queries divide those images. For each, the names of all of them."""
    by_queries = defaultdict(list)
    for spec in (spec for spec in classes if spec.queries and (spec.definition or spec.synset)):
        by_queries[frozenset(map(label_key, spec.queries))].append(spec.name)
    return {name: names for names in by_queries.values() if len(names) > 1 for name in names}


def _check_queries(path: Path, classes: Collection[ClassSpec]) -> None:
    owners: dict[str, str] = {}
    parts = parts_of_splits(classes)
    for spec in classes:
        for key in spec.keys:
            if owners.setdefault(key, spec.name) not in parts.get(spec.name, [spec.name]):
                raise CaproError(
                    f"{path}: '{key}' stands for both {owners[key]} and {spec.name}. Keep it under one."
                )


def split_label(label: str, known: Collection[str], at_spaces: bool) -> list[str]:
    """The labels that one joins, as "boxer, iris" does, if the key of each is known. Otherwise nothing."""
    parts = list(filter(None, map(label_key, re.split(_JOINERS, label[:1000]))))
    found = [
        [part] if part in known else _split_at_spaces(part.split(), known) if at_spaces else []
        for part in parts
    ]
    return [key for keys in found for key in keys] if all(found) else []


def _split_at_spaces(words: list[str], known: Collection[str]) -> list[str]:
    """The longest name first, since "hot dog" is no "dog"."""
    found = []
    while words:
        length = next((n for n in range(len(words), 0, -1) if " ".join(words[:n]) in known), 0)
        if not length:
            return []
        found.append(" ".join(words[:length]))
        words = words[length:]
    return found


def match_labels(
    labels: Iterable[str], theirs: Sequence[ClassSpec], ours: Sequence[ClassSpec]
) -> dict[str, str]:
    """Map a data set's labels to our class names: by synset, else by name or query.

    `theirs` are the classes that the data set declares. A label that finds no class is left out,
    and so is a namesake that is known to be another synset.
    """
    declared = {label_key(spec.name): spec for spec in theirs}
    by_name = {key: spec for spec in ours for key in spec.keys} | {label_key(x.name): x for x in ours}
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
