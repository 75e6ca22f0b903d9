"""The rows of one table of images."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .. import tables
from ..images.locations import Location
from ..tables import ParquetTable, Table, text_of
from ..tables.memory import ROOT_KEY
from .base import URL_COLUMNS, Sample, Source, is_url
from .columns import IMAGE_VECTOR, MINE, Columns
from .paths import Finder


def open_table(file: Path, source: Source) -> Table:
    known = [*source.image_columns(), *source.label_columns(), *source.caption_columns(), "id", IMAGE_VECTOR]
    return tables.open_table(file, known, source.settings.encoding)


def image_column(table: Table, source: Source) -> str | None:
    """Beside vectors, a URL only says where the row came from."""
    found = table.find(source.image_columns())
    is_source_only = found in URL_COLUMNS and not source.settings.image_column and table.find([IMAGE_VECTOR])
    return None if is_source_only else found


def columns_of(table: Table, source: Source) -> Columns:
    image = image_column(table, source)
    return Columns.of(table, source, ignored=[None if image in URL_COLUMNS else image])


def samples(
    table: Table, source: Source, label_for: Callable[[Location | None], list[str]] | None
) -> Iterator[Sample]:
    """`label_for` gives the labels of a table that has none of its own, if anything does."""
    image, columns = image_column(table, source), columns_of(table, source)
    _check(table, source, columns, has_labels=columns.has_labels or label_for is not None)
    source.notes.columns |= {"image": image} if image else {}
    columns.note(source)
    place = _Placer(table, image, source)
    for number, row in table.rows(dict.fromkeys(filter(None, (image, *columns.read())))):
        name, location, url = place(number, row.get(image or ""))
        sample = columns.sample(row, name, location)
        if url:
            sample = sample._replace(
                url=url, own=sample.own if image in columns.own else {"url": url, **sample.own}
            )
        yield sample if columns.has_labels or not label_for else sample._replace(labels=label_for(location))


def _check(table: Table, source: Source, columns: Columns, has_labels: bool) -> None:
    settings = source.settings
    if IMAGE_VECTOR not in columns.vectors:
        table.require(source.image_columns(), ", or set data.image_column")
    for setting in ("image_column", "label_column", "id_column", "caption_columns"):
        named = () if settings.is_inherited(setting) else getattr(settings, setting) or ()
        for name in [named] if isinstance(named, str) else named:
            table.require([name], f", or correct data.{setting}")
    if source.needs_labels and not has_labels:
        table.require(source.label_columns(), f", or set data.label_column{MINE}")
    table.warn_of_misspelt([] if columns.captions else ["caption"])


class _Placer:
    """Turns an image cell, which holds a path, a URL or bytes, into a name, a location and a URL."""

    def __init__(self, table: Table, column: str | None, source: Source) -> None:
        self.file, root = table.path, table.path.parent
        self.stored = None
        if isinstance(table, ParquetTable):
            self.stored = column and table.field(column).name
            root = Path(os.fsdecode((table.schema.metadata or {}).get(ROOT_KEY, root)))
        self.finder = Finder(source.image_root(root), source.settings.image_root is not None)
        self.shard = table.path.relative_to(source.path if source.path.is_dir() else source.path.parent)

    def __call__(self, number: int, cell: Any) -> tuple[str, Location | None, str | None]:
        data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (None, cell)
        if self.stored and (data is not None or isinstance(path, bytes)):
            return f"{self.shard}#{number}", Location.in_parquet(self.file, self.stored, number), None
        written = text_of(path).strip()
        if written.startswith("file:///"):
            written = unquote(written.removeprefix("file://"))
        if is_url(written):
            return written, None, written
        if not written:
            return f"{self.shard}#{number}", None, None
        written = written.replace("\\", "/")
        name = str(self.shard.parent / written) if self.shard.parent.name else written
        return name, self.finder.locate(written), None
