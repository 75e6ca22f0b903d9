"""Drop copies, poor pictures, placeholders and validation images, before they can distort the graph."""

import logging
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import CaproError, some
from ...data.images.locations import LOCATION_COLUMNS
from ...data.settings import Section
from ...pipeline import artifacts, matrices, tables
from ...pipeline.stage import Context, Counts, Stage
from ..shared import copies
from ..shared.vectors import blocks
from . import altered, poor, resized, turned

_COLUMNS = ["id", "problem", "content", *poor.COLUMNS, "phash", "colours", *LOCATION_COLUMNS]
_MANY = 5
_FLAWED, _GREY, _BLURRED = 1000, 100, 0.75
"""What a copy loses for a flaw and for being grey, and the share of the sharpness that a blur leaves."""

log = logging.getLogger(__name__)


class DedupeSettings(Section):
    section = "dedupe"

    near_copies: bool = True
    """Look for resized and recompressed copies, as well as identical files."""
    altered_copies: bool = True
    """With those, look for mirrored, lightly cropped, framed and watermarked copies too."""

    @property
    def uses_vectors(self) -> bool:
        return self.near_copies and self.altered_copies


def _compute(context: Context) -> Counts:
    both = map(context.read, [tables.ROWS, tables.VALIDATION_ROWS])
    rows, validation = (table.filter(table["problem"].is_null()) for table in both)
    images = pa.concat_tables([rows.select(_COLUMNS), validation])
    group, twins = _groups(images, rows["labels"], context)
    context.write(
        tables.TWINS,
        {name: images["id"].take(at) for name, at in zip(tables.TWINS.columns, twins.T, strict=True)},
    )

    flaws = poor.flaws(images, context.settings(poor.QualitySettings))
    priority = _priorities(images, group) - _FLAWED * np.any(list(flaws.values()), axis=0)
    is_trusted = np.array(rows["is_trusted"], bool)
    priority[: len(rows)] += 10 * _FLAWED * is_trusted
    priority[len(rows) :] = np.inf  # A validation image comes before any.
    stays, group = copies.first_by(group, priority)[: len(rows)], group[: len(rows)]
    is_whole = ~flaws["blank"][: len(rows)]
    rules = {
        "placeholder": _is_placeholder(group, rows["labels"]),
        "in_validation": (stays >= len(rows)) & is_whole,
        "duplicate": (stays != np.arange(len(rows))) & is_whole,
        **{name: has_it[: len(rows)] for name, has_it in flaws.items()},
    }
    rules |= {name: rules[name] & ~is_trusted for name in ("placeholder", *flaws)}
    reason = np.select(list(rules.values()), range(len(rules)), -1)
    kept = reason < 0
    _check(context, group, kept, rules)
    is_copy = ~rules["placeholder"] & (rules["in_validation"] | rules["duplicate"])

    dropped = {
        "id": rows["id"].filter(~kept),
        "reason": pa.array(rules).take(reason[~kept]),
        "duplicate_of": images["id"].take(pa.array(stays, mask=~is_copy).filter(~kept)),
    }
    context.write(tables.DROPPED, dropped)
    labels = _pooled_labels(
        rows["labels"], np.where(rules["placeholder"] | rules["in_validation"], -1, stays)
    )
    context.write(tables.DISTINCT, pa.table({"id": rows["id"], "labels": labels}).filter(kept))
    return {"distinct": int(kept.sum()), **artifacts.tally(dropped["reason"])}


def _priorities(images: pa.Table, group: np.ndarray) -> np.ndarray:
    """A coloured copy stays before a grey one, a sharp before a blurred, and then the largest."""
    width, height, sharpness = (np.array(images[name].fill_null(0), np.float64) for name in poor.COLUMNS[:3])
    is_grey, has_pixels = np.zeros(len(images), bool), np.flatnonzero(images["colours"].is_valid())
    if len(has_pixels):
        colours = resized.colours_of(images.select(["colours"]).take(has_pixels).combine_chunks())
        is_grey[has_pixels] = np.ptp(colours.reshape(-1, 16, 3), axis=2).max(axis=1) <= 1
    largest = copies.first_by(group, width * height + sharpness / 2)
    # A small copy seems sharp for its size, so a picture is compared only with the largest.
    is_blurred = sharpness < _BLURRED * sharpness[largest]
    return np.log1p(width * height) - 0.5 * is_blurred - _GREY * is_grey


def _is_placeholder(group: np.ndarray, labels: pa.ChunkedArray) -> np.ndarray:
    keyword = pc.dictionary_encode(pc.binary_join(labels, "|").combine_chunks()).indices
    keywords = np.bincount(np.unique(np.column_stack([group, keyword]), axis=0)[:, 0])
    return copies.is_placeholder(np.bincount(group), keywords)[group]


def _check(context: Context, group: np.ndarray, kept: np.ndarray, rules: dict[str, np.ndarray]) -> None:
    data, pictures = context.job.inputs.data, len(np.unique(group))
    sameness = "is the same picture" if pictures == 1 else f"is one of the same {pictures:,} pictures"
    blocked = f"{data}: every file {sameness}, as when a site blocks a downloader. Check the download."
    if rules["placeholder"].all():
        raise CaproError(blocked)
    if not kept.any() and not rules["in_validation"].all():
        names = [f"quality.{setting}" for flaw, setting in poor.SETTING_OF.items() if rules[flaw].any()]
        raise CaproError(f"{data}: no picture passes {some(names)}. Check the pictures, or ease that limit.")
    if not kept.any():
        raise CaproError(
            f"{data}: every image also stands in the validation set. Give one that is apart from the data."
        )
    if pictures == 1 and len(group) >= _MANY:
        log.warning(blocked)


def _pooled_labels(labels: pa.ChunkedArray, stays: np.ndarray) -> pa.ListArray:
    """The copy that stays takes the labels of the others, since any of them may be the right one."""
    rows, names = artifacts.flatten(labels)
    pairs = pa.table({"row": stays[rows], "label": names}).filter(stays[rows] >= 0)
    pairs = pairs.group_by(["row", "label"], use_threads=False).aggregate([])
    return artifacts.nest(np.array(pairs["row"]), pairs["label"], len(labels))


def _groups(images: pa.Table, labels: pa.ChunkedArray, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """A number that each image shares with its copies, and P x 2 twins. Validation has no `labels`."""
    scraped = len(labels)
    settings, runtime, everyone = (
        context.settings(DedupeSettings),
        context.job.runtime,
        np.arange(len(images)),
    )
    has_pixels = np.array(images["phash"].is_valid())
    same_file = artifacts.positions(images["content"], images["content"])
    pairs = np.column_stack([everyone, same_file])
    if not (settings.near_copies and has_pixels.any()):
        return copies.components(len(images), pairs), pairs[:0]

    rows = everyone[(same_file == everyone) & has_pixels]
    pairs = np.concatenate([pairs, rows[resized.pairs(images.take(rows).combine_chunks(), runtime)]])
    group = copies.components(len(images), pairs)
    if not settings.altered_copies:
        return group, pairs[:0]

    rows = everyone[(copies.first_by(group, has_pixels * 1.0) == everyone) & has_pixels]
    vectors = _vectors(
        context, images["id"].take(rows[rows < scraped]), images["id"].take(rows[rows >= scraped])
    )
    cache = context.job.run.cache(STAGE.name)
    found, twins = altered.pairs(images.take(rows[: len(vectors)]), vectors, cache, runtime)
    others = turned.pairs(images.take(rows).combine_chunks(), runtime)
    twins = np.concatenate([twins, others])
    # The alteration may be what tells two classes apart, as a mirror does for arrows.
    alike = _share_their_labels(group[rows[found]], group[:scraped], labels)
    twins = np.concatenate([twins, found[~alike]])
    leaks = (rows[twins] >= scraped).any(axis=1)
    pairs = np.concatenate([pairs, rows[found[alike]], rows[twins[leaks]]])
    return copies.components(len(images), pairs), rows[twins[~leaks]]


def _share_their_labels(pairs: np.ndarray, group: np.ndarray, labels: pa.ChunkedArray) -> np.ndarray:
    """For each of P x 2 groups of copies, whether both came with the same labels."""
    row, names = artifacts.flatten(labels)
    is_paired, labels_of = np.isin(group[row], pairs), defaultdict(set)
    for number, name in zip(group[row][is_paired], names.filter(is_paired).to_pylist(), strict=True):
        labels_of[number].add(name)
    return np.array([labels_of[one] == labels_of[other] for one, other in pairs], bool)


def _vectors(context: Context, scraped: pa.ChunkedArray, held_out: pa.ChunkedArray) -> np.ndarray:
    """Those of the validation images follow, if there are any."""
    first, second = (
        context.vectors(tables.IMAGE_VECTORS, scraped),
        context.vectors(tables.VALIDATION_VECTORS, held_out),
    )
    if not second.size:
        return first
    parts = (matrix[block] for matrix in (first, second) for block in blocks(len(matrix)))
    return matrices.stacked(parts, len(first) + len(second), context.out)


STAGE = Stage(
    "dedupe",
    _compute,
    settings=[DedupeSettings, poor.QualitySettings],
    reads={
        tables.ROWS: [*_COLUMNS, "labels", "is_trusted"],
        tables.MEANINGS: [],  # A model can be trained from here on, and must know what the classes mean.
        tables.VALIDATION_ROWS: _COLUMNS,
        tables.IMAGE_VECTORS: ["id", "vector"],
        tables.VALIDATION_VECTORS: ["id", "vector"],
    },
    spares=lambda job: () if job.settings(DedupeSettings).uses_vectors else ["encode-images"],
    version=6,
)
