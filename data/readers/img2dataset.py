"""What img2dataset writes: a Parquet file for each shard, with images in it, a tar or a folder."""

import logging
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..errors import CaproError, some
from ..locations import Location
from ..tables import ParquetTable, parts_of, text_of
from .base import Layout, Sample, Source, join_caption
from .tars import members

_FORMATS = ("jpg", "png", "webp")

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
    if unfinished := [shard.name for shard in shards if not _finished(shard)]:
        log.warning(f"img2dataset has not finished {some(unfinished)}; those rows are left out.")
    for shard in filter(_finished, shards):
        table = ParquetTable.open(shard)
        label = table.find(source.label_columns())
        if not source.held_out:
            table.require(source.label_columns(), ": img2dataset keeps it with --save_additional_columns")
        given_id, inside = table.find(source.id_columns()), table.find(_FORMATS)
        captions = [name for name in source.caption_columns() if table.find([name])]
        beside = {} if inside else _images_beside(shard)
        rows = table.rows(dict.fromkeys(filter(None, ("key", "status", label, given_id, *captions))))
        # Rows stand in the order in which downloads ended; keys are in the order of the URL list.
        for number, row in sorted(rows, key=lambda numbered: numbered[1]["key"]):
            downloaded = row["status"] == "success"
            location = Location.in_parquet(shard, inside, number) if inside else beside.get(row["key"])
            yield Sample(
                row["key"],
                location if downloaded else None,
                parts_of(row.get(label or "")),
                join_caption(row[column] for column in captions),
                text_of(row.get(given_id or "")).strip(),
                None if downloaded else "not_downloaded",
            )


LAYOUT = Layout(lambda source: any(map(_finished, _shards(source))), _samples)
