"""Opening every image once, for `ingest`: can it be read, how large is it, and what is it like?"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import CaproError
from ...data.images import fingerprints, quality
from ...data.images.decoding import decode, load
from ...data.images.locations import (
    LOCATION_COLUMNS,
    BadImage,
    Location,
    TransientError,
    content_hash,
    locations_of,
)
from ...pipeline import artifacts, tables
from ...pipeline.files import digest, stamp
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.store import ShardStore
from ..shared.vectors import sample

_PROBES = pa.schema([("key", pa.string()), ("problem", pa.string()), *tables.PROBED])
_TRIAL = 100
TROUBLE = "or its disk failed just now, so the next cleaning tries again"


def stamps(files: pa.ChunkedArray) -> pa.ChunkedArray:
    pieces = (files[start : start + 8192].to_pylist() for start in range(0, len(files), 8192))
    return pa.chunked_array([pa.array(map(stamp, piece), pa.string()) for piece in pieces], pa.string())


def stamp_files(listings: Iterable[pa.Table]) -> pa.Table:
    named = pa.chunked_array([chunk for rows in listings for chunk in rows["file"].chunks], pa.string())
    files = pa.chunked_array([pc.unique(named.drop_null())])
    return pa.table([files, stamps(files)], schema=tables.FILES.schema)


def probe(
    rows: pa.Table, wanted: pa.ChunkedArray, files: pa.Table, cache: Path, runtime: RuntimeSettings
) -> tuple[pa.Table, int]:
    """The probe of each wanted row that has an image, and how many had to be opened."""
    keys = pc.binary_join_element_wise(
        rows["image"], artifacts.rows_for(rows["file"], files, "file")["stamp"], "@"
    )
    keys = pc.if_else(wanted, keys, None)
    store = ShardStore(cache / digest(_PROBES.names))
    work = rows.select(LOCATION_COLUMNS).append_column("key", keys)
    opened = store.fill("checking images", work, _probe_shard, 4 * runtime.shard_size, runtime, "cores")
    found = pa.concat_tables([_PROBES.empty_table(), *(part for _, part in store.read(keys))])
    probes = artifacts.rows_for(keys, found, "key")
    is_troubled = pc.and_(keys.is_valid(), probes["key"].is_null())
    problem = pc.if_else(is_troubled, "unreadable", probes["problem"])
    cause = pc.if_else(is_troubled, TROUBLE, None)
    return probes.drop_columns(["key", "problem"]).append_column("problem", problem).append_column(
        "cause", cause
    ), opened


def stop_if_most_fail(rows: pa.Table, limit: float, data: Path) -> None:
    """Try a sample, so that a wrong image root costs seconds and not hours."""
    usable = pc.and_(rows["problem"].is_null(), rows["file"].is_valid())
    candidates = rows.select(["image", *LOCATION_COLUMNS]).filter(usable)
    trial = candidates.take(sample(len(candidates), _TRIAL))
    problems = {place: problem_of(location) for place, location in enumerate(locations_of(trial))}
    failed = [place for place, problem in problems.items() if problem]
    share_of_files = len(candidates) / max(len(candidates) + pc.count(rows["url"]).as_py(), 1)
    if len(failed) * share_of_files > limit * len(trial):
        reasons, counts = np.unique([problems[place] for place in failed], return_counts=True)
        reason = reasons[counts.argmax()]
        example = trial["image"][next(place for place in failed if problems[place] == reason)]
        cure = (
            "Paths are relative to the table; if the images lie elsewhere, use --set data.image_root=FOLDER."
            if reason == "missing_file"
            else "Check that the download gave images."
        )
        raise CaproError(
            f"{data}: {len(failed)} of {len(trial)} images tried cannot be used, mostly as {reason}, "
            f"such as {example}\n{cure}\nTo go on without them, use --set data.max_failures=1."
        )


def problem_of(location: Location) -> str | None:
    try:
        load(location, fingerprints.DECODE_SIZE)
    except BadImage as bad:
        return bad.reason
    return None


def _probe_shard(shard: pa.Table) -> pa.Table:
    probes = zip(shard["key"].to_pylist(), map(_probe, locations_of(shard)), strict=True)
    return pa.Table.from_pylist([{"key": key, **found} for key, found in probes if found], _PROBES)


def _probe(location: Location) -> dict[str, Any]:
    """Nothing, if it should be tried again."""
    try:
        data = location.read()
        image, width, height = decode(data, fingerprints.DECODE_SIZE)
    except TransientError:
        return {}
    except BadImage as bad:
        return {"problem": bad.reason}
    return {
        "problem": None,
        "content": content_hash(data),
        "width": width,
        "height": height,
        "phash": fingerprints.perceptual_hash(image),
        "colours": fingerprints.colours(image),
        **quality.measure(image),
    }
