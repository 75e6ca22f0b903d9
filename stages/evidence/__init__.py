"""Hear the witnesses on every pair of an image and a class, and store the fitted judge."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...data.errors import some
from ...pipeline import tables
from ...pipeline.display.console import progress
from ...pipeline.stage import Context, Counts, Stage
from .. import graphs, match, sight
from ..judge.settings import JudgeSettings
from . import stored

if TYPE_CHECKING:
    from ..judge.fitting import Case, Hearing

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    from ..judge.fitting import fit
    from .gathering import gather
    from .recording import Recorder

    settings, ids = JudgeSettings(), graphs.node_ids(context)
    case = gather(context, ids, settings)
    with progress("judging images", len(case.pairs)) as advance:
        hearing = fit(case, settings, advance)

    recorder, looks = Recorder(context, ids, case, hearing, settings), stored.looks_table(ids, case.looks)
    pairs = pa.table(recorder.pairs())
    context.write(tables.PAIRS, pairs)
    context.write(tables.GUESSES, recorder.guesses())
    context.write(tables.JUDGED_CLASSES, recorder.by_class())
    context.write(tables.LOOKS, looks)
    _warn(context, case, hearing)
    heard = {f"by_{name}": len(pairs) - pairs[name].null_count for name in stored.WITNESSES}
    return {"pairs": len(pairs), **heard}


def _warn(context: Context, case: "Case", hearing: "Hearing") -> None:
    names = context.read(tables.CLASSES)["name"].to_pylist()
    looked, spoke = (case.pairs.total(pairs) > 0 for pairs in (case.sightings.seen, hearing.sight.speaks))
    if silent := [name for name, seen, heard in zip(names, looked, spoke, strict=True) if seen and not heard]:
        log.warning(
            f"Sight abstains on {some(silent)}: its model does not find the class even in the best images. "
            "A plainer definition, or another sight.model, may help."
        )
    blind = {name for name, heard in zip(names, spoke, strict=True) if not heard}
    crowds = zip(names, hearing.crowds, case.pairs.members, strict=True)
    if weak := [
        name for name, crowd, at in crowds if crowd.basis != "outsiders" and len(at) and name in blind
    ]:
        log.warning(f"Too few images, or too few of other classes, so the verdicts are weaker: {some(weak)}.")

    vetoed = {name for name, at in zip(names, case.pairs.members, strict=True) if _speaks(hearing.veto[at])}
    active = {
        (row["label"], row["rival"]) for row in context.read(tables.RIVALS).to_pylist() if row["active"]
    }
    idle = [
        f"'{rival}' under {row['name']}"
        for row in context.read(tables.CLASSES).to_pylist()
        for rival in row["unlike"]
        if row["name"] in blind and not (row["name"] in vetoed and (row["name"], rival) in active)
    ]
    if idle:
        log.warning(
            f"Without sight, an `unlike` that the captions do not bear out has no effect: {some(idle)}."
        )


def _speaks(odds: np.ndarray) -> bool:
    return not np.isnan(odds).all()


STAGE = Stage(
    "evidence",
    _compute,
    settings=[match.MatchSettings],
    reads={
        tables.ROWS: ["id", "labels"],
        tables.CLASSES: ["name", "synset", "definition", "unlike", "multi_label"],
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.CAPTION_VECTORS: ["id", "vector"],
        **graphs.RERANKED,
        tables.PROTOTYPES: ["role", "vector"],
        tables.CANDIDATES: ["id", "is_mined"],
        tables.MATCHES: [name for name in tables.MATCHES.columns if name not in ("rank", "anchor")],
        tables.RIVALS: ["label", "rival", "active"],
        tables.SIGHTINGS: tables.SIGHTINGS.columns,
        tables.SIGHT_VECTORS: ["id", "vector"],
    },
    outside=sight.judge_revision,
    version=2,
)
