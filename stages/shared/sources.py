"""A job's data and validation set, as the readers take them."""

from ...data import storage
from ...data.classes.specs import known_labels, label_key
from ...data.readers import Source
from ...data.settings import DataSettings
from ...pipeline import tables
from ...pipeline.display.activity import working
from ...pipeline.files import digest
from ...pipeline.stage import Job


def data_sources(job: Job) -> list[Source]:
    settings = job.settings(DataSettings)
    known = _known(job)
    return [Source(place, settings, False, known, job.run.unpacked) for place in job.inputs.places]


def validation_source(job: Job) -> Source | None:
    settings, val = job.settings(DataSettings), job.inputs.val
    return Source(val, settings.for_held_out(), True, _known(job), job.run.unpacked) if val else None


def regrouping_digest(job: Job) -> dict[str, str | None]:
    changes = [change.model_dump() for change in job.regroupings(job.run)]
    return {"a renaming, merge or split": digest(changes) if changes else None}


def _known(job: Job) -> frozenset[str]:
    known = known_labels(job.inputs.classes, job.settings(DataSettings).encoding)
    return known and known | {
        label_key(name) for change in job.regroupings(job.run) for name in change.targets
    }


def refresh(job: Job) -> None:
    """Bring the run's copies of remote places up to date, and those of the images that its tables named."""
    places = [place for place in job.inputs.by_name().values() if place and storage.url_of(place)]
    if not (places or job.run.copies.exists()):
        return
    with working("reading from storage"):
        for place in places:
            storage.refresh(place)
        if not job.run.fault(tables.FILES):
            named, folders = (
                job.run.read(tables.FILES, ["file"])["file"].to_pylist(),
                tuple(f"{x}/" for x in places),
            )
            storage.refresh_files(file for file in named if not file.startswith(folders))
