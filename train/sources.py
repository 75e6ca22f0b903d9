"""Which of a run's files a model is trained from, and whether they have changed."""

from pathlib import Path
from typing import NamedTuple

from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline.files import digest
from ..pipeline.records import FileRecord, Record
from ..pipeline.run import Run
from .settings import TrainSettings


class _Artifact(NamedTuple):
    stage: str
    path: Path
    columns: list[str]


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
            "verdict", run.path / "labels.parquet", ["id", "label", "verdict", "anchor"]
        )
    return found


def files_read(run: Run, settings: TrainSettings) -> dict[str, tuple[Path, list[str]]]:
    """The tables to load, with their columns. Vectors are too large, and are read apart."""
    return {
        name: (artifact.path, [column for column in artifact.columns if column != "vector"])
        for name, artifact in _artifacts(run, settings).items()
    }


def data_digest(run: Run, settings: TrainSettings) -> str:
    """Covers what is learned from, and not where the images lie."""
    digests = []
    for stage, path, columns in _artifacts(run, settings).values():
        record = Record.read(run, stage)
        file: FileRecord | None = record.files.get(path.name) if record else None
        if file is None or file.fault(path):
            cause = file.fault(path) if file else f"its {stage} stage has not run"
            raise CaproError(
                f"{run.path} is not ready for training: {cause}.\nRun: capro clean --run {run.path}"
            )
        digests += [file.digests[column] for column in columns if column not in LOCATION_COLUMNS]
    return digest(digests)


def stored_encoder(run: Run) -> tuple[str, int | None, str] | None:
    """The model, size and revision that made the stored vectors, unless the data brought them."""
    record = Record.read(run, "encode-images")
    if record is None or "brought" in record.counts:
        return None
    return record.settings["images.model"], record.settings["images.size"], record.inputs["the model"]
