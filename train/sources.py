"""Which of a run's files a model is trained from, and whether they have changed."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline.encoders.hub import ModelRef
from ..pipeline.files import digest
from ..pipeline.records import Record
from ..pipeline.run import Run
from .model.folder import ModelFolder
from .settings import TrainSettings

_UNCOVERED = {*LOCATION_COLUMNS, "score"}


class _Artifact(NamedTuple):
    stage: str
    path: Path
    columns: list[str]


class StoredEncoder(NamedTuple):
    model: ModelRef
    size: int | None
    by_central_square: bool


def _artifacts(run: Run, settings: TrainSettings) -> dict[str, _Artifact]:
    """Vanilla fine-tuning on web labels needs no encoder's work, so it can make the run's encoder."""
    wanted = {
        "ingest/classes": ["name", "synset", "multi_label"],
        "ingest/rows": ["id", "labels", "content", *LOCATION_COLUMNS],
        "dedupe/images": ["id"],
    }
    if settings.mode == "frozen":
        wanted["encode-images/vectors"] = ["id", "vector"]
    if settings.method == "capro":
        wanted["match/absent"] = ["id", "label"]
        if not settings.use_verdicts:
            wanted["match/matches"] = ["id", "label", "anchor"]
    found = {
        name.partition("/")[2]: _Artifact(name.partition("/")[0], run.table(name), columns)
        for name, columns in wanted.items()
    }
    if settings.use_verdicts:
        found["labels"] = _Artifact(
            "verdict", run.path / "labels.parquet", ["id", "label", "verdict", "anchor", "score"]
        )
    return found


def files_read(run: Run, settings: TrainSettings) -> dict[str, tuple[Path, list[str]]]:
    """The tables to load, with their columns. Vectors are too large, and are read apart."""
    return {
        name: (artifact.path, [column for column in artifact.columns if column != "vector"])
        for name, artifact in _artifacts(run, settings).items()
    }


def check_ready(run: Run, settings: TrainSettings) -> None:
    """Every table must be whole, and made from the rows and classes that the run now has."""
    ingested = Record.read(run, "ingest")
    for stage, path, _ in _artifacts(run, settings).values():
        record = Record.read(run, stage)
        if record is None or ingested is None or path.name not in record.files:
            cause: str | None = f"its {stage if ingested else 'ingest'} stage has not run"
        elif any(record.inputs.get(name, now) != now for name, now in _identity(ingested).items()):
            cause = f"its rows or classes have changed since its {stage} stage ran"
        else:
            cause = record.files[path.name].fault(path)
        if cause:
            raise CaproError(
                f"{run.path} is not ready for training: {cause}.\nRun: capro clean --run {run.path}"
            )


def _identity(ingested: Record) -> dict[str, str]:
    columns = [("classes", "name"), ("rows", "id"), ("rows", "content")]
    return {
        f"ingest/{table}.{name}": ingested.files[f"{table}.parquet"].digests[name] for table, name in columns
    }


def data_digest(run: Run, settings: TrainSettings) -> str:
    """Covers what is learned from, and not where the images lie or their exact scores."""
    digests = []
    for stage, path, columns in _artifacts(run, settings).values():
        record = Record.read(run, stage)
        if record and (file := record.files.get(path.name)):
            digests += [file.digests[column] for column in columns if column not in _UNCOVERED]
    return digest(digests)


def models_of(run: Run) -> dict[Path, bool]:
    """The folder of each finished model, and whether the run is still as that model found it."""
    found = {}
    for file in sorted(run.path.glob("models/*/model.json")):
        with suppress(CaproError):  # Using a damaged model says so.
            card = ModelFolder(file.parent).finished_card()
            found[file.parent] = card.data == data_digest(run, TrainSettings(**card.settings))
    return found


def stored_encoder(run: Run) -> StoredEncoder | None:
    """What made the stored vectors, unless the data brought them."""
    record = Record.read(run, "encode-images")
    if record is None or "brought" in record.counts:
        return None
    model = ModelRef(record.settings["images.model"], record.inputs["the model"])
    return StoredEncoder(model, record.settings["images.size"], "the preprocessing" not in record.inputs)
