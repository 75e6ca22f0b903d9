"""Hear the witnesses on every pair of an image and a class, and store the fitted judge."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.classes import vocabulary
from ...data.errors import CaproError, some
from ...data.settings import Section
from ...pipeline import tables
from ...pipeline.display.activity import progress
from ...pipeline.files import digest, digest_file
from ...pipeline.stage import Context, Counts, Job, Stage
from .. import graphs, judge, match, sight
from ..sight.settings import SightSettings

if TYPE_CHECKING:
    from ..judge.fitting import Hearing

log = logging.getLogger(__name__)


class EvidenceSettings(Section):
    section = "evidence"

    weights: str | None = None
    """The full path of a file that `make fit-judge` wrote, in place of the weights that come with capro."""


def _compute(context: Context) -> Counts:
    from ..judge.combiner import Weights
    from ..judge.fitting import hear, survey_of
    from ..judge.witnesses import WITNESSES
    from .gathering import gather
    from .recording import Recorder

    weights, gathered = Weights.read(_weights_file(context.job)), gather(context)
    with progress("hearing witnesses", len(WITNESSES)) as count_witnesses:
        with progress("judging images", len(gathered.case.pairs)) as count_pairs:
            surveyed = survey_of(gathered.case, count_pairs)
        hearing = hear(surveyed, weights, count_witnesses)

    recorder = Recorder(context, gathered, hearing, weights)
    removed = recorder.unlike_terms()
    context.write(tables.PAIRS, recorder.pairs())
    context.write(tables.GUESSES, recorder.guesses())
    context.write(tables.JUDGED_CLASSES, recorder.by_class())
    context.write_parts(tables.CLASS_TEXTS, recorder.class_texts())
    context.write(tables.LOOKS, recorder.looks())
    context.write(tables.UNLIKE_TERMS, {"term": list(removed), "removed": list(removed.values())})
    sighted = hearing.survey.sighted
    lowest, highest = weights.errors if sighted.all() else weights.errors_without_sight
    context.write(tables.KNOWN_ERRORS, {"lowest": [lowest], "highest": [highest]})

    _warn(context, gathered.classes["name"].to_pylist(), hearing)
    if idle := [f"'{term}'" for term, count in removed.items() if not count]:
        log.warning(f"These terms of `unlike` removed no image: {some(idle)}.")
    counts = {"pairs": len(sighted), "by_sight": int(sighted.sum())}
    if sighted.any() and gathered.case.sight:
        return counts | {"medium": "any" if gathered.case.sight.allows_drawings else "photographs"}
    return counts


def _warn(context: Context, names: list[str], hearing: "Hearing") -> None:
    pairs, spoke = hearing.survey.pairs, hearing.survey.heard
    looked = pairs.total(hearing.survey.best) > 0
    if silent := [name for name, seen, heard in zip(names, looked, spoke, strict=True) if seen and not heard]:
        log.warning(
            f"Sight abstains on {some(silent)}: its model does not find the class even in the best images. "
            "A plainer definition, or another sight.model, may help."
        )
    blind = {name for name, heard in zip(names, spoke, strict=True) if not heard}
    crowds = zip(names, hearing.survey.crowds, pairs.members, strict=True)
    if weak := [
        name for name, crowd, at in crowds if crowd.basis != "outsiders" and len(at) and name in blind
    ]:
        log.warning(f"Too few images, or too few of other classes, so the verdicts are weaker: {some(weak)}.")

    vetoes = pairs.total(~np.isnan(hearing.features["mentions.odds"]))
    vetoed = {name for name, count in zip(names, vetoes, strict=True) if count}
    active = {
        (row["label"], row["rival"]) for row in context.read(tables.RIVALS).to_pylist() if row["active"]
    }
    idle = [
        f"'{rival}' under {row['name']}"
        for row in context.read(tables.MEANINGS).to_pylist()
        for rival in row["unlike"]
        if row["name"] in blind and not (row["name"] in vetoed and (row["name"], rival) in active)
    ]
    if idle:
        log.warning(
            f"Without sight, an `unlike` that the captions do not bear out has no effect: {some(idle)}."
        )


def _weights_file(job: Job) -> Path:
    chosen = job.settings(EvidenceSettings).weights
    if chosen and not Path(chosen).is_file():
        raise CaproError(f"evidence.weights names {chosen}, which is no file.")
    return Path(chosen or judge.SHIPPED_WEIGHTS)


def judge_revision() -> dict[str, Any]:
    """Its prompts, word lists and numbers stand beside the code that uses them, so all of that counts."""
    files = [*sorted(Path(judge.__file__).parent.rglob("*.py")), Path(vocabulary.__file__)]
    return {"the judge": digest(list(map(digest_file, files)))}


def _outside(job: Job) -> dict[str, Any]:
    return {**sight.model_revision(job), **judge_revision(), "the weights": digest_file(_weights_file(job))}


STAGE = Stage(
    "evidence",
    _compute,
    settings=[EvidenceSettings, match.MatchSettings, SightSettings],
    reads={
        tables.ROWS: ["id", "labels", "content"],
        tables.MEANINGS: ["name", "synset", "definition", "unlike", "multi_label"],
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.CAPTION_VECTORS: ["id", "vector"],
        **graphs.RERANKED,
        tables.PROTOTYPES: ["role", "vector"],
        tables.CANDIDATES: ["id", "is_mined"],
        tables.MATCHES: [name for name in tables.MATCHES.columns if name not in ("rank", "anchor")],
        tables.RIVALS: ["label", "rival", "active"],
        tables.SIGHT_VECTORS: ["id", "vector"],
    },
    outside=_outside,
    version=4,
    effort=20,
)
