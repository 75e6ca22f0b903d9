"""Score the table of features, and store all that verdicts and answers need."""

import logging
from pathlib import Path

from ...data.errors import CaproError, some
from ...data.settings import Section
from ...pipeline import tables
from ...pipeline.files import digest, digest_file
from ...pipeline.stage import Context, Counts, Job, Stage
from .. import features, judge, match, sight
from ..sight.settings import SightSettings

log = logging.getLogger(__name__)


class EvidenceSettings(Section):
    section = "evidence"

    weights: str | None = None
    """The full path of a file that `make fit-judge` wrote, in place of the weights that come with capro."""


def _compute(context: Context) -> Counts:
    from ..judge.judge import Judge
    from ..judge.model import Weights
    from .recording import Recorder

    recorder = Recorder(context, Judge(Weights.read(_weights_file(context.job))))
    pairs, removed = recorder.pairs(), recorder.unlike_terms()
    context.write(tables.PAIRS, pairs)
    context.write(tables.GUESSES, recorder.guesses())
    context.write(tables.JUDGED_CLASSES, recorder.by_class())
    context.write_parts(tables.CLASS_TEXTS, recorder.class_texts())
    context.write(tables.LOOKS, recorder.embeddings())
    context.write(tables.UNLIKE_TERMS, {"term": list(removed), "removed": list(removed.values())})
    context.write(tables.KNOWN_ERRORS, recorder.errors())
    if idle := [f"'{term}'" for term, count in removed.items() if not count]:
        log.warning(f"These terms of `unlike` removed no image: {some(idle)}.")
    if emptied := recorder.mostly_removed():
        log.warning(f"The `unlike` or the medium removes most of {some(emptied)}. Check that you meant that.")
    return {"pairs": len(pairs)}


def _weights_file(job: Job) -> Path:
    chosen = job.settings(EvidenceSettings).weights
    if chosen and not Path(chosen).is_file():
        raise CaproError(f"evidence.weights names {chosen}, which is no file.")
    return Path(chosen or judge.SHIPPED_WEIGHTS)


STAGE = Stage(
    "evidence",
    _compute,
    settings=[EvidenceSettings, match.MatchSettings, SightSettings],
    reads={
        tables.ROWS: ["id", "labels"],
        tables.MEANINGS: ["name", "multi_label"],
        tables.GRAPH: ["id"],
        tables.CANDIDATES: ["id", "is_mined"],
        tables.FEATURES: tables.FEATURES.columns,
        tables.CLASS_FEATURES: tables.CLASS_FEATURES.columns,
        **sight.READS,
    },
    outside=lambda job: {
        **features.parameters(),
        "the features": digest(job.run.digests(tables.FEATURES)),  # Its further columns depend on the data.
        "the weights": digest_file(_weights_file(job)),
    },
    version=5,
)
