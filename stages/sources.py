"""A job's data and validation set, as the readers take them."""

from ..data.classes.specs import known_labels
from ..data.readers import Source
from ..data.settings import DataSettings
from ..pipeline.stage import Job


def data_sources(job: Job) -> list[Source]:
    settings = job.settings(DataSettings)
    known = known_labels(job.inputs.classes, settings.encoding)
    return [Source(place, settings, False, known, job.run.unpacked) for place in job.inputs.places]


def validation_source(job: Job) -> Source | None:
    settings, val = job.settings(DataSettings), job.inputs.val
    known = known_labels(job.inputs.classes, settings.encoding)
    return Source(val, settings.for_held_out(), True, known, job.run.unpacked) if val else None
