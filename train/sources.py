"""Which of a run's files a model is trained from, and whether they have changed."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline import tables
from ..pipeline.encoders.hub import BY_SIGHT, CENTRAL_SQUARE, DEFAULT_IMAGE_MODEL, FEEDING, ModelRef, View
from ..pipeline.files import digest
from ..pipeline.run import Run
from .model.folder import Card, ModelFolder
from .settings import TrainSettings

_UNCOVERED = {*LOCATION_COLUMNS, "score", "reason"}


class StoredEncoder(NamedTuple):
    model: ModelRef
    size: int | None
    view: View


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
        wanted[tables.LABELS] = ["id", "label", "verdict", "anchor", "score", "reason"]
    return wanted


def data_digest(run: Run, settings: TrainSettings) -> str:
    """Covers what is learned from, and not where the images lie or their exact scores."""
    digests = []
    for table, columns in columns_read(settings).items():
        stored = run.digests(table)
        digests += [stored.get(column) for column in columns if column not in _UNCOVERED]
    return digest(digests)


def decisions_of(run: Run) -> pa.Table:
    """The `id` and `label` of each pair that a person decided, and whether it `belongs`.

    A run without verdicts has none.
    """
    columns = ["id", "label", "verdict", "reason"]
    labels = (
        tables.LABELS.schema.empty_table() if run.fault(tables.LABELS) else run.read(tables.LABELS, columns)
    )
    decided = labels.filter(pc.field("reason") == "corrected")
    return decided.select(["id", "label"]).append_column("belongs", pc.not_equal(decided["verdict"], "drop"))


def decisions_digest(run: Run) -> str:
    """An answer that agrees with the judge changes no verdict, and yet binds the training."""
    return digest(decisions_of(run).sort_by([("id", "ascending"), ("label", "ascending")]).to_pydict())


def has_new_decisions(run: Run, folder: ModelFolder, card: Card) -> bool:
    """Without a digest of them, the data's digest tells for a model on verdicts, and its age for another."""
    if card.decisions is not None:
        return card.decisions != decisions_digest(run)
    verdicts = run.record(tables.LABELS.stage)
    if verdicts is None or TrainSettings(**card.settings).use_verdicts or not len(decisions_of(run)):
        return False
    return datetime.fromisoformat(verdicts.finished).timestamp() > folder.card_file.stat().st_mtime


def models_of(run: Run) -> dict[Path, bool]:
    """The folder of each finished model, and whether the run is still as that model found it."""
    found = {}
    for file in sorted(run.models.glob("*/model.json")):
        with suppress(CaproError):  # Using a damaged model says so.
            folder = ModelFolder(file.parent)
            card = folder.finished_card()
            has_same_data = card.data == data_digest(run, TrainSettings(**card.settings))
            found[folder.path] = has_same_data and not has_new_decisions(run, folder, card)
    return found


def stored_encoder(run: Run) -> StoredEncoder | None:
    """What made the stored vectors, unless the data brought them."""
    record = run.record("encode-images")
    if record is None or "brought" in record.counts:
        return None
    section = "sight" if is_by_sight(run) else "images"
    model = ModelRef(record.settings[f"{section}.model"] or DEFAULT_IMAGE_MODEL, record.inputs["the model"])
    view: View = "square" if record.inputs[FEEDING] == CENTRAL_SQUARE else "library"
    return StoredEncoder(model, record.settings[f"{section}.size"], view)


def is_by_sight(run: Run) -> bool:
    """Whether the stored vectors are those of the image-text model."""
    record = run.record("encode-images")
    return record is not None and record.inputs.get(FEEDING) == BY_SIGHT
