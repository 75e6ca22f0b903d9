"""Each distinct image's nearest images, over the whole set. Its rows are the nodes of the graph."""

import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ..data.errors import CaproError
from ..data.settings import Section
from ..pipeline import artifacts
from ..pipeline.console import progress
from ..pipeline.runtime import pick_device
from ..pipeline.shards import once_per_process, run_shards, unload
from ..pipeline.stage import Context, Counts, Stage
from .numerics import search
from .numerics.vectors import blocks, sample

SCHEMA = pa.schema([("id", pa.string()), ("neighbors", artifacts.STRINGS), ("cosine", artifacts.FLOATS)])
_EXACT_UP_TO = 50_000
_RECALL_SAMPLE = 1000


class NeighborSettings(Section):
    section = "neighbors"

    k: int = Field(10, ge=1, le=256)
    """The neighbours that each image keeps in the graph. Four times as many are candidates."""
    k1: int = Field(20, ge=2, le=1024)
    """The depth at which reranking asks whether two images are each other's neighbours."""
    search: Literal["auto", "exact", "approximate"] = "auto"
    """`auto` is exact up to 50,000 images, on a GPU, and without faiss."""
    recall: float = Field(0.9, gt=0, le=1)
    """An approximate search widens until it finds this share of the true neighbours."""


def _compute(context: Context) -> Counts:
    settings, runtime = context.settings(NeighborSettings), context.job.runtime
    ids = context.read("dedupe/images")["id"]
    ids = ids.filter(pc.is_in(ids, value_set=context.read("encode-images/vectors", ["id"])["id"]))
    if not len(ids):
        raise CaproError(
            f"{context.job.inputs.data}: no image is left once copies of validation images and "
            "placeholders are dropped.\nGive a validation set that is apart from the data."
        )
    k = min(max(4 * settings.k, settings.k1), len(ids) - 1)
    with tempfile.TemporaryDirectory(dir=context.out) as scratch:  # in the run, where workers can read it
        counts = _publish(context, ids, k, Path(scratch))
        shards = list(blocks(len(ids), 16 * runtime.shard_size))
        tasks = [partial(_search_shard, scratch, runtime.device, shard, k) for shard in shards]
        try:
            found = run_shards("finding neighbours", tasks, [s.stop - s.start for s in shards], runtime)
        finally:
            unload(_Searcher)
    names = ids.combine_chunks()
    parts = (
        pa.table([ids[shard], artifacts.to_lists(nearest, names), artifacts.to_lists(cosine)], schema=SCHEMA)
        for shard, (cosine, nearest) in zip(shards, found, strict=True)
    )
    context.write_parts("neighbors", SCHEMA, parts)
    return {"images": len(ids), "each": k, **counts}


def _publish(context: Context, ids: pa.ChunkedArray, k: int, folder: Path) -> Counts:
    """Write the vectors, and an index of them if the search is approximate."""
    settings = context.settings(NeighborSettings)
    np.save(folder / "vectors.npy", context.vectors("encode-images/vectors", ids))
    if settings.search == "approximate" and not search.has_faiss():
        raise CaproError("neighbors.search=approximate needs faiss. Install it: pip install faiss-cpu")
    large = (
        len(ids) > _EXACT_UP_TO and search.has_faiss() and pick_device(context.job.runtime.device) == "cpu"
    )
    if not k or settings.search == "exact" or (settings.search == "auto" and not large):
        return {"search": "exact"}
    import faiss

    vectors = np.load(folder / "vectors.npy", mmap_mode="c")
    with progress("building the index", len(ids)) as advance:
        index = search.build_index(vectors, advance)
    recall = search.widen(index, vectors, sample(len(ids), _RECALL_SAMPLE), k, settings.recall)
    faiss.write_index(index, str(folder / "index.faiss"))
    return {"search": "approximate", "recall": round(recall, 3), "breadth": index.hnsw.efSearch}


class _Searcher:
    def __init__(self, folder: str, device: str) -> None:
        self.vectors = np.asarray(np.load(Path(folder, "vectors.npy"), mmap_mode="c"))
        self.turn = threading.Lock()  # One search already fills the cores.
        if (index := Path(folder, "index.faiss")).exists():
            import faiss

            self.search = faiss.read_index(str(index)).search
        else:
            self.search = search.exact_search(self.vectors, pick_device(device))


def _search_shard(folder: str, device: str, shard: slice, k: int) -> tuple[np.ndarray, np.ndarray]:
    searcher = once_per_process(_Searcher, folder, device)
    with searcher.turn:
        return search.nearest_others(searcher.search, searcher.vectors, np.arange(shard.start, shard.stop), k)


STAGE = Stage(
    "neighbors",
    _compute,
    settings=[NeighborSettings],
    reads={"dedupe/images": ["id"], "encode-images/vectors": ["id", "vector"]},
)
