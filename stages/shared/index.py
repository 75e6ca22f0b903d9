"""Approximate nearest neighbours in faiss, at a measured recall.

The vectors are sorted into cells and packed into 4-bit codes. A query scans the codes of its nearest
cells for a shortlist, which the true vectors then rank.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import faiss
import numpy as np

from .search import exact_search, nearest_others
from .vectors import blocks, sample

_TRAINING_ROWS = 48
"""For each cell."""
_TRAINING_ROUNDS = 8
_FIRST_PROBES = 8
_SHORTLISTED = 2**20
"""By all the queries of one batch."""
_RECALL, _RECALL_SAMPLE = 0.9, 1000
"""A search widens until it finds this share of the true neighbours of so many rows."""


def trained_index(vectors: np.ndarray) -> Any:
    """It is still empty. Its codes will take a sixteenth of the vectors' memory, or less if they are wide."""
    count, width = vectors.shape
    step = 2 if width <= 512 else 4
    codes, cells = math.ceil(width / step), round(2 * math.sqrt(count))
    padding = f"Pad{codes * step}," if width % step else ""
    index = faiss.index_factory(width, f"{padding}IVF{cells},PQ{codes}x4fs")
    clustering = faiss.extract_index_ivf(index).cp
    clustering.niter, clustering.min_points_per_centroid = _TRAINING_ROUNDS, 1
    index.train(vectors[sample(count, _TRAINING_ROWS * cells)])
    return index


@dataclass(frozen=True)
class IndexSearch:
    """A `Search` of an index that holds `vectors`."""

    index: Any
    vectors: np.ndarray
    probes: int
    """The cells that a query scans."""
    shortlist: int

    def __call__(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        faiss.extract_index_ivf(self.index).nprobe = self.probes
        batches = blocks(len(queries), max(_SHORTLISTED // self.shortlist, 1))
        cosine, nearest = zip(*(self._search(queries[batch], k) for batch in batches), strict=True)
        return np.concatenate(cosine), np.concatenate(nearest)

    def _search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.index.search(queries, self.shortlist)[1]
        cosine = np.empty(rows.shape, np.float32)
        arrays = map(faiss.swig_ptr, (cosine, queries, self.vectors, rows))
        faiss.fvec_inner_products_by_idx(*arrays, queries.shape[1], *rows.shape)
        best = np.argsort(np.where(rows < 0, np.inf, -cosine), axis=1)[:, :k]
        return np.take_along_axis(cosine, best, 1), np.take_along_axis(rows, best, 1)

    def wider(self) -> list["IndexSearch"]:
        """The next steps, until every cell is scanned and every row shortlisted."""
        cells = faiss.extract_index_ivf(self.index).nlist
        steps = (
            replace(self, probes=min(math.ceil(1.3 * self.probes), cells)),
            replace(self, shortlist=min(math.ceil(1.5 * self.shortlist), len(self.vectors))),
        )
        return [step for step in steps if (step.probes, step.shortlist) != (self.probes, self.shortlist)]


def indexed(
    vectors: np.ndarray, k: int, advance: Callable[[int], None] = lambda rows: None
) -> tuple[IndexSearch, float]:
    """A search for the k nearest in a new index of these vectors, and its measured recall."""
    index = trained_index(vectors)
    for block in blocks(len(vectors), 65_536):
        index.add(vectors[block])
        advance(block.stop - block.start)
    return widened(index, vectors, sample(len(vectors), _RECALL_SAMPLE), k, _RECALL)


def widened(
    index: Any, vectors: np.ndarray, trial: np.ndarray, k: int, wanted: float
) -> tuple[IndexSearch, float]:
    """A search widened until its recall on the `trial` rows is as wanted, and that recall.

    Each step takes more cells or a longer shortlist, whichever finds more. The recall must clear the
    mark by two standard errors, so that it holds for the other rows too.
    """
    bar = nearest_others(exact_search(vectors), vectors, trial, k)[0][:, -1:] - 1e-6  # so that ties count

    def tried(search: IndexSearch) -> tuple[IndexSearch, np.ndarray]:
        return search, (nearest_others(search, vectors, trial, k)[0] >= bar).mean(axis=1)

    probes = min(_FIRST_PROBES, faiss.extract_index_ivf(index).nlist)
    search, recalls = tried(IndexSearch(index, vectors, probes, min(3 * (k + 1) // 2, len(vectors))))
    while recalls.mean() - 2 * recalls.std() / math.sqrt(len(trial)) < wanted and search.wider():
        search, recalls = max(map(tried, search.wider()), key=lambda found: found[1].mean())
    return search, float(recalls.mean())
