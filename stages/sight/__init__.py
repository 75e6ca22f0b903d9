"""Let an image-text model look at the images, and say how well each fits its class and the rivals."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import ClassSpec
from ...data.errors import CaproError
from ...data.images.locations import LOCATION_COLUMNS
from ...pipeline import artifacts, tables
from ...pipeline.encoders.hub import find_model
from ...pipeline.files import digest
from ...pipeline.stage import Context, Counts, Job, Stage
from ..judge.settings import JudgeSettings
from ..numerics.vectors import blocks
from .settings import SightSettings
from .viewer import Viewer

if TYPE_CHECKING:
    from ..judge.inputs import Pairs
    from .contest import Contest

LOGITS = ("fit", "usual_fit", "thing_fit", "rival_fit", "form_fit", "unlike_fit")
_FEWEST_KIN, _FEWEST_TEXTS, _IMAGES_PER_TEXT = 8, 4000, 4
"""The kin of all classes together number one for every four images, so they cost less than the images."""

log = logging.getLogger(__name__)


class _Looking:
    """The pairs of one run, and the images among them that have been seen so far."""

    def __init__(self, context: Context, rows: pa.Table, pairs: "Pairs", viewer: Viewer) -> None:
        self.context, self.rows, self.pairs, self.viewer = context, rows, pairs, viewer
        self.seen = np.zeros(0, np.int64)
        self.vectors = np.zeros((0, 0), np.float32)

    def look_at(self, images: np.ndarray) -> None:
        wanted = np.union1d(self.seen, images)
        vectors = self.viewer.images(self.rows.take(wanted))
        readable = vectors.any(axis=1)
        self.seen, self.vectors = wanted[readable], vectors[readable]

    def sightings(self, contest: "Contest", drawn: bool) -> tuple[np.ndarray, pa.Table]:
        """The places of the pairs that have been seen, and a row for each."""
        place_of = np.full(len(self.rows), -1)
        place_of[self.seen] = np.arange(len(self.seen))
        places, parts = [np.zeros(0, np.int64)], [tables.SIGHTINGS.schema.empty_table()]
        for label, members in enumerate(self.pairs.members):
            at = members[place_of[self.pairs.image[members]] >= 0]
            if not len(at):
                continue
            images = self.pairs.image[at]
            columns = contest.columns(label, self.vectors[place_of[images]], drawn)
            columns |= {
                "id": self.rows["id"].take(images),
                "label": [contest.subjects[label].spec.name] * len(at),
            }
            parts.append(pa.table(columns, schema=tables.SIGHTINGS.schema))
            places.append(at)
        return np.concatenate(places), pa.concat_tables(parts)


def _compute(context: Context) -> Counts:
    settings, images = context.settings(SightSettings), context.read(tables.CANDIDATES)
    if not settings.is_on:
        return _abstain(context)
    if context.read(tables.ROWS, ["file"])["file"].drop_null().length() == 0:
        log.warning("Sight abstains, because the rows have vectors but no image files to look at.")
        return _abstain(context)

    from ..judge import sampling
    from ..judge.inputs import Pairs
    from .contest import Contest

    classes = context.read(tables.CLASSES)
    rows = artifacts.rows_for(images["id"], context.read(tables.ROWS)).combine_chunks()
    image, labels = artifacts.flatten(images["labels"])
    has_file = np.array(rows["file"].is_valid())[image]
    pairs = Pairs(image[has_file], artifacts.positions(labels, classes["name"])[has_file], len(classes))

    viewer = Viewer(settings, context.job.run.cache(STAGE.name), context.job.runtime)
    looking, budget = _Looking(context, rows, pairs, viewer), settings.budget(len(rows))
    # By content hash, so that a grown scrape gets mostly the same sample.
    lot = np.argsort(np.array(pc.sort_indices(rows["content"])))
    looking.look_at(sampling.first_look(pairs, lot, budget))
    if not len(looking.seen):
        raise CaproError("No image can be read any more. Check the files, and run the same command again.")

    specs = [ClassSpec(**row) for row in classes.drop_columns("multi_label").to_pylist()]
    affordable = max(_FEWEST_TEXTS, len(rows) // _IMAGES_PER_TEXT) // len(specs)
    most_kin = min(max(affordable, _FEWEST_KIN), settings.kin)
    contest = Contest(specs, classes["multi_label"][0].as_py(), viewer.texts, most_kin, JudgeSettings())
    drawn = contest.mostly_drawn(looking.vectors)
    if drawn:
        log.warning("Most images are drawn, so drawings count as right. To refuse them, add `unlike`.")
    places, sightings = looking.sightings(contest, drawn)
    if len(np.unique(pairs.image)) > budget:
        looking.look_at(_doubtful(looking, places, sightings, budget - len(looking.seen)))
        places, sightings = looking.sightings(contest, drawn)

    context.write(tables.SIGHTINGS, sightings)
    parts = (looking.vectors[block] for block in blocks(len(looking.seen)))
    context.write_parts(tables.SIGHT_VECTORS, artifacts.vector_tables(rows["id"].take(looking.seen), parts))
    return {"images": len(rows), "seen": len(looking.seen), "encoded": viewer.encoded}


def _doubtful(looking: _Looking, places: np.ndarray, sightings: pa.Table, count: int) -> np.ndarray:
    from ..judge import sampling, spreading
    from ..judge.inputs import Sightings

    vectors = looking.context.vectors(tables.IMAGE_VECTORS, looking.rows["id"])
    logits = {name: np.array(sightings[name]) for name in LOGITS}
    seen = Sightings.at(places, len(looking.pairs), **logits)
    settings = JudgeSettings()
    return sampling.second_look(looking.pairs, seen, spreading.looks(vectors, settings), count, settings)


def _abstain(context: Context) -> Counts:
    context.write_parts(tables.SIGHTINGS, [])
    context.write_parts(tables.SIGHT_VECTORS, [])
    return {"seen": 0}


def judge_revision(job: Job) -> dict[str, Any]:
    return {"the judge": digest(asdict(JudgeSettings()))}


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


STAGE = Stage(
    "sight",
    _compute,
    settings=[SightSettings],
    reads={
        tables.ROWS: ["id", "content", *LOCATION_COLUMNS],
        tables.CLASSES: ["name", "synset", "definition", "unlike", "multi_label"],
        tables.CANDIDATES: ["id", "labels"],
        tables.IMAGE_VECTORS: ["id", "vector"],
    },
    outside=lambda job: model_revision(job) | judge_revision(job),
)
