"""A unit vector for every readable image."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import Field

from ..data.images.locations import LOCATION_COLUMNS, locations_of
from ..data.settings import Section
from ..pipeline import tables
from ..pipeline.encoders.hub import (
    BY_LIBRARY,
    CENTRAL_SQUARE,
    DEFAULT_IMAGE_MODEL,
    FEEDING,
    ModelRef,
    find_model,
    takes_central_square,
)
from ..pipeline.files import digest
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.shards import once_per_process
from ..pipeline.stage import Context, Counts, Job, Stage
from ..pipeline.store import Store
from . import encoding
from .numerics.vectors import unit


class ImageSettings(Section):
    section = "images"

    model: str = DEFAULT_IMAGE_MODEL
    """A timm or transformers model on the hub, its local folder, or the folder of a model trained here."""
    size: int | None = Field(None, ge=8, le=2048)
    """The side in pixels at which images are encoded. By default the model's own."""


def _compute(context: Context) -> Counts:
    rows = context.read(tables.ROWS)
    if rows["image_vector"].null_count < len(rows):
        wanted = np.array(pc.and_(rows["content"].is_valid(), rows["image_vector"].is_valid()))
        context.write_parts(tables.IMAGE_VECTORS, encoding.brought(context, "image", rows["id"], wanted))
        context.write_parts(tables.VALIDATION_VECTORS, [])
        return {"brought": int(wanted.sum())}

    encoded = _encode(context, rows, tables.IMAGE_VECTORS)
    _encode(context, context.read(tables.VALIDATION_ROWS), tables.VALIDATION_VECTORS)  # for `dedupe`
    images = len(rows) - rows["content"].null_count
    left = images - pq.read_metadata(context.out / tables.IMAGE_VECTORS.file_name).num_rows
    return {"images": images, "encoded": encoded} | ({"to_try_again": left} if left else {})


def _encode(context: Context, rows: pa.Table, table: tables.Table) -> int:
    """Write the vectors of the readable images among these rows, and return how many were new."""
    settings, runtime = context.settings(ImageSettings), context.job.runtime
    model = find_model(settings.model)
    feeding = [] if takes_central_square(model.name) else [BY_LIBRARY]
    key = digest([STAGE.version, model.revision, settings.size, *feeding])
    store = Store(context.job.run.cache(STAGE.name) / key)
    work = rows.select(LOCATION_COLUMNS).append_column("key", rows["content"])
    encode = partial(_encode_shard, model, settings.size, runtime)
    encoded = store.fill("encoding images", work, encode, runtime.shard_size, runtime, "gpus")
    context.write_parts(table, encoding.stored(context, store, rows["id"], rows["content"]))
    return encoded


def _encode_shard(model: ModelRef, size: int | None, runtime: RuntimeSettings, shard: pa.Table) -> pa.Table:
    from ..pipeline.encoders.images import load_image_encoder

    encoder = once_per_process(load_image_encoder, model, size, runtime.own_device(), runtime.half_precision)
    rows = zip(locations_of(shard), shard["key"].to_pylist(), strict=True)
    images = [partial(encoding.read_unchanged, *row) for row in rows]
    vectors, problems = encoder.encode(images, runtime.batch_size)
    return encoding.keyed(shard["key"], unit(vectors)).filter([problem is None for problem in problems])


def _models(job: Job) -> dict[str, Any]:
    """Data that brings its vectors needs no model, and only `ingest` can tell whether it does."""
    settings, ingested = job.settings(ImageSettings), job.run.record("ingest")
    needed = "image_vectors" not in ingested.counts if ingested else "model" in settings.model_fields_set
    if not needed:
        return {}
    model = find_model(settings.model)
    return {
        "the model": model.revision,
        FEEDING: CENTRAL_SQUARE if takes_central_square(model.name) else BY_LIBRARY,
    }


STAGE = Stage(
    "encode-images",
    _compute,
    settings=[ImageSettings],
    reads={
        tables.ROWS: ["id", "content", "image_vector", *LOCATION_COLUMNS],
        tables.VALIDATION_ROWS: ["id", "content", *LOCATION_COLUMNS],
    },
    outside=_models,
    outdated=lambda job: encoding.unfinished(job, "encode-images"),
    effort=30,
)
