"""The rows of one table of images."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .. import storage, tables
from ..errors import CaproError
from ..images.locations import Location
from ..tables import ParquetTable, Table, text_of
from ..tables.lists import ListTable
from ..tables.memory import ROOT_KEY
from .base import ID_COLUMNS, URL_COLUMNS, Sample, Source, is_url
from .columns import IMAGE_VECTOR, MINE, Columns
from .paths import Finder
from .scratch import inline_image


def open_table(file: Path, source: Source) -> Table:
    known = [*source.image_columns(), *source.label_columns(), *source.caption_columns(), "id", IMAGE_VECTOR]
    listed = ListTable.open(file, source.settings.encoding) if file.is_file() else None
    return listed or tables.open_table(file, known, source.settings.encoding)


def image_column(table: Table, source: Source) -> str | None:
    """Beside vectors, a URL only says where the row came from."""
    found = table.find(source.image_columns()) or _id_that_names_files(table, source)
    is_source_only = found in URL_COLUMNS and not source.settings.image_column and table.find([IMAGE_VECTOR])
    return None if is_source_only else found


def _id_that_names_files(table: Table, source: Source) -> str | None:
    """In Kaggle's tables the id is the file's name, with or without its suffix."""
    column = None if table.find([IMAGE_VECTOR]) or source.settings.image_column else table.find(ID_COLUMNS)
    place = _Placer(table, None, source)
    found = (
        [place(number, row[column])[1] for number, row in islice(table.rows([column]), 10)] if column else []
    )
    return column if any(location and Path(location.file).is_file() for location in found) else None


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
        for turn, cell in enumerate(_images_in(row.get(image or "")), 1):
            name, location, url = place(number, cell)
            sample = columns.sample(row, name, location)
            if url and image not in columns.own:
                sample = sample._replace(own={"url": url, **sample.own})
            elif location and image in columns.own and text_of(cell)[:20].strip().lower().startswith("data:"):
                sample = sample._replace(own={**sample.own, columns.own[image]: None})
            sample = sample._replace(
                url=url, id=f"{sample.id}#{turn}" if sample.id and turn > 1 else sample.id
            )
            yield (
                sample if columns.has_labels or not label_for else sample._replace(labels=label_for(location))
            )


def _images_in(cell: Any) -> list[Any]:
    """An item of Scrapy's has a list of them."""
    return (cell or [None]) if isinstance(cell, list) else [cell]


def _check(table: Table, source: Source, columns: Columns, has_labels: bool) -> None:
    settings = source.settings
    if IMAGE_VECTOR not in columns.vectors and not image_column(table, source):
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
        self.source, self.holds_urls = source, column in URL_COLUMNS
        self.finder = Finder(source.image_root(root), source.settings.image_root is not None, table.path.stem)
        self.shard = table.path.relative_to(source.path if source.path.is_dir() else source.path.parent)

    def __call__(self, number: int, cell: Any) -> tuple[str, Location | None, str | None]:
        data, path = (
            (cell.get("bytes"), cell.get("path") or cell.get("url"))
            if isinstance(cell, dict)
            else (None, cell)
        )
        if self.stored and (data is not None or isinstance(path, bytes)):
            return f"{self.shard}#{number}", Location.in_parquet(self.file, self.stored, number), None
        written = text_of(path).strip()
        if written.startswith("file:///"):
            written = unquote(written.removeprefix("file://"))
        if written[:5].lower() == "data:":
            return f"{self.shard}#{number}", inline_image(written, self.source.own_folder), None
        if written.partition("://")[0].lower() in storage.STORES and is_url(written):
            return self._in_store(written)
        written = f"https:{written}" if self.holds_urls and written.startswith("//") else written
        if is_url(written):
            return written, None, written
        if not written:
            return f"{self.shard}#{number}", None, None
        written = written.replace("\\", "/")
        name = str(self.shard.parent / written) if self.shard.parent.name else written
        return name, self.finder.locate(written), None

    def _in_store(self, url: str) -> tuple[str, Location | None, None]:
        try:
            return url, Location(str(storage.copy_of(storage.checked(url), self.source.own_folder))), None
        except CaproError:
            return url, None, None
