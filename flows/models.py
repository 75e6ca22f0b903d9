"""What training and exporting a model take from the rest of its run."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS, BadImage, locations_of
from ..data.writers.splits import shares_of
from ..pipeline import artifacts, tables
from ..pipeline.run import Run
from ..stages.feedback import audit
from ..stages.feedback.store import Store
from ..stages.shared.vectors import evenly
from ..train.settings import TrainSettings
from ..train.sources import Guidance
from . import migration

_CHECKED = 50


def guidance(run: Run, val: Path | None, settings: TrainSettings) -> Guidance:
    confirmed = {
        pair
        for drawn in audit.newest_first(Store(run))
        for pair, is_right in zip(drawn.sample, drawn.right, strict=False)
        if is_right and drawn.of == "kept"
    }
    set_aside = pa.chunked_array([], pa.string())
    if settings.split:
        from .export.splitting import outside_training

        set_aside = outside_training(run, shares_of(settings.split))
    return Guidance(val, set_aside, sorted(confirmed))


def images_to_check(model: Path) -> list[bytes]:
    """Some images of the run that the model lies in, if it does."""
    found = []
    with suppress(CaproError, OSError):
        run = migration.viewed(Run(model.resolve().parent.parent))
        ids = run.read(tables.DISTINCT, ["id"])["id"]
        rows = run.read(tables.ROWS, ["id", *LOCATION_COLUMNS])
        for location in locations_of(artifacts.rows_for(ids.take(evenly(len(ids), _CHECKED)), rows)):
            with suppress(BadImage):
                found.append(location.read())
    return found
