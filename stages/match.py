"""Rank each class's images by how well their texts fit its definition. The best are its anchors."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ..data.classes import rivals
from ..data.errors import CaproError, some
from ..data.settings import AtMost, Section
from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from . import prototypes
from .shared import anchors, graphs
from .shared.vectors import groups, sample

_MIN_MENTIONS, _MIN_MENTION_SHARE = 3, 0.01
_PANEL = 500
_PARAPHRASE = 0.4
"""A caption this close to what sets a rival apart names it in other words."""

log = logging.getLogger(__name__)


class MatchSettings(Section):
    section = "match"

    top_k: Annotated[int, AtMost(100_000)] = Field(50, ge=1)
    """K: the anchors of a class, up to a third of its images."""
    distance: Literal["cosine", "reranked"] = "cosine"
    """From an enhanced caption to the definition. The paper's is `reranked`."""
    text: bool = True
    """Use the captions. Without them, a class's most typical images are its anchors."""

    def idle(self) -> dict[str, str]:
        return {} if self.text else {"distance": "match.text is false"}


@dataclass(frozen=True)
class _Texts:
    """One class's captions: as written, as vectors, and as enhanced vectors; and some of other classes."""

    captions: pa.ChunkedArray
    own: np.ndarray
    enhanced: np.ndarray
    elsewhere: np.ndarray


def _compute(context: Context) -> Counts:
    settings, ids = context.settings(MatchSettings), graphs.node_ids(context)
    described = context.read(tables.PROTOTYPES)
    names = pa.chunked_array([pc.unique(described["label"])])
    table = _candidates(context, ids)
    image, label_of = artifacts.pair_positions(table, ids, names)
    captions = artifacts.texts_for(ids, context.read(tables.ROWS), "caption")
    own, enhanced = (context.vectors(name, ids) for name in (tables.CAPTION_VECTORS, tables.ENHANCED_VECTORS))
    if own.shape[1] not in (0, width := len(described["vector"][0])):
        raise CaproError(
            f"{context.job.inputs.data}: text_embedding is {own.shape[1]} wide, but captions.model gives "
            f"{width}.\nSet captions.model to the model that made it."
        )

    members = groups(label_of, len(names))
    has_text = np.logical_and(own.any(axis=1), settings.text)
    textless = [label for label, at in enumerate(members) if len(at) and not has_text[image[at]].any()]
    typical = _typicality(context, ids, {label: image[members[label]] for label in textless})
    # Sorted by the captions themselves, so that the order of the rows does not choose the sample.
    written = np.flatnonzero(has_text)[np.argsort(own[:, :1].sum(axis=1)[has_text], kind="stable")]
    panel = written[sample(len(written), _PANEL)]
    parts, rival_rows = [], []
    for label, rows in enumerate(groups(artifacts.positions(described["label"], names), len(names))):
        at = members[label]
        if not len(at):
            continue
        images = image[at]
        if label in typical:
            columns = {"basis": pa.repeat("typicality", len(at)), "fit": typical[label]}
        else:
            texts = _Texts(
                captions.take(images), own[images], enhanced[images], own[np.setdiff1d(panel, images)]
            )
            columns, found = _by_text(context, texts, described.take(rows))
            rival_rows += found
        parts.append(_ranked(table.take(at), columns, settings.top_k))

    context.write_parts(tables.MATCHES, parts)
    multi_label = context.read(tables.CLASSES)["multi_label"][0].as_py()
    absent = []
    for label, definition in enumerate(prototypes.definition_vectors(described) if multi_label else []):
        worst = anchors.worst_outsiders(enhanced, definition, image[members[label]], settings.top_k)
        absent.append(
            pa.table([ids.take(worst), names.take(np.full(len(worst), label))], schema=tables.ABSENT.schema)
        )
    context.write_parts(tables.ABSENT, absent)
    context.write(tables.RIVALS, pa.Table.from_pylist(rival_rows, tables.RIVALS.schema))
    _warn(names.to_pylist(), [len(at) for at in members])
    return {"pairs": len(table), "anchors": sum(pc.sum(part["anchor"]).as_py() for part in parts)}


def _candidates(context: Context, ids: pa.ChunkedArray) -> pa.Table:
    """Each node under each of its web labels and its copies'."""
    images = context.read(tables.CANDIDATES)
    rows, labels = artifacts.flatten(images["labels"])
    table = pa.table({"id": images["id"].take(rows), "label": labels})
    return table.filter(pc.is_in(table["id"], value_set=ids)).combine_chunks()


def _typicality(
    context: Context, ids: pa.ChunkedArray, classes: dict[int, np.ndarray]
) -> dict[int, np.ndarray]:
    if not classes:
        return {}
    vectors = context.vectors(tables.IMAGE_VECTORS, ids)
    smoother = graphs.smoother(context, "reranked", ids)
    return {label: anchors.typicality(smoother[images] @ vectors) for label, images in classes.items()}


def _by_text(context: Context, texts: _Texts, described: pa.Table) -> tuple[dict, list[dict]]:
    """The columns of one class's matches, and the rows of its rivals."""
    vectors = artifacts.to_matrix(described["vector"])
    prototype = vectors[0]
    found, named = _find_rivals(texts, described, vectors)
    has_caption, meaning = texts.own.any(axis=1), anchors.meaning(prototype, name=vectors[1])
    elsewhere = np.quantile(texts.elsewhere @ meaning, 0.9) if len(texts.elsewhere) else np.nan
    columns = {
        "basis": pa.repeat("text", len(named)),
        "caption_fit": np.where(has_caption, texts.own @ prototype, np.nan),
        "meaning_fit": np.where(has_caption, texts.own @ meaning, np.nan),
        "meaning_elsewhere": np.full(len(named), elsewhere),
    }
    similarity = _similarity(context)
    if active := [row["rival"] for row in found if row["active"]]:
        in_play = np.array(pc.is_in(described["rival"], pa.array(active)))
        is_term = np.array(pc.equal(described["role"], "term"))
        wholes, terms = vectors[in_play & ~is_term], vectors[in_play & is_term]
        fit = anchors.margin(texts.own, texts.enhanced, prototype, wholes, terms, similarity)
        columns |= {"margin": fit, "names_rival": named}
    else:
        fit = similarity(texts.enhanced, prototype)
    return columns | {"fit": np.where(texts.enhanced.any(axis=1), fit, np.nan)}, found


def _similarity(context: Context) -> anchors.Similarity:
    if context.settings(MatchSettings).distance == "cosine":
        return np.matmul
    return partial(anchors.reranked_similarity, k1=graphs.K1, k2=graphs.K2, share=graphs.COSINE_SHARE)


def _find_rivals(texts: _Texts, described: pa.Table, vectors: np.ndarray) -> tuple[list[dict], np.ndarray]:
    """A row for each rival, and the captions that name one."""
    found, named = [], np.zeros(len(texts.own), bool)
    enough = max(_MIN_MENTIONS, _MIN_MENTION_SHARE * texts.own.any(axis=1).sum())
    for entry, vector in zip(described.drop_columns("vector").to_pylist(), vectors, strict=True):
        if entry["role"] != "rival":
            continue
        mentions = _mentions(texts.captions, entry["text"], entry["label"])
        if mentions.sum() < enough:
            mentions |= anchors.beyond(texts.own, vector, shared=vectors[:2]) >= _PARAPHRASE
        if active := bool(mentions.sum() >= enough):
            named |= mentions
        found.append(entry | {"mentions": mentions.sum(), "active": active})
    return found, named


def _mentions(captions: pa.ChunkedArray, rival: str, name: str) -> np.ndarray:
    """Which captions name the rival. The class's own name does not: `T-shirt` is no mention of `shirt`."""
    pattern = rivals.pattern(rivals.unwanted(rival))
    if pc.match_substring_regex(name, pattern).as_py():
        captions = pc.replace_substring_regex(captions, rivals.pattern([name]), " ")
    return np.array(pc.match_substring_regex(captions, pattern).fill_null(False))


def _ranked(table: pa.Table, columns: dict, top_k: int) -> pa.Table:
    fit = columns["fit"]
    order = np.lexsort((-fit, np.isnan(fit) | columns.get("names_rival", False)))
    rank = np.argsort(order)
    anchor = (rank < anchors.anchor_count(len(rank), top_k)) & ~np.isnan(fit)
    columns = columns | {"rank": rank + 1, "anchor": anchor}
    for field in list(tables.MATCHES.schema)[2:]:
        values = columns.get(field.name, pa.nulls(len(rank)))
        table = table.append_column(field, pa.array(values, from_pandas=True).cast(field.type))
    return table.take(order)


def _warn(names: list[str], sizes: list[int]) -> None:
    if empty := [name for name, size in zip(names, sizes, strict=True) if not size]:
        log.warning(f"No usable image is labelled {some(empty)}.")


STAGE = Stage(
    "match",
    _compute,
    settings=[MatchSettings],
    reads={
        tables.ROWS: ["id", "caption"],
        tables.CLASSES: ["multi_label"],
        tables.CANDIDATES: ["id", "labels"],
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.CAPTION_VECTORS: ["id", "vector"],
        tables.ENHANCED_VECTORS: ["id", "vector"],
        tables.PROTOTYPES: tables.PROTOTYPES.columns,
        **graphs.RERANKED,
    },
    version=3,
)
