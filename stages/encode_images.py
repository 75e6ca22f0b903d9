"""A unit vector for every readable image."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ..data.batching import batched
from ..data.images.locations import LOCATION_COLUMNS, locations_of
from ..data.settings import Section
from ..pipeline import tables
from ..pipeline.encoders.hub import (
    BY_LIBRARY,
    BY_SIGHT,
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
from ..pipeline.store import ShardStore
from ..pipeline.threads import side_by_side
from ..pipeline.workers import decoding_threads
from . import sight
from .shared import encoding
from .shared.vectors import unit
from .sight.settings import SightSettings


class ImageSettings(Section):
    section = "images"

    model: str | None = None
    """Another encoder than sight's, for the neighbours and the classifier: on the hub, or a local folder."""
    size: int | None = Field(None, ge=8, le=2048)
    """The side in pixels at which it encodes. With a size and no model, or without sight, that is DINOv2."""

    @property
    def own_model(self) -> str:
        return self.model or DEFAULT_IMAGE_MODEL


def _is_by_sight(job: Job) -> bool:
    """By default one pass gives the vectors for the neighbours, the judge and the classifier."""
    settings = job.settings(ImageSettings)
    return job.settings(SightSettings).is_on and settings.model is None and settings.size is None


def _compute(context: Context) -> Counts:
    rows = context.read(tables.ROWS)
    if rows["image_vector"].null_count < len(rows):
        wanted = np.array(pc.and_(rows["content"].is_valid(), rows["image_vector"].is_valid()))
        context.write_parts(tables.IMAGE_VECTORS, encoding.brought(context, "image", rows["id"], wanted))
        context.write_parts(tables.VALIDATION_VECTORS, [])
        return {"brought": int(wanted.sum())}

    written, encoded = _encode(context, rows, tables.IMAGE_VECTORS)
    _encode(context, context.read(tables.VALIDATION_ROWS), tables.VALIDATION_VECTORS)  # for `dedupe`
    images = len(rows) - rows["content"].null_count
    return {"images": images, "encoded": encoded} | (
        {"to_try_again": images - written} if written < images else {}
    )


def _encode(context: Context, rows: pa.Table, table: tables.Table) -> tuple[int, int]:
    """Write the vectors of the readable images, and return how many there are, and how many are new."""
    if _is_by_sight(context.job):
        viewer = sight.viewer_of(context)
        store, encoded = viewer.store, viewer.look_at(rows)
    else:
        settings, runtime = context.settings(ImageSettings), context.job.runtime
        model = find_model(settings.own_model)
        feeding = [] if takes_central_square(model.name) else [BY_LIBRARY]
        store = ShardStore(
            context.job.run.cache(STAGE.name)
            / digest([STAGE.version, model.revision, settings.size, *feeding])
        )
        work = rows.select(LOCATION_COLUMNS).append_column("key", rows["content"])
        encode = partial(_encode_shard, model, settings.size, runtime)
        encoded = store.fill("encoding images", work, encode, runtime.shard_size, runtime, "gpus")
    return encoding.write_stored(context, table, store, rows), encoded


def _encode_shard(model: ModelRef, size: int | None, runtime: RuntimeSettings, shard: pa.Table) -> pa.Table:
    from ..pipeline.encoders.images import load_image_encoder

    encoder = once_per_process(load_image_encoder, model, size, runtime.own_device(), runtime.half_precision)
    rows = zip(locations_of(shard), shard["key"].to_pylist(), strict=True)
    images = [partial(encoding.read_unchanged, *row) for row in rows]
    found = list(side_by_side(encoder.encode, batched(images, runtime.batch_size), decoding_threads()))
    vectors = unit(np.concatenate([vectors for vectors, _ in found]))
    return encoding.keyed(shard["key"], vectors).filter(
        [x is None for _, problems in found for x in problems]
    )


def _models(job: Job) -> dict[str, Any]:
    """Data that brings its vectors needs no model, and only `ingest` can tell whether it does."""
    settings, ingested = job.settings(ImageSettings), job.run.record("ingest")
    needed = "image_vectors" not in ingested.counts if ingested else "model" in settings.model_fields_set
    if not needed:
        return {}
    if _is_by_sight(job):
        return sight.model_revision(job) | {FEEDING: BY_SIGHT}
    model = find_model(settings.own_model)
    return {
        "the model": model.revision,
        FEEDING: CENTRAL_SQUARE if takes_central_square(model.name) else BY_LIBRARY,
    }


STAGE = Stage(
    "encode-images",
    _compute,
    settings=[ImageSettings, SightSettings],
    reads={
        tables.ROWS: ["id", "content", "image_vector", *LOCATION_COLUMNS],
        tables.VALIDATION_ROWS: ["id", "content", *LOCATION_COLUMNS],
    },
    outside=_models,
    uses_network=True,  # for its model
    outdated=lambda job: encoding.unfinished(job, "encode-images"),
)
