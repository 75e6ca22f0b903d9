"""Exact nearest neighbours by cosine, in faiss or torch."""

import importlib.util
import sys
from collections.abc import Callable

import numpy as np

from .vectors import blocks

_EXACT_UP_TO = 50_000

Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""From queries and k to the similarities and rows of the k nearest, best first. -1 is no row."""


def has_faiss() -> bool:
    """Never on macOS, where its OpenMP runtime and torch's crash a process that has both."""
    return sys.platform != "darwin" and importlib.util.find_spec("faiss") is not None


def wants_index(count: int, device: str) -> bool:
    """Whether an exact search among this many vectors would take too long."""
    return count > _EXACT_UP_TO and has_faiss() and not device.startswith("cuda")


def torch_search(vectors: np.ndarray, device: str = "cpu") -> Search:
    import torch

    gallery = torch.from_numpy(vectors).to(device)

    def search(queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        found = []
        for batch in torch.from_numpy(np.array(queries)).to(device).split(1024):
            scores, rows = [], []
            for block in blocks(len(gallery), 32_768):
                top = (batch @ gallery[block].T).topk(min(k, block.stop - block.start))
                scores.append(top.values)
                rows.append(top.indices + block.start)
            top = torch.cat(scores, 1).topk(k)
            found.append((top.values.cpu().numpy(), torch.cat(rows, 1).gather(1, top.indices).cpu().numpy()))
        return np.concatenate([scores for scores, _ in found]), np.concatenate([rows for _, rows in found])

    return search


def exact_search(vectors: np.ndarray, device: str = "cpu") -> Search:
    """In faiss if it is installed and can use the device, and otherwise in torch."""
    if has_faiss():
        import faiss

        if device == "cpu":
            return lambda queries, k: faiss.knn(queries, vectors, k, faiss.METRIC_INNER_PRODUCT)
        if device.startswith("cuda") and faiss.get_num_gpus():
            index = faiss.IndexFlatIP(vectors.shape[1])
            index = faiss.index_cpu_to_gpus_list(index, gpus=[int(device.partition(":")[2] or 0)])
            for block in blocks(len(vectors)):
                index.add(vectors[block])
            return index.search
    return torch_search(vectors, "cpu" if device == "mps" else device)


def nearest_others(
    search: Search, vectors: np.ndarray, rows: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The similarities and rows of the k nearest of each of `rows`, itself left out."""
    cosine, nearest = search(vectors[rows], k + 1)
    if len(short := np.flatnonzero((nearest < 0).any(axis=1))):
        cosine[short], nearest[short] = exact_search(vectors)(vectors[rows[short]], k + 1)
    others = np.argsort(nearest == rows[:, None], axis=1, kind="stable")[:, :k]  # A twin may come first.
    return np.take_along_axis(cosine, others, 1), np.take_along_axis(nearest, others, 1).astype(np.int32)
