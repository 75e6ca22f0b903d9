"""classes.parquet: what became of each class, how precise it is expected to be, and its doubts."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts
from ..judge import doubts
from ..judge.outcomes import GUESSES, is_kept
from .manifest import VERDICTS

UNAUDITED = "That is an expectation until it is audited."


def by_class(heard: pa.Table, rows: pa.Table, manifest: pa.Table, labels: pa.Table) -> dict[str, Any]:
    """`heard` is `evidence/classes`, and `rows` has the known `labels` of each row of the manifest."""
    names = heard["name"]
    label, score = artifacts.positions(labels["label"], names), np.array(labels["score"], np.float64)
    kept = is_kept(labels["verdict"])
    judged = ~np.array(pc.is_in(labels["reason"], pa.array(GUESSES)))

    def total(chosen: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(label[chosen], None if weights is None else weights[chosen], len(names))

    with np.errstate(invalid="ignore"):
        precision = total(kept, score) / total(kept)
    raised = doubts.of_scores(total(judged), total(judged, score), precision)
    fates = _fates(heard, rows, manifest, labels)
    return {
        "name": names,
        "images": fates.sum(axis=1),
        "kept": total(kept),
        "added": total(np.array(pc.equal(labels["reason"], "added"), bool)),
        "expected_precision": pa.array(np.float32(precision), from_pandas=True),
        "doubts": [
            _in_order([*earlier, *(code for code in raised if raised[code][place])])
            for place, earlier in enumerate(heard["doubts"].to_pylist())
        ],
        "anchors": total(np.array(labels["anchor"])),
        **dict(zip(VERDICTS, fates.T.copy(), strict=True)),
        "basis": heard["basis"],
        "separation": heard["separation"],
        "medium": heard["medium"],
    }


def by_need(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Its rows with the gravest doubt first, and then by expected precision."""
    order = list(doubts.DOUBTS)

    def need(row: dict[str, Any]) -> tuple[int, float]:
        return min(map(order.index, row["doubts"]), default=len(order)), row["expected_precision"] or 0

    return sorted(classes, key=need)


def expected_precision(classes: list[dict[str, Any]]) -> float | None:
    """Of the whole set, from its rows."""
    kept = sum(row["kept"] for row in classes)
    return sum(row["kept"] * (row["expected_precision"] or 0) for row in classes) / kept if kept else None


def _in_order(codes: list[str]) -> list[str]:
    """Without those that only follow from another."""
    if "no_images" in codes:
        return ["no_images"]
    return [
        code for code in doubts.DOUBTS if code in codes and not (code == "unsure" and "unjudged" in codes)
    ]


def _fates(heard: pa.Table, rows: pa.Table, manifest: pa.Table, labels: pa.Table) -> np.ndarray:
    """C x 4: the verdicts of each class's rows. With single labels, a row counts once, under its first."""
    names = heard["name"]
    row, given = artifacts.flatten(rows["labels"])
    label = artifacts.positions(given, names)
    if heard["multi_label"][0].as_py():
        their_row, their_label = artifacts.pair_positions(labels, rows["id"], names)
        keys = pa.array(row * len(names) + label), pa.array(their_row * len(names) + their_label)
        verdicts = labels["verdict"].take(pc.index_in(*keys)).fill_null("drop")
    else:
        first = np.unique(row, return_index=True)[1]
        label, verdicts = label[first], manifest["verdict"].take(row[first])
    cells = label * len(VERDICTS) + artifacts.positions(verdicts, pa.array(VERDICTS))
    return np.bincount(cells, minlength=len(names) * len(VERDICTS)).reshape(len(names), -1)
