"""What a Dask worker may use of its machine: its own threads, and its own GPU."""

import getpass
import itertools
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout


def worker_threads() -> int | None:
    """The threads of the worker that runs this task, or None outside a worker.

    `dask worker` holds libraries to one thread each. Tasks here take turns at a model, which needs them all.
    """
    if not sys.modules.get("distributed"):
        return None
    from distributed import get_worker

    try:
        return int(get_worker().state.nthreads)
    except ValueError:
        return None


def worker_place() -> int:
    """A number from 0 that no other living worker of this user has on this machine."""
    return _claim()[0]


@cache
def _claim() -> tuple[int, FileLock]:
    """The lock ends with the process, so a restarted worker takes the place of the one that died."""
    stem = Path(tempfile.gettempdir(), f"capro-{getpass.getuser()}")
    for place in itertools.count():
        lock = FileLock(f"{stem}-{place}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    return place, lock
