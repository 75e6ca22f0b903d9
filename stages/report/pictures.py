"""Thumbnails, as URLs that hold their own data."""

from collections.abc import Collection
from functools import partial

import pyarrow as pa

from ...data.images.locations import LOCATION_COLUMNS, Location, locations_of
from ...pipeline import artifacts, tables
from ...pipeline.display.pages import thumbnail
from ...pipeline.shards import run_shards
from ...pipeline.stage import Context
from ..shared.vectors import blocks


def thumbnails(context: Context, ids: Collection[str]) -> dict[str, str]:
    """Of those images that can be read."""
    wanted = pa.chunked_array([sorted(ids)], pa.string())
    rows = artifacts.rows_for(wanted, context.read(tables.ROWS, ["id", *LOCATION_COLUMNS]))
    locations = list(locations_of(rows))
    shards = [locations[block] for block in blocks(len(locations), 64)]
    tasks = [partial(_thumbnails, shard) for shard in shards]
    found = run_shards("drawing thumbnails", tasks, list(map(len, shards)), context.job.runtime)
    urls = (url for shard in found for url in shard)
    return {name: url for name, url in zip(wanted.to_pylist(), urls, strict=True) if url}


def _thumbnails(locations: list[Location]) -> list[str | None]:
    return [thumbnail(location) for location in locations]
