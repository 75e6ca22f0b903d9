"""What img2dataset writes: a Parquet file for each shard, with images in it, a tar or a folder."""

import logging
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..errors import CaproError, some
from ..images.locations import Location
from ..tables import ParquetTable
from ..written import is_output_file
from .base import Reading, Sample, Source
from .columns import MINE, Columns
from .tar_members import members

_FORMATS = ("jpg", "png", "webp")
_BOOKKEEPING = (
    *("key", "status", "error_message", "exif", "sha256", "md5"),
    *("width", "height", "original_width", "original_height"),
)

log = logging.getLogger(__name__)


def _finished(shard: Path) -> bool:
    return shard.with_name(f"{shard.stem}_stats.json").exists()


def _shards(source: Source) -> list[Path]:
    if source.path.is_dir():
        return sorted(source.path.glob("[0-9]*.parquet"))
    return [source.path] if source.path.suffix == ".parquet" else []


def _images_beside(shard: Path) -> dict[str, Location]:
    tar, folder = shard.with_suffix(".tar"), shard.with_suffix("")
    found = members(tar) if tar.exists() else [Location(str(file)) for file in folder.glob("*")]
    paths = ((PurePosixPath(location.member or location.file), location) for location in found)
    return {path.stem: location for path, location in paths if path.suffix[1:] in _FORMATS}


def _samples(source: Source) -> Iterator[Sample]:
    shards = _shards(source)
    if not any(map(_finished, shards)):
        raise CaproError(f"{source.path} holds no finished shard of img2dataset (00000_stats.json).")
    if unfinished := [shard.name for shard in shards if not (_finished(shard) or is_output_file(shard))]:
        log.warning(f"img2dataset has not finished {some(unfinished)}; those rows are left out.")
    for shard in filter(_finished, shards):
        source.notes.used |= {shard, shard.with_suffix(".tar")}
        yield from _shard_samples(ParquetTable.open(shard), source)


def _shard_samples(table: ParquetTable, source: Source) -> Iterator[Sample]:
    columns = Columns.of(table, source, ignored=_BOOKKEEPING)
    if source.needs_labels and not columns.has_labels:
        table.require(source.label_columns(), f": img2dataset keeps it with --save_additional_columns{MINE}")
    columns.note(source)
    inside = table.find(_FORMATS)
    beside = {} if inside else _images_beside(table.path)
    rows = table.rows([*columns.read(), *filter(None, ("key", "status", table.find(["error_message"])))])
    # Rows stand in the order in which downloads ended; keys are in the order of the URL list.
    for number, row in sorted(rows, key=lambda numbered: numbered[1]["key"]):
        location = Location.in_parquet(table.path, inside, number) if inside else beside.get(row["key"])
        sample = columns.sample(row, row["key"], location)
        if row["status"] != "success":
            sample = sample._replace(location=None, problem="not_downloaded", cause=row.get("error_message"))
        yield sample


def is_marked(source: Source) -> bool:
    return any(map(_finished, _shards(source)))


def reading(source: Source) -> Reading:
    return Reading("img2dataset", source, lambda: _samples(source))
