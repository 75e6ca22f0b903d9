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

from ..data.errors import CaproError, install_command
from ..data.settings import Section
from ..pipeline import artifacts, tables
from ..pipeline.display.activity import progress
from ..pipeline.files import atomic
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.shards import once_per_process, run_shards, unload
from ..pipeline.stage import Context, Counts, Stage
from ..pipeline.threads import side_by_side
from ..pipeline.workers import worker_threads
from .shared import search
from .shared.graphs import K1
from .shared.vectors import blocks

_TOO_FEW_TO_INDEX = 100

Breadth = tuple[int, int] | None
"""The probes and the shortlist of an approximate search, or None for an exact one."""


class NeighborSettings(Section):
    section = "neighbors"

    k: int = Field(10, ge=1, le=256)
    """The neighbours that each image keeps in the graph. Four times as many are candidates."""
    search: Literal["auto", "exact", "approximate"] = "auto"
    """`auto` is exact up to 50,000 images, on a GPU, and without faiss."""


def _compute(context: Context) -> Counts:
    settings, runtime = context.settings(NeighborSettings), context.job.runtime
    ids = context.read(tables.DISTINCT)["id"]
    ids = ids.filter(pc.is_in(ids, value_set=context.read(tables.IMAGE_VECTORS, ["id"])["id"]))
    if not len(ids):
        raise CaproError(f"{context.job.inputs.data}: no image has a vector. Check its files and columns.")
    k = min(max(4 * settings.k, K1), len(ids) - 1)
    approximate = _is_approximate(settings, len(ids), runtime)
    with tempfile.TemporaryDirectory(dir=context.out) as scratch:  # in the run, where workers can read it
        folder = Path(scratch)
        np.save(folder / "vectors.npy", context.vectors(tables.IMAGE_VECTORS, ids))
        breadth, counts = _write_index(folder, k) if approximate else (None, {})
        shards = list(blocks(len(ids), 16 * runtime.shard_size))
        tasks = [partial(_search_shard, folder, runtime, breadth, shard, k) for shard in shards]
        sizes = [shard.stop - shard.start for shard in shards]
        run_shards("finding neighbours", tasks, sizes, runtime, tidy=partial(unload, _Searcher))
        parts = side_by_side(partial(_part, folder, ids.combine_chunks()), shards)
        context.write_parts(tables.NEIGHBORS, parts)
    return {"images": len(ids), "each": k, "search": "approximate" if approximate else "exact", **counts}


def _is_approximate(settings: NeighborSettings, count: int, runtime: RuntimeSettings) -> bool:
    if settings.search == "auto":
        return search.wants_index(count, runtime.own_device())
    if settings.search == "approximate" and not search.has_faiss():
        raise CaproError(
            f"neighbors.search=approximate needs faiss, and not macOS: {install_command('faiss-cpu')}"
        )
    return settings.search == "approximate" and count > _TOO_FEW_TO_INDEX


def _vectors(folder: Path) -> np.ndarray:
    return np.asarray(np.load(folder / "vectors.npy", mmap_mode="r+"))  # torch wants it writable


def _write_index(folder: Path, k: int) -> tuple[Breadth, Counts]:
    import faiss

    from .shared.index import indexed

    vectors = _vectors(folder)
    with progress("building the index", len(vectors)) as advance:
        found, recall = indexed(vectors, k, advance)
    faiss.write_index(found.index, str(folder / "index.faiss"))
    counts = {"recall": round(recall, 3), "probes": found.probes, "shortlist": found.shortlist}
    return (found.probes, found.shortlist), counts


class _Searcher:
    def __init__(self, folder: Path, runtime: RuntimeSettings, breadth: Breadth) -> None:
        self.vectors = _vectors(folder)
        self.turn = threading.Lock()  # One search already fills the cores.
        self.search: search.Search
        if breadth:
            import faiss

            from .shared.index import IndexSearch

            self.search = IndexSearch(faiss.read_index(str(folder / "index.faiss")), self.vectors, *breadth)
        else:
            self.search = search.exact_search(self.vectors, runtime.own_device())


def _search_shard(folder: Path, runtime: RuntimeSettings, breadth: Breadth, shard: slice, k: int) -> None:
    searcher = once_per_process(_Searcher, folder, runtime, breadth)
    if (threads := worker_threads()) and search.has_faiss():
        import faiss

        faiss.omp_set_num_threads(threads)  # for the calling thread alone
    rows = np.arange(shard.start, shard.stop)
    with searcher.turn:
        cosine, nearest = search.nearest_others(searcher.search, searcher.vectors, rows, k)
    with atomic(folder / f"{shard.start}.npz") as partial_file, partial_file.open("wb") as file:
        np.savez(file, cosine=cosine, nearest=nearest)


def _part(folder: Path, ids: pa.Array, shard: slice) -> pa.Table:
    with np.load(folder / f"{shard.start}.npz") as found:
        lists = artifacts.to_lists(found["nearest"], ids), artifacts.to_lists(found["cosine"])
    return pa.table([ids[shard], *lists], schema=tables.NEIGHBORS.schema)


STAGE = Stage(
    "neighbors",
    _compute,
    settings=[NeighborSettings],
    reads={tables.DISTINCT: ["id"], tables.IMAGE_VECTORS: ["id", "vector"]},
)
