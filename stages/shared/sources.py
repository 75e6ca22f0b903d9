"""A job's data and validation set, as the readers take them."""

from ...data import storage
from ...data.classes.specs import known_labels
from ...data.readers import Source
from ...data.settings import DataSettings
from ...pipeline import tables
from ...pipeline.display.activity import working
from ...pipeline.stage import Job


def data_sources(job: Job) -> list[Source]:
    settings = job.settings(DataSettings)
    known = known_labels(job.inputs.classes, settings.encoding)
    return [Source(place, settings, False, known, job.run.unpacked) for place in job.inputs.places]


def validation_source(job: Job) -> Source | None:
    settings, val = job.settings(DataSettings), job.inputs.val
    known = known_labels(job.inputs.classes, settings.encoding)
    return Source(val, settings.for_held_out(), True, known, job.run.unpacked) if val else None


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
