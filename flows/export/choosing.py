"""At most so many images of each class: the best, with variety."""

import numpy as np
import pyarrow as pa

from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ...stages.evidence.stored import read_embeddings
from ...stages.shared.vectors import blocks, groups

_VARIETY = 0.3
"""What an image's score loses for being just like a better one."""


def capped(run: Run, rows: pa.Table, most: int | None, balance: bool) -> np.ndarray:
    """Which rows stay. With `balance` the smallest class sets the cap.

    A photo with several labels counts for each, and the rarest class chooses first.
    """
    row, labels = artifacts.flatten(rows["labels"])
    names = labels.unique()
    label = artifacts.positions(labels, names)
    members, labels_of = [row[at] for at in groups(label, len(names))], groups(row, len(rows))
    most = min(most or len(rows), min(map(len, members)) if balance else len(rows))
    embeddings, score = read_embeddings(run.read), np.array(rows["score"].fill_null(1))
    image = artifacts.positions(rows["id"], run.read(tables.LOOKS, ["id"])["id"])
    stays, counts = np.zeros(len(rows), bool), np.zeros(len(names), np.int64)
    for own in sorted(members, key=len):
        ranked = own[_best_first(score[own], embeddings[image[own]] * (image[own] >= 0)[:, None])]
        for place in ranked[~stays[ranked]].tolist():
            if (counts[its := label[labels_of[place]]] < most).all():
                stays[place], counts[its] = True, counts[its] + 1
    return stays


def _best_first(score: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    order, priority = np.argsort(-score, kind="stable"), score.copy()
    for block in blocks(len(order), 2048):
        some = embeddings[order[block]].astype(np.float32)
        priority[order[block]] -= _VARIETY * np.tril(some @ some.T, -1).max(axis=1)
    return np.argsort(-priority, kind="stable")
