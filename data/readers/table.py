"""Tables of images: one file or a folder of shards, which covers Hugging Face's two layouts."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import tables
from ..classes import ClassSpec, class_of_label
from ..errors import CaproError
from ..locations import Location
from ..tables import ParquetTable, Table, parts_of, text_of
from ..walking import walk
from .base import Layout, Sample, Source, is_split, join_caption
from .tars import TarMembers

IMAGE_VECTOR, TEXT_VECTOR = "image_embedding", "text_embedding"


def open_table(file: Path, source: Source) -> Table:
    known = [*source.image_columns(), *source.label_columns(), *source.caption_columns(), "id", IMAGE_VECTOR]
    return tables.open_table(file, known, source.settings.encoding)


def _lists_images(file: Path, source: Source) -> bool:
    """A folder may hold other tables too, such as the classes."""
    return open_table(file, source).find([*source.image_columns(), IMAGE_VECTOR]) is not None


def _shards(source: Source) -> list[Path]:
    if source.path.is_file():
        return [source.path]
    files = list(walk(source.path, tables.SUFFIXES, depth=2))
    metadata = [file for file in files if file.stem == "metadata"]
    return [file for file in metadata or files if _lists_images(file, source)]


def _tables(source: Source) -> Iterator[Table]:
    files = _shards(source)
    if not files:
        raise CaproError(f"{source.path} holds no table with an 'image' column. Name it: data.image_column.")
    for file in source.in_split(files) if source.path.is_dir() else files:
        yield open_table(file, source)


def _label_names(table: Table, column: str | None) -> list[str]:
    """Hugging Face stores labels as integers, and their names in the schema."""
    if not isinstance(table, ParquetTable) or column is None:
        return []
    stored = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}"))
    feature = stored.get("info", {}).get("features", {}).get(table.field(column).name, {})
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return [str(name) for name in feature.get("names", [])]


def _classes(source: Source) -> list[ClassSpec]:
    table = next(_tables(source))
    names = _label_names(table, table.find(source.label_columns()))
    return [class_of_label(name) for name in dict.fromkeys(names)]


def _samples(source: Source) -> Iterator[Sample]:
    for table in _tables(source):
        yield from _table_samples(table, source)


def _table_samples(table: Table, source: Source) -> Iterator[Sample]:
    settings = source.settings
    vectors = [name for name in (IMAGE_VECTOR, TEXT_VECTOR) if table.find([name])]
    image, label, given_id = (
        table.find(names) for names in (source.image_columns(), source.label_columns(), source.id_columns())
    )
    captions = [name for name in source.caption_columns() if table.find([name])]
    by_folder = label is None and table.path.stem == "metadata"  # imagefolder, with class folders
    if IMAGE_VECTOR not in vectors:
        table.require(source.image_columns(), ", or set data.image_column")
    if not source.held_out:
        if not by_folder:
            table.require(source.label_columns(), ", or set data.label_column")
        for name in filter(None, (settings.id_column, *settings.caption_columns)):
            table.require([name], ", or correct the setting that names it")
    table.warn_of_misspelt([] if captions else ["caption"])

    names = {str(number): name for number, name in enumerate(_label_names(table, label))}
    place = _Placer(table, image, source)
    for number, row in table.rows(dict.fromkeys(filter(None, (image, label, given_id, *captions, *vectors)))):
        name, location = place(number, row.get(image or ""))
        labels = parts_of(row.get(label or ""))
        if names:
            labels = [names.get(part, part) for part in labels if part != "-1"]
        if by_folder and location:
            folder = Path(location.file).parent
            labels = [] if folder == source.path or is_split(folder.name) else [folder.name]
        yield Sample(
            name,
            location,
            labels,
            join_caption(row[column] for column in captions),
            text_of(row.get(given_id or "")).strip(),
            image_vector=row.get(IMAGE_VECTOR),
            text_vector=row.get(TEXT_VECTOR),
        )


class _Placer:
    """Turns an image cell, which holds a path, bytes or both, into a name and a location."""

    def __init__(self, table: Table, column: str | None, source: Source) -> None:
        self.file = table.path
        self.stored = table.field(column).name if column and isinstance(table, ParquetTable) else None
        self.root = str(source.image_root(table.path.parent))
        self.shard = table.path.relative_to(source.path if source.path.is_dir() else source.path.parent)
        self.tars = TarMembers()

    def __call__(self, number: int, cell: Any) -> tuple[str, Location | None]:
        data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (None, cell)
        if self.stored and (data is not None or isinstance(path, bytes)):
            return f"{self.shard}#{number}", Location.in_parquet(self.file, self.stored, number)
        written = text_of(path).strip().replace("\\", "/")
        if not written:
            return f"{self.shard}#{number}", None
        full = os.path.join(self.root, written)  # noqa: PTH118 (a Path for each row is ten times as slow)
        if ".." in written:
            full = os.path.realpath(os.path.dirname(full)) + os.sep + os.path.basename(full)  # noqa: PTH119, PTH120
        return str(self.shard.parent / written) if self.shard.parent.name else written, self._locate(full)

    def _locate(self, path: str) -> Location:
        """A manifest writes FILE#MEMBER, so a table made from one must read it."""
        file, found, member = path.partition(".tar#")
        if found:
            return self.tars.locate(file + ".tar", member) or Location(path)
        file, found, member = path.partition(".parquet#")
        column, _, row = member.rpartition("/")
        if found and row.isdigit():
            return Location.in_parquet(Path(file + ".parquet"), column, int(row))
        return Location(path)


LAYOUT = Layout(lambda source: bool(_shards(source)), _samples, _classes)
