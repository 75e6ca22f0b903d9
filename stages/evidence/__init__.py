"""Hear the witnesses on every pair of an image and a class, and store the fitted judge."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...data.errors import some
from ...pipeline.display.console import progress
from ...pipeline.stage import Context, Counts, Stage
from .. import graphs, match, sight
from ..judge.settings import JudgeSettings
from . import tables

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

    recorder, looks = Recorder(context, ids, case, hearing, settings), tables.looks_table(ids, case.looks)
    pairs = pa.table(recorder.pairs(), schema=tables.PAIRS)
    context.write("pairs", tables.PAIRS, pairs)
    context.write("guesses", tables.GUESSES, recorder.guesses())
    context.write("classes", tables.CLASSES, recorder.by_class())
    context.write("looks", looks.schema, looks)
    _warn(context, case, hearing)
    heard = {f"by_{name}": len(pairs) - pairs[name].null_count for name in tables.WITNESSES}
    return {"pairs": len(pairs), **heard}


def _warn(context: Context, case: "Case", hearing: "Hearing") -> None:
    names = context.read("ingest/classes")["name"].to_pylist()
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
        (row["label"], row["rival"]) for row in context.read("match/rivals").to_pylist() if row["active"]
    }
    idle = [
        f"'{rival}' under {row['name']}"
        for row in context.read("ingest/classes").to_pylist()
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
        "ingest/rows": ["id", "labels"],
        "ingest/classes": ["name", "synset", "definition", "unlike", "multi_label"],
        "encode-images/vectors": ["id", "vector"],
        "encode-captions/vectors": ["id", "vector"],
        **graphs.RERANKED,
        "prototypes/prototypes": ["role", "vector"],
        "mine/images": ["id", "is_mined"],
        "match/matches": [name for name in match.MATCHES.names if name not in ("rank", "anchor")],
        "match/rivals": ["label", "rival", "active"],
        "sight/sightings": sight.SIGHTINGS.names,
        "sight/vectors": ["id", "vector"],
    },
    models=sight.judge_revision,
    version=2,
)
