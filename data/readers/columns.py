"""Which column of a table holds what."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..classes.specs import label_key
from ..images.locations import Location
from ..tables import ParquetTable, Table, labels_of, text_of
from . import splits
from .base import Sample, Source, join_caption

IMAGE_VECTOR, TEXT_VECTOR = "image_embedding", "text_embedding"
MINE = ".\nIf the rows have no labels, --set data.unlabelled=mine sorts them into the classes of --classes"
_FLAGS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}
_FLAG_SAMPLE = 1000


@dataclass(frozen=True)
class Columns:
    label: str | None
    flags: dict[str, str]
    """Columns of 0 and 1 that stand for labels, with their headings."""
    label_names: dict[str, str]
    """What Hugging Face's label numbers stand for."""
    captions: list[str]
    id: str | None
    vectors: list[str]
    own: dict[str, str]
    """The user's other columns, with their headings."""

    @classmethod
    def of(cls, table: Table, source: Source, ignored: Collection[str | None]) -> "Columns":
        label, given_id = table.find(source.label_columns()), table.find(source.id_columns())
        captions = [name for name in source.caption_columns() if table.find([name])]
        vectors = [name for name in (IMAGE_VECTOR, TEXT_VECTOR) if table.find([name])]
        taken = {label, given_id, *captions, *vectors, *ignored}
        headings = dict(zip(table.columns, table.headings, strict=True))
        others = {name: headings[name] for name in table.plain_columns() if name not in taken}
        flags = {} if label or source.settings.label_column else _flags(table, others, source)
        own = {name: heading for name, heading in others.items() if name not in flags}
        names = {str(number): name for number, name in enumerate(_label_names(table, label))}
        return cls(label, flags, names, captions, given_id, vectors, own)

    @property
    def has_labels(self) -> bool:
        return bool(self.label or self.flags)

    def read(self) -> list[str]:
        named = (self.label, self.id, *self.flags, *self.captions, *self.vectors, *self.own)
        return list(dict.fromkeys(filter(None, named)))

    def note(self, source: Source) -> None:
        roles = {
            "label": self.label or ", ".join(self.flags.values()),
            "caption": ", ".join(self.captions),
            "id": self.id,
            "vectors": ", ".join(self.vectors),
            "passed on": ", ".join(self.own.values()),
        }
        source.notes.columns |= {role: columns for role, columns in roles.items() if columns}

    def labels(self, row: dict[str, Any]) -> list[str]:
        if self.flags:
            return [heading for name, heading in self.flags.items() if _flag(row[name])]
        labels = labels_of(row.get(self.label or ""))
        return [self.label_names.get(x, x) for x in labels if x != "-1"] if self.label_names else labels

    def sample(self, row: dict[str, Any], name: str, location: Location | None) -> Sample:
        return Sample(
            name,
            location,
            self.labels(row),
            join_caption(row[column] for column in self.captions),
            text_of(row.get(self.id or "")).strip(),
            image_vector=row.get(IMAGE_VECTOR),
            text_vector=row.get(TEXT_VECTOR),
            own={heading: row[column] for column, heading in self.own.items()},
        )


def _flag(cell: Any) -> bool | None:
    return _FLAGS.get(text_of(cell).strip().lower())


def _flags(table: Table, others: dict[str, str], source: Source) -> dict[str, str]:
    """Without a classes table to name them, it takes two such columns to make labels."""
    named = {
        name: heading
        for name, heading in others.items()
        if not source.known or label_key(heading) in source.known
    }
    rows = [row for _, row in islice(table.rows(named), _FLAG_SAMPLE)] if named else []
    flags = {
        name: heading for name, heading in named.items() if all(_flag(row[name]) is not None for row in rows)
    }
    is_used = any(_flag(row[name]) for row in rows for name in flags)
    are_splits = not source.known and all(map(splits.kind_of_flag, flags))
    return flags if is_used and not are_splits and len(flags) >= (1 if source.known else 2) else {}


def _label_names(table: Table, column: str | None) -> list[str]:
    """Hugging Face stores labels as integers, and their names in the schema."""
    if not isinstance(table, ParquetTable) or column is None:
        return []
    stored = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    feature = stored.get("info", {}).get("features", {}).get(table.field(column).name, {})
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return [str(name) for name in feature.get("names", [])]
