"""A verdict, a reason and a score for every image: the manifest."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import some
from ...pipeline import artifacts
from ...pipeline.console import progress
from ...pipeline.stage import Context, Counts, Stage
from .. import graphs, pairs, prototypes
from . import manifest, rules
from .ledger import Ledger, Outcome
from .rules import VerdictSettings

if TYPE_CHECKING:
    from ..numerics.judging import Judgement
    from ..numerics.views import Views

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

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    from ..numerics.views import Views
    from . import guesses

    classes, ids = context.read("ingest/classes"), graphs.node_ids(context)
    rows, copies = context.read("ingest/rows"), context.read("dedupe/dropped")
    names, multi_label = classes["name"], classes["multi_label"][0].as_py()
    views = Views(context.vectors("encode-images/vectors", ids), graphs.smoother(context, "reranked", ids))

    ledger, judgements = _judge(context, views, ids, names)
    if not multi_label:
        rules.keep_one_label(ledger)
    web_image, web_label = artifacts.flatten(artifacts.rows_for(ids, rows.select(["id", "labels"]))["labels"])
    rules.mark_new_labels(ledger, web_image, artifacts.positions(web_label, names))

    if multi_label:
        guessed = guesses.missing_labels(ledger, views, len(names))
    else:
        guessed = guesses.other_classes(ledger, views, judgements)
        captions = context.vectors("encode-captions/vectors", ids.take(guessed.image))
        if context.settings(VerdictSettings).relabel and captions.size:
            definitions = prototypes.definition_vectors(context.read("prototypes/prototypes"))
            caption_fit = np.array(context.read("match/matches", ["caption_fit"])["caption_fit"])
            guesses.relabel_where_captions_agree(guessed, captions, definitions, ledger, caption_fit)
    corrected = pairs.Pairs.of(context, context.read("ingest/corrections"), ids, names)
    refused = guessed.among(corrected.image, corrected.label)
    guessed.outcome[refused], guessed.score[refused] = Outcome.DROP_CORRECTED, 0

    labels = pa.concat_tables(
        [(ledger + guessed).table(ids, names), _corrected_copies(context, rows, copies)]
    )
    summary = manifest.summarise(rows, copies, labels)
    context.write("labels", manifest.LABELS, labels)
    context.write("manifest", manifest.MANIFEST, summary)
    context.write("classes", CLASSES, _by_class(ledger, guessed, judgements, names))
    if weak := [
        names[c].as_py() for c, j in enumerate(judgements) if j.basis != "outsiders" and len(j.score)
    ]:
        log.warning(f"Too few images, or too few of other classes, so the verdicts are weaker: {some(weak)}.")
    return artifacts.tally(summary["verdict"])


def _judge(
    context: Context, views: "Views", ids: pa.ChunkedArray, names: pa.ChunkedArray
) -> tuple[Ledger, list["Judgement"]]:
    """The matched pairs, in their table's order, and each class's judgement."""
    from ..numerics.judging import Evidence, Judge

    matches, settings = context.read("match/matches"), context.settings(VerdictSettings)
    matched, count = pairs.Pairs.of(context, matches, ids, names), len(matches)
    found = {name: np.array(matches[name]) for name in ("anchor", "fit", "caption_fit", "margin")}
    found |= {"names_rival": np.array(matches["names_rival"].fill_null(False)), "said": matched.said}
    ledger = Ledger(matched.image, matched.label, np.zeros(count, np.int8), np.zeros(count), found["anchor"])
    judge, judgements = Judge(views), []
    with progress("judging images", count) as advance:
        for at in matched.by_class(len(names)):
            evidence = Evidence(matched.image[at], **{name: column[at] for name, column in found.items()})
            judgements.append(judgement := judge(evidence))
            ledger.score[at], ledger.outcome[at] = (
                judgement.score,
                rules.outcomes(evidence, judgement, settings),
            )
            advance(len(at))
    return ledger, judgements


def _corrected_copies(context: Context, rows: pa.Table, copies: pa.Table) -> pa.Table:
    """A person may also keep an image that `dedupe` dropped."""
    said = context.read("ingest/corrections")
    said = said.filter(pc.and_(said["belongs"], pc.is_in(said["id"], value_set=copies["id"])))
    web_labels = artifacts.rows_for(said["id"], rows.select(["id", "labels"]))["labels"].to_pylist()
    kept = [
        {
            **row,
            "verdict": "keep" if row["label"] in web else "relabel",
            "reason": "corrected",
            "anchor": False,
        }
        for row, web in zip(said.to_pylist(), web_labels, strict=True)
    ]
    return pa.Table.from_pylist(kept, manifest.LABELS)


def _by_class(
    ledger: Ledger, guessed: Ledger, judgements: Sequence["Judgement"], names: pa.ChunkedArray
) -> dict[str, Any]:
    def count(labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, minlength=len(names))

    decided = ledger + guessed[guessed.has("relabel")]
    return {
        "name": names,
        "images": count(ledger.label),
        "anchors": count(ledger.label[ledger.anchor & ledger.has("keep", "relabel")]),
        **{verdict: count(decided.label[decided.has(verdict)]) for verdict in manifest.VERDICTS},
        "basis": [judgement.basis for judgement in judgements],
        "separation": [judgement.split and judgement.split.groups.separation for judgement in judgements],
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
