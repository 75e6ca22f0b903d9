"""Which of a run's files a model is trained from, and whether they have changed."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline import tables
from ..pipeline.encoders.hub import CENTRAL_SQUARE, FEEDING, ModelRef
from ..pipeline.files import digest
from ..pipeline.run import Run
from .model.folder import ModelFolder
from .settings import TrainSettings

_UNCOVERED = {*LOCATION_COLUMNS, "score"}


class StoredEncoder(NamedTuple):
    model: ModelRef
    size: int | None
    by_central_square: bool


class Guidance(NamedTuple):
    """What a training takes from the rest of the run."""

    val: Path | None
    set_aside: pa.ChunkedArray
    """The content hashes of the images that it must not learn from."""
    audited: list[tuple[str, str]]
    """The ids and labels that a person confirmed in an audit."""


def columns_read(settings: TrainSettings) -> dict[tables.Table, list[str]]:
    """Vanilla fine-tuning on web labels needs no encoder's work, so it can make the run's encoder."""
    wanted = {
        tables.CLASSES: ["name", "synset", "multi_label"],
        tables.ROWS: ["id", "labels", "content", *LOCATION_COLUMNS],
        tables.DISTINCT: ["id"],
    }
    if settings.mode == "frozen":
        wanted[tables.IMAGE_VECTORS] = ["id", "vector"]
    if settings.method == "capro":
        wanted[tables.ABSENT] = ["id", "label"]
        if not settings.use_verdicts:
            wanted[tables.MATCHES] = ["id", "label", "anchor"]
    if settings.use_verdicts:
        wanted[tables.LABELS] = ["id", "label", "verdict", "anchor", "score"]
    return wanted


def data_digest(run: Run, settings: TrainSettings) -> str:
    """Covers what is learned from, and not where the images lie or their exact scores."""
    digests = []
    for table, columns in columns_read(settings).items():
        stored = run.digests(table)
        digests += [stored.get(column) for column in columns if column not in _UNCOVERED]
    return digest(digests)


def models_of(run: Run) -> dict[Path, bool]:
    """The folder of each finished model, and whether the run is still as that model found it."""
    found = {}
    for file in sorted(run.models.glob("*/model.json")):
        with suppress(CaproError):  # Using a damaged model says so.
            card = ModelFolder(file.parent).finished_card()
            found[file.parent] = card.data == data_digest(run, TrainSettings(**card.settings))
    return found


def stored_encoder(run: Run) -> StoredEncoder | None:
    """What made the stored vectors, unless the data brought them."""
    record = run.record("encode-images")
    if record is None or "brought" in record.counts:
        return None
    model = ModelRef(record.settings["images.model"], record.inputs["the model"])
    return StoredEncoder(model, record.settings["images.size"], record.inputs[FEEDING] == CENTRAL_SQUARE)
