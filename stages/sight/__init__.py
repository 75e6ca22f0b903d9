"""Let an image-text model look at the images: all of them, or an equal share of each class."""

import logging
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...data.errors import CaproError
from ...data.images.locations import LOCATION_COLUMNS
from ...pipeline import artifacts, tables
from ...pipeline.encoders.hub import find_model
from ...pipeline.stage import Context, Counts, Job, Stage
from .. import encoding
from ..judge.inputs import Pairs
from ..judge.sampling import to_look_at
from ..numerics.vectors import blocks
from .settings import SightSettings
from .viewer import Viewer, encoder

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    settings, images = context.settings(SightSettings), context.read(tables.CANDIDATES)
    if not settings.is_on:
        return _abstain(context)
    if context.read(tables.ROWS, ["file"])["file"].drop_null().length() == 0:
        log.warning("Sight abstains, because the rows have vectors but no image files to look at.")
        return _abstain(context)

    names = context.read(tables.CLASSES)["name"]
    rows = artifacts.rows_for(images["id"], context.read(tables.ROWS)).combine_chunks()
    image, labels = artifacts.flatten(images["labels"])
    has_file = np.array(rows["file"].is_valid())[image]
    pairs = Pairs(image[has_file], artifacts.positions(labels, names)[has_file], len(names))
    # By content hash, so that a grown scrape gets mostly the same sample.
    lot = np.argsort(np.array(pc.sort_indices(rows["content"])))
    chosen = rows.take(to_look_at(pairs, lot, settings.budget(len(rows))))

    viewer = viewer_of(context)
    vectors = viewer.images(chosen)
    readable = np.flatnonzero(vectors.any(axis=1))
    if not len(readable):
        raise CaproError("No image can be read any more. Check the files, and run the same command again.")
    parts = (vectors[readable[block]] for block in blocks(len(readable)))
    context.write_parts(tables.SIGHT_VECTORS, artifacts.vector_tables(chosen["id"].take(readable), parts))
    counts, left = (
        {"images": len(rows), "seen": len(readable), "encoded": viewer.encoded},
        len(chosen) - len(readable),
    )
    return counts | ({"to_try_again": left} if left else {})


def _abstain(context: Context) -> Counts:
    context.write_parts(tables.SIGHT_VECTORS, [])
    return {"seen": 0}


def viewer_of(context: Context) -> Viewer:
    return Viewer(context.settings(SightSettings), context.job.run.cache(STAGE.name), context.job.runtime)


def model_revision(job: Job) -> dict[str, Any]:
    """Data without image files needs no model, and only `ingest` can tell whether it has them."""
    settings, ingested = job.settings(SightSettings), job.run.record("ingest")
    needed = "files" in ingested.counts if ingested else "model" in settings.model_fields_set
    if not (settings.is_on and needed):
        return {}
    try:
        return {"the model": find_model(settings.model).revision}
    except CaproError as error:
        raise CaproError(f"{error}\nTo clean without it, use --set sight.model=none.") from None


def _load_model(job: Job) -> None:
    settings = job.settings(SightSettings)
    if model_revision(job) and not job.runtime.scheduler:
        encoder(find_model(settings.model), settings.side, job.runtime)


STAGE = Stage(
    "sight",
    _compute,
    settings=[SightSettings],
    reads={
        tables.ROWS: ["id", "content", *LOCATION_COLUMNS],
        tables.CLASSES: ["name"],
        tables.CANDIDATES: ["id", "labels"],
    },
    outside=model_revision,
    outdated=lambda job: encoding.unfinished(job, "sight"),
    warm_up=_load_model,
    version=2,
    effort=25,
)
