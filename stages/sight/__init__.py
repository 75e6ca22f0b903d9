"""Let an image-text model look at every image, unless `encode-images` has done that already."""

import logging
from typing import Any

import pyarrow.compute as pc

from ...data.errors import CaproError
from ...data.images.locations import LOCATION_COLUMNS
from ...pipeline import artifacts, tables
from ...pipeline.display.activity import duration
from ...pipeline.encoders.hub import BY_SIGHT, FEEDING, find_model
from ...pipeline.run import Run
from ...pipeline.stage import Context, Counts, Job, Stage
from ..shared import encoding
from .settings import SightSettings
from .viewer import Viewer, encoder

READS = {table: ["id", "vector"] for table in (tables.IMAGE_VECTORS, tables.SIGHT_VECTORS)}
"""Those of a stage that reads `table_of_vectors`."""

_MANY, _LONG = 1000, 2 * 3600
"""With so many images a cleaning states its time, and with so many seconds it names a quicker way."""

log = logging.getLogger(__name__)


def table_of_vectors(run: Run) -> tables.Table | None:
    """The one that holds sight's, unless it has seen nothing."""
    if (record := run.record("encode-images")) and record.inputs.get(FEEDING) == BY_SIGHT:
        return tables.IMAGE_VECTORS
    return tables.SIGHT_VECTORS if (record := run.record("sight")) and record.counts.get("seen") else None


def _compute(context: Context) -> Counts:
    rows = artifacts.rows_for(context.read(tables.DISTINCT)["id"], context.read(tables.ROWS))
    is_on, rows = context.settings(SightSettings).is_on, rows.filter(pc.is_valid(rows["file"]))
    if is_on and not len(rows):
        log.warning("Sight abstains, because the rows have vectors but no image files to look at.")
    if not (is_on and len(rows)) or table_of_vectors(context.job.run) == tables.IMAGE_VECTORS:
        context.write_parts(tables.SIGHT_VECTORS, [])
        return {"seen": 0}

    viewer = viewer_of(context)
    encoded = viewer.look_at(rows)
    seen = encoding.write_stored(context, tables.SIGHT_VECTORS, viewer.store, rows)
    if not seen:
        raise CaproError("No image can be read any more. Check the files, and run the same command again.")
    return {"seen": seen, "encoded": encoded} | (
        {"to_try_again": len(rows) - seen} if seen < len(rows) else {}
    )


def viewer_of(context: Context) -> Viewer:
    return Viewer(context.settings(SightSettings), context.job.run.cache(STAGE.name), context.job.runtime)


def model_revision(job: Job) -> dict[str, Any]:
    """Data without image files needs no model, and only `list` can tell whether it has them."""
    settings, listed = job.settings(SightSettings), job.run.record("list")
    needed = listed.counts.get("images") if listed else "model" in settings.model_fields_set
    if not (settings.is_on and needed):
        return {}
    try:
        return {"the model": find_model(settings.model).revision}
    except CaproError as error:
        raise CaproError(f"{error}\nTo clean without it, use --set sight.model=none.") from None


def _load_model(job: Job) -> None:
    settings = job.settings(SightSettings)
    if model_revision(job) and not job.runtime.scheduler:
        loaded, listed = (
            encoder(find_model(settings.model), settings.size, job.runtime),
            job.run.record("list"),
        )
        if listed and (images := listed.counts["images"]) >= _MANY and loaded.device.type == "cpu":
            announce(images, images * loaded.seconds_per_image(), settings)


def announce(images: int, seconds: float, settings: SightSettings) -> None:
    log.info(f"On this CPU, encoding {images:,} images should take about {duration(seconds)}.")
    if seconds > _LONG and settings.size is None:
        log.warning(
            "That is long. Use a GPU, or stop and clean with --config quick, which takes about half as long."
        )


STAGE = Stage(
    "sight",
    _compute,
    settings=[SightSettings],
    reads={
        tables.ROWS: ["id", "content", *LOCATION_COLUMNS],
        tables.DISTINCT: ["id"],
        tables.IMAGE_VECTORS: ["id", "vector"],
    },
    outside=model_revision,
    outdated=lambda job: encoding.unfinished(job, "sight"),
    warm_up=_load_model,
    version=3,
)
