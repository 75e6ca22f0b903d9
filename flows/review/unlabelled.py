"""The rows that came with no known label: what became of each, and the class that it looks like."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ...stages.judge.outcomes import is_kept
from ...stages.shared.vectors import blocks, groups, sample, unit
from ...stages.verdict.manifest import REASONS
from .snapshot import Cleaning, Snapshot

_SAMPLE = 50_000
_FURTHEST_MEMBERS = 0.1
"""A row is suggested for a class if it lies nearer to its centre than this share of the members do."""


def statuses(snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the status of each."""
    cleaning = snapshot.cleaning
    rows = np.flatnonzero(np.array(pc.list_value_length(cleaning.rows["labels"])) == 0)
    fates, refused = snapshot.manifest.take(rows), [id_ for id_, label in snapshot.refused if not label]
    rules = {
        "moved": is_kept(fates["verdict"]),
        "drop": artifacts.positions(cleaning.rows["id"].take(rows), pa.array(refused, pa.string())) >= 0,
        "unseen": np.array(pc.is_in(fates["reason"], pa.array(["no_label", "unknown_label"])), bool),
    }
    return rows, np.select(list(rules.values()), list(rules), np.array(fates["verdict"], str))


def entries(run: Run, snapshot: Snapshot) -> dict[str, Any]:
    rows, status = statuses(snapshot)
    fates, (label, likeness) = snapshot.manifest.take(rows), _likest_classes(run, snapshot.cleaning)
    was_refused = (status == "drop") & np.array(
        pc.is_in(fates["reason"], pa.array(["no_label", "unknown_label"]))
    )
    names = pa.array([*snapshot.cleaning.names, ""])
    return {
        "row": rows,
        "status": pa.array(status, pa.string()),
        "score": pa.array(likeness, from_pandas=True),
        "explanation": pc.if_else(was_refused, REASONS["corrected"], fates["explanation"]),
        "suggestion": names.take(np.where((status == "unseen") & (label >= 0), label, len(names) - 1)),
    }


@lru_cache(maxsize=1)
def _likest_classes(run: Run, cleaning: Cleaning) -> tuple[np.ndarray, np.ndarray]:
    """For each such row, a class or -1, and the cosine to that class's centre."""
    ids = cleaning.rows["id"].filter(pc.equal(pc.list_value_length(cleaning.rows["labels"]), 0))
    members = cleaning.pairs.filter(pc.field("score") >= 0.5)
    members = members.take(sample(len(members), _SAMPLE))
    if not len(ids) or not len(members):
        return np.full(len(ids), -1), np.full(len(ids), np.nan)
    known = pc.unique(members["id"])
    own, theirs = (cleaning.vectors(run, tables.IMAGE_VECTORS, x) for x in (ids, pa.chunked_array([known])))
    mean, has_vector = theirs.mean(axis=0), own.any(axis=1)
    theirs = unit(theirs - mean)[artifacts.positions(members["id"], known)]
    by_class = groups(artifacts.positions(members["label"], pa.array(cleaning.names)), len(cleaning.names))
    centres = unit(np.stack([theirs[at].sum(axis=0) for at in by_class]))
    bars = np.array(
        [
            np.quantile(theirs[at] @ centre, _FURTHEST_MEMBERS) if len(at) else np.inf
            for at, centre in zip(by_class, centres, strict=True)
        ]
    )
    label, cosine = np.zeros(len(ids), np.int64), np.zeros(len(ids))
    for block in blocks(len(ids), 2048):
        cosines = unit(own[block] - mean) @ centres.T
        label[block], cosine[block] = cosines.argmax(axis=1), cosines.max(axis=1)
    return np.where(has_vector & (cosine >= bars[label]), label, -1), np.where(has_vector, cosine, np.nan)
