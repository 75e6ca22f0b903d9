"""Work cut into shards and run on Dask, in this process or on a cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.errors import CaproError
from . import artifacts
from .console import progress
from .files import digest_lines, remove_partial_files
from .runtime import RuntimeSettings

T = TypeVar("T")

_loaded: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}
_loading = threading.Lock()


def once_per_process(load: Callable[..., T], *arguments: Any) -> T:
    """`load(*arguments)`, kept until the arguments change, so that a worker loads a model once."""
    with _loading:
        if load not in _loaded or _loaded[load][0] != arguments:
            _loaded.pop(load, None)
            _loaded[load] = arguments, load(*arguments)
        return _loaded[load][1]


def unload(load: Callable[..., Any]) -> None:
    _loaded.pop(load, None)


def run_shards(
    what: str,
    tasks: Sequence[Callable[[], T]],
    sizes: Sequence[int],
    runtime: RuntimeSettings,
    tidy: Callable[[], None] = lambda: None,
) -> list[T]:
    """The result of each task. `sizes` say how far each moves the progress bar.

    `tidy` runs after them in every process that may have taken one.
    """
    if not tasks:
        return []
    import dask
    from dask.callbacks import Callback

    shards = [dask.delayed(_Shard(task), name=what.replace(" ", "-"))() for task in tasks]
    size_of = {shard.key: size for shard, size in zip(shards, sizes, strict=True)}
    with progress(what, sum(sizes)) as advance, ExitStack() as ending:
        if runtime.scheduler:
            return _on_cluster(shards, runtime.scheduler, lambda key: advance(size_of[key]), tidy)
        ending.callback(tidy)
        with Callback(posttask=lambda key, *_: advance(size_of.get(key, 0))):
            return list(dask.compute(*shards, scheduler="threads", num_workers=runtime.worker_count()))


class _Shard:
    """Hides a task's arguments from Dask, which would search and hash them."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self.task = task

    def __call__(self) -> Any:
        return self.task()


def _on_cluster(
    shards: list[Any], address: str, done: Callable[[str], None], tidy: Callable[[], None]
) -> list[Any]:
    from distributed import Client, as_completed

    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise CaproError(f"runtime.scheduler: no Dask scheduler answers at {address}. Start it.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=120)
        except TimeoutError:
            raise CaproError(f"The Dask scheduler at {address} has no workers. Start some.") from None
        results = {}
        futures = [client.compute(shard) for shard in shards]
        for future, result in as_completed(futures, with_results=True, loop=client.loop):
            results[future.key] = result
            done(future.key)
        client.run(tidy, on_error="ignore")
        return [results[future.key] for future in futures]


class Store:
    """Results kept by `key` in shard files, so that a stopped or enlarged run computes only what is new."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def fill(
        self,
        what: str,
        work: pa.Table,
        compute: Callable[[pa.Table], pa.Table],
        shard_size: int,
        runtime: RuntimeSettings,
    ) -> int:
        """Compute the rows of `work` whose keys are new, and return how many those were.

        `compute` returns a table with a `key` column. A key that it leaves out is tried again next time.
        """
        remove_partial_files(self.folder)
        work = artifacts.first_of_each(work, "key")
        work = work.filter(pc.invert(pc.is_in(work["key"], value_set=self._keys()[0])))
        # `take` copies: a slice would send the whole table to a worker.
        starts = range(0, len(work), shard_size)
        work = work.combine_chunks()
        shards = [work.take(np.arange(start, min(start + shard_size, len(work)))) for start in starts]
        tasks = [partial(_compute_shard, self.folder, compute, shard) for shard in shards]
        run_shards(what, tasks, [len(shard) for shard in shards], runtime)
        return len(work)

    def read(self, keys: pa.ChunkedArray) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """Shard by shard, some places among `keys` and the stored row for each."""
        stored, files = self._keys()
        found = artifacts.positions(keys, stored)
        places = np.argsort(found, kind="stable")
        found, start = found[places], 0
        for file, count in files:
            low, high = np.searchsorted(found, [start, start + count])
            if high > low:
                table = artifacts.read_table(file)
                for first in range(low, high, artifacts.ROW_GROUP):  # A key may stand any number of times.
                    some = slice(first, min(first + artifacts.ROW_GROUP, high))
                    yield places[some], table.take(found[some] - start)
            start += count

    def _keys(self) -> tuple[pa.ChunkedArray, list[tuple[Path, int]]]:
        chunks, files = [], []
        for file in sorted(self.folder.glob("*.parquet")):
            try:
                keys = artifacts.read_table(file, ["key"])["key"]
            except (pa.ArrowException, OSError):  # cut off: its rows are computed again
                file.unlink()
            else:
                chunks += keys.chunks
                files.append((file, len(keys)))
        return pa.chunked_array(chunks, pa.string()), files


def _compute_shard(folder: Path, compute: Callable[[pa.Table], pa.Table], shard: pa.Table) -> None:
    result = compute(shard)
    artifacts.write_table(folder / f"{digest_lines(shard['key'].to_pylist())}.parquet", result)
