"""Results kept by key in shard files, so that a stopped or enlarged run computes only what is new."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import artifacts
from .files import digest_lines, digest_named, remove_partial_files
from .runtime import RuntimeSettings
from .shards import Spread, run_shards

_FEWEST_ROUNDS, _SMALLEST_SHARD = 3, 48

log = logging.getLogger(__name__)


class ShardStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checked: set[Path] = set()

    def fill(
        self,
        what: str,
        work: pa.Table,
        compute: Callable[[pa.Table], pa.Table],
        shard_size: int,
        runtime: RuntimeSettings,
        spread: Spread = "threads",
    ) -> int:
        """Compute the rows of `work` whose keys are new, and return how many those were.

        `compute` returns a table with a `key` column. A key that it leaves out is tried again next time.
        """
        remove_partial_files(self.folder)
        work = artifacts.first_of_each(work, "key")
        self._remove_damaged(work["key"])
        work = work.filter(pc.invert(pc.is_in(work["key"], value_set=self._keys()[0])))
        # `take` copies: a slice would send the whole table to a worker.
        shard_size = _even(len(work), shard_size, runtime.worker_count())
        starts = range(0, len(work), shard_size)
        work = work.combine_chunks()
        shards = [work.take(np.arange(start, min(start + shard_size, len(work)))) for start in starts]
        tasks = [partial(_compute_shard, self.folder, compute, shard) for shard in shards]
        run_shards(what, tasks, [len(shard) for shard in shards], runtime, spread=spread)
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

    def everything(self) -> Iterator[pa.Table]:
        self._remove_damaged(self._keys()[0])
        return (artifacts.read_table(file) for file, _ in self._keys()[1])

    def _remove_damaged(self, wanted: pa.ChunkedArray) -> None:
        """Only the files that hold a wanted key are checked, and each only once."""
        stored, files = self._keys()
        is_wanted, start = np.array(pc.is_in(stored, value_set=wanted), bool), 0
        for file, count in files:
            if is_wanted[start : start + count].any() and file not in self._checked:
                self._checked.add(file)
                if not is_whole(file):
                    file.unlink()
            start += count

    def _keys(self) -> tuple[pa.ChunkedArray, list[tuple[Path, int]]]:
        chunks, files = [], []
        for file in digest_named(self.folder, ".parquet"):
            try:
                keys = artifacts.read_table(file, ["key"])["key"]
            except (pa.ArrowException, OSError):
                log.warning(f"{file} is cut off, so its rows are computed again.")
                file.unlink()
            else:
                chunks += keys.chunks
                files.append((file, len(keys)))
        return pa.chunked_array(chunks, pa.string()), files


def _even(rows: int, most: int, workers: int) -> int:
    """The size of shards at which the workers end together, and progress shows before they do."""
    rounds = max(math.ceil(rows / (most * workers)), _FEWEST_ROUNDS)
    return min(most, max(math.ceil(rows / (rounds * workers)), _SMALLEST_SHARD))


def empty(cache: Path) -> None:
    """Remove the shards of every store in this folder."""
    for folder in [cache, *digest_named(cache)]:
        for shard in digest_named(folder, ".parquet"):
            shard.unlink()


def _compute_shard(folder: Path, compute: Callable[[pa.Table], pa.Table], shard: pa.Table) -> None:
    result = compute(shard)
    file = folder / f"{digest_lines(shard['key'].to_pylist())}.parquet"
    artifacts.write_parts(file, result.schema, [result], checksums=True)


def is_whole(file: Path) -> bool:
    """By its checksums, and by its vectors, which are all of one length."""
    try:
        table = pq.read_table(file, page_checksum_verification=True)
        has_vectors = "vector" in table.column_names and "key" in table.column_names and len(table) > 0
        lengths = np.linalg.norm(artifacts.to_matrix(table["vector"]), axis=1) if has_vectors else np.ones(1)
        if lengths.min() > 0 and lengths.max() < 1.0005 * lengths.min():
            return True
    except (pa.ArrowException, OSError, ValueError):
        pass
    log.warning(f"{file} is damaged, so its rows are computed again.")
    return False
