"""Measure every pair of an image and a class, and each image's likeliest other class."""

import logging
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...data.errors import some
from ...pipeline import artifacts, tables
from ...pipeline.display.activity import progress
from ...pipeline.files import digest, digest_file
from ...pipeline.stage import Context, Counts, Job, Stage
from .. import judge, match, sight
from ..judge import doubts
from ..judge.params import PARAMS
from ..shared import graphs
from ..sight.settings import SightSettings

if TYPE_CHECKING:
    from ..judge.extractor import FeatureExtractor, FeatureTable
    from .gathering import Gathered

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    from ..judge import alternatives
    from ..judge.extractor import FeatureExtractor
    from .gathering import gather

    gathered = gather(context)
    inputs, owner = alternatives.apart(gathered.inputs)
    with progress("measuring images", len(gathered.inputs.pairs)) as advance:
        extractor = FeatureExtractor().fit(inputs)
        table = alternatives.together(extractor.transform(advance), owner)
    pairs = table.pairs
    named = {"id": gathered.ids.take(pairs.image), "label": gathered.classes["name"].take(pairs.label)}
    columns = table.columns | {"captions_agree": gathered.captions_agree(context, table)}
    context.write(tables.FEATURES, {**named, "image": gathered.nodes[pairs.image], **columns})
    context.write(tables.CLASS_FEATURES, _by_class(gathered, extractor))
    _warn(gathered, table)

    is_own = ~table.flag("is_candidate")
    return {"pairs": int(is_own.sum()), "by_sight": int((is_own & table.flag("by_sight")).sum())}


def _by_class(gathered: "Gathered", extractor: "FeatureExtractor") -> dict[str, Any]:
    seen, synsets = gathered.inputs.sight, gathered.classes["synset"].to_pylist()
    uses = Counter(filter(None, synsets))
    return {
        "name": gathered.classes["name"],
        "has_twin": doubts.have_a_twin(extractor.centres()[: len(synsets)])
        | [uses[synset] > 1 for synset in synsets],
        "terms": [list(map(str, wording.unlike)) for wording in gathered.wordings],
        "medium": [x.medium or y.medium for x, y in zip(extractor.classes, gathered.wordings, strict=False)],
        "vector": artifacts.to_lists(seen.texts.classes) if seen else pa.nulls(len(synsets)),
    }


def _warn(gathered: "Gathered", table: "FeatureTable") -> None:
    names, pairs = np.array(gathered.classes["name"], object), table.pairs

    def classes_with(flags: np.ndarray) -> np.ndarray:
        return pairs.total(flags) > 0

    blind = classes_with(~table.flag("is_candidate")) & ~classes_with(
        table.flag("by_sight") | table.flag("is_rest")
    )
    if gathered.inputs.sight and blind.any():
        log.warning(
            f"Sight abstains on {some(list(names[blind]))}: its model finds nothing even in the best images. "
            "Another sight.model may help."
        )
    if (weak := blind & (~classes_with(~np.isnan(table["inliers.odds"])) | (len(names) == 1))).any():
        log.warning(
            f"With so few images, or of other classes, the verdicts are weaker: {some(list(names[weak]))}."
        )
    unvetoed = np.flatnonzero(blind & ~classes_with(~np.isnan(table["not_excluded"])))
    if idle := [f"'{term}' under {names[at]}" for at in unvetoed for term in gathered.wordings[at].unlike]:
        log.warning(
            f"Without sight, an `unlike` that the captions do not bear out has no effect: {some(idle)}."
        )


def parameters() -> dict[str, Any]:
    return {"the judge's parameters": digest(asdict(PARAMS))}


def _outside(job: Job) -> dict[str, Any]:
    return {**sight.model_revision(job), **parameters(), "the prompts": digest_file(judge.PROMPTS)}


STAGE = Stage(
    "features",
    _compute,
    settings=[match.MatchSettings, SightSettings],
    reads={
        tables.ROWS: ["id", "content"],
        tables.MEANINGS: ["name", "synset", "definition", "unlike", "multi_label", "medium", "all_but"],
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.CAPTION_VECTORS: ["id", "vector"],
        **graphs.RERANKED,
        tables.PROTOTYPES: ["role", "vector"],
        tables.MATCHES: [name for name in tables.MATCHES.columns if name not in ("rank", "anchor")],
        **sight.READS,
    },
    outside=_outside,
)
