"""A verdict, a reason and a score for every image: the manifest."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ..data.errors import some
from ..data.settings import Section
from ..pipeline import artifacts
from ..pipeline.console import progress
from ..pipeline.stage import Context, Counts, Stage
from . import graphs, manifest, pairs
from .numerics.copies import first_by
from .numerics.vectors import blocks, groups

if TYPE_CHECKING:
    from .numerics.judging import Judgement
    from .numerics.views import Views

CLASSES = pa.schema(
    [
        ("name", pa.string()),
        ("images", pa.int64()),
        ("anchors", pa.int64()),
        *((verdict, pa.int64()) for verdict in manifest.VERDICTS),
        ("basis", pa.string()),
        ("separation", pa.float32()),
    ]
)
CLEAR_SPLIT = 2.0
"""Members must score this many spreads above outsiders before a low score is a drop."""

# Each outcome's verdict and reason. Pairs carry a place in this list, not two strings.
_OUTCOMES = [
    ("keep", "anchor"),
    ("keep", "like_anchors"),
    ("keep", "unjudged"),
    ("keep", "corrected"),
    ("relabel", "corrected"),
    ("relabel", "label_of_copy"),
    ("relabel", "text_and_image"),
    ("review", "borderline"),
    ("review", "no_clear_split"),
    ("review", "like_other_class"),
    ("review", "maybe_missing"),
    ("drop", "unlike_anchors"),
    ("drop", "look_alike"),
    ("drop", "other_label"),
    ("drop", "corrected"),
]
_PAIR = np.dtype([("image", "i8"), ("label", "i4"), ("outcome", "i1"), ("score", "f4"), ("anchor", "?")])

log = logging.getLogger(__name__)


class VerdictSettings(Section):
    section = "verdict"

    keep_above: float = Field(0.5, ge=0, le=1)
    """An image with at least this score is kept."""
    drop_below: float = Field(0.2, ge=0, le=1)
    """An image with less is dropped. Those between the two go to `review`."""
    relabel: bool = True
    """Move a dropped image to another class when its caption and its looks agree on it."""


def _outcome(verdict: str, reason: str) -> int:
    return _OUTCOMES.index((verdict, reason))


def _has_verdict(judged: np.ndarray, *verdicts: str) -> np.ndarray:
    return np.array([verdict in verdicts for verdict, _ in _OUTCOMES])[judged["outcome"]]


def _compute(context: Context) -> Counts:
    from .numerics.judging import Evidence, Judge
    from .numerics.views import Views

    settings, classes, ids = (
        context.settings(VerdictSettings),
        context.read("ingest/classes"),
        graphs.node_ids(context),
    )
    names, multi_label = classes["name"], classes["multi_label"][0].as_py()
    matches = context.read("match/matches")
    matched = pairs.Pairs.of(context, matches, ids, names)
    views = Views(context.vectors("encode-images/vectors", ids), graphs.smoother(context, "reranked", ids))

    judge, judgements = Judge(views), {}
    judged = np.zeros(len(matches), _PAIR)
    judged["image"], judged["label"], judged["anchor"] = matched.image, matched.label, matches["anchor"]
    found = {name: np.array(matches[name]) for name in ("anchor", "fit", "caption_fit", "margin")}
    found |= {"names_rival": np.array(matches["names_rival"].fill_null(False)), "said": matched.said}
    with progress("judging images", len(matches)) as advance:
        for label, at in enumerate(matched.by_class(len(names))):
            judgement = judge(Evidence(matched.image[at], **{name: x[at] for name, x in found.items()}))
            judged["score"][at] = judgement.score
            judged["outcome"][at] = _outcomes(judgement, found["anchor"][at], matched.said[at], settings)
            judgements[label] = judgement
            advance(len(at))

    if not multi_label:
        _keep_one_label(judged)
    _mark_new_labels(context, judged, ids, names)
    guesses = _guess_elsewhere(context, views, judgements, judged, found["caption_fit"], ids, multi_label)
    judged = np.concatenate([judged, guesses])
    judged["anchor"] &= _has_verdict(judged, "keep", "relabel")

    rows, copies = context.read("ingest/rows"), context.read("dedupe/dropped")
    labels = pa.concat_tables([_table(judged, ids, names), _corrected_copies(context, rows, copies)])
    summary = manifest.summarise(rows, copies, labels)
    context.write("labels", manifest.LABELS, labels)
    context.write("manifest", manifest.MANIFEST, summary)
    context.write("classes", CLASSES, _by_class(judged, len(matches), judgements, names))
    if weak := [names[c].as_py() for c, j in judgements.items() if j.basis != "outsiders" and len(j.score)]:
        log.warning(f"Too few images, or too few of other classes, so the verdicts are weaker: {some(weak)}.")
    return artifacts.tally(summary["verdict"])


def _outcomes(
    judgement: "Judgement", anchor: np.ndarray, said: np.ndarray, settings: VerdictSettings
) -> np.ndarray:
    score, split = judgement.score, judgement.split
    rules: list[tuple[Any, tuple[str, str]]] = [
        (said == 1, ("keep", "corrected")),
        (said == 0, ("drop", "corrected")),
        (split is None, ("keep", "unjudged")),
        (anchor & (score >= settings.keep_above), ("keep", "anchor")),
        (score >= settings.keep_above, ("keep", "like_anchors")),
        (score >= settings.drop_below, ("review", "borderline")),
        (judgement.vetoed, ("drop", "look_alike")),
        (split is not None and split.groups.separation < CLEAR_SPLIT, ("review", "no_clear_split")),
    ]
    conditions = [np.broadcast_to(condition, score.shape) for condition, _ in rules]
    return np.select(
        conditions, [_outcome(*result) for _, result in rules], _outcome("drop", "unlike_anchors")
    )


def _keep_one_label(judged: np.ndarray) -> None:
    """Of the labels that an image and its copies bring, single-label data keeps the likeliest."""
    kept = np.flatnonzero(_has_verdict(judged, "keep"))
    by_person = judged["outcome"][kept] == _outcome("keep", "corrected")
    best = first_by(judged["image"][kept], judged["score"][kept] + 1e-3 * judged["anchor"][kept] + by_person)
    judged["outcome"][kept[best != np.arange(len(kept))]] = _outcome("drop", "other_label")


def _mark_new_labels(
    context: Context, judged: np.ndarray, ids: pa.ChunkedArray, names: pa.ChunkedArray
) -> None:
    """A kept label that the row itself did not bring makes it a `relabel`."""
    images, labels = artifacts.flatten(
        artifacts.rows_for(ids, context.read("ingest/rows", ["id", "labels"]))["labels"]
    )
    brought = images * len(names) + artifacts.positions(labels, names)
    new = _has_verdict(judged, "keep") & ~np.isin(judged["image"] * len(names) + judged["label"], brought)
    by_person = judged["outcome"][new] == _outcome("keep", "corrected")
    judged["outcome"][new] = np.where(
        by_person, _outcome("relabel", "corrected"), _outcome("relabel", "label_of_copy")
    )


def _guess_elsewhere(
    context: Context,
    views: "Views",
    judgements: Mapping[int, "Judgement"],
    judged: np.ndarray,
    caption_fit: np.ndarray,
    ids: pa.ChunkedArray,
    multi_label: bool,
) -> np.ndarray:
    """New pairs: labels that multi-label images may lack, or another class for a dropped image."""
    from scipy import sparse

    from .numerics import elsewhere

    count = len(judgements)
    if multi_label:
        kept = judged[_has_verdict(judged, "keep", "relabel")]
        tagged = sparse.csr_array(
            (np.ones(len(kept), np.float32), (kept["image"], kept["label"])), (len(ids), count)
        )
        image, label, chance = elsewhere.missing_labels(views, tagged)
    else:
        splits = {
            c: j.split for c, j in judgements.items() if j.split and j.split.groups.separation >= CLEAR_SPLIT
        }
        plain_drop = judged["outcome"] == _outcome("drop", "unlike_anchors")
        homeless = np.setdiff1d(judged["image"][plain_drop], judged["image"][~plain_drop])
        image, label, chance = elsewhere.other_class(views, splits, homeless)
    new = (chance >= 0.5) & ~np.isin(image * count + label, judged["image"] * count + judged["label"])
    guesses = np.zeros(new.sum(), _PAIR)
    guesses["image"], guesses["label"], guesses["score"] = image[new], label[new], chance[new]
    guesses["outcome"] = _outcome("review", "maybe_missing" if multi_label else "like_other_class")
    if not multi_label and context.settings(VerdictSettings).relabel and not np.isnan(caption_fit).all():
        agreed = _captions_agree(context, guesses, judged[: len(caption_fit)], caption_fit, ids)
        guesses["outcome"][agreed] = _outcome("relabel", "text_and_image")
    return guesses


def _captions_agree(
    context: Context, guesses: np.ndarray, judged: np.ndarray, caption_fit: np.ndarray, ids: pa.ChunkedArray
) -> np.ndarray:
    """Whether each image's own caption fits the guessed class best, and as well as its members' do."""
    described = context.read("prototypes/prototypes")
    definitions = artifacts.to_matrix(described.filter(pc.equal(described["role"], "definition"))["vector"])
    members = _has_verdict(judged, "keep") & ~np.isnan(caption_fit)
    by_class = groups(judged["label"][members], len(definitions))
    usual = np.array([np.median(caption_fit[members][at]) if len(at) else np.inf for at in by_class])
    captions = context.vectors("encode-captions/vectors", ids.take(guesses["image"]))
    agreed = np.zeros(len(guesses), bool)
    for block in blocks(len(guesses), 2048):
        fit, label = captions[block] @ definitions.T, guesses["label"][block]
        agreed[block] = (fit.argmax(axis=1) == label) & (fit.max(axis=1) >= usual[label])
    return agreed


def _table(judged: np.ndarray, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> pa.Table:
    judged = judged[np.lexsort((judged["label"], judged["image"]))]
    image, label, outcome, score, anchor = (
        np.ascontiguousarray(judged[field]) for field in _PAIR.names or ()
    )
    verdicts, reasons = (pa.array(column).take(outcome) for column in zip(*_OUTCOMES, strict=True))
    return pa.table(
        [ids.take(image), names.take(label), verdicts, reasons, score, anchor], schema=manifest.LABELS
    )


def _corrected_copies(context: Context, rows: pa.Table, copies: pa.Table) -> pa.Table:
    """A person may also keep an image that `dedupe` dropped."""
    said = context.read("ingest/corrections")
    said = said.filter(pc.and_(said["belongs"], pc.is_in(said["id"], value_set=copies["id"])))
    web_labels = artifacts.rows_for(said["id"], rows)["labels"].to_pylist()
    kept = [
        row
        | {"verdict": "keep" if row["label"] in web else "relabel", "reason": "corrected", "anchor": False}
        for row, web in zip(said.to_pylist(), web_labels, strict=True)
    ]
    return pa.Table.from_pylist(kept, manifest.LABELS)


def _by_class(
    judged: np.ndarray, matched: int, judgements: Mapping[int, "Judgement"], names: pa.ChunkedArray
) -> dict[str, Any]:
    def count(chosen: Any) -> np.ndarray:
        return np.bincount(judged["label"][chosen], minlength=len(names))

    own = np.arange(len(judged)) < matched
    return {
        "name": names,
        "images": count(own),
        "anchors": count(judged["anchor"]),
        **{v: count(_has_verdict(judged, v) & (own | (v == "relabel"))) for v in manifest.VERDICTS},
        "basis": [judgement.basis for judgement in judgements.values()],
        "separation": [j.split and j.split.groups.separation for j in judgements.values()],
    }


STAGE = Stage(
    "verdict",
    _compute,
    settings=[VerdictSettings],
    reads={
        "ingest/rows": ["id", "image", "caption", "web_labels", "labels", "problem"],
        "ingest/classes": ["name", "multi_label"],
        "dedupe/dropped": ["id", "reason", "duplicate_of"],
        "encode-images/vectors": ["id", "vector"],
        "encode-captions/vectors": ["id", "vector"],
        "prototypes/prototypes": ["role", "vector"],
        "match/matches": ["id", "label", "anchor", "fit", "caption_fit", "margin", "names_rival"],
        **graphs.RERANKED,
        **pairs.READS,
    },
    publishes=["manifest.parquet", "labels.parquet"],
)
