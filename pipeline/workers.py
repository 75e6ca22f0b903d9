"""Worker processes, and what each may use of its machine: its own threads, and its own GPU."""

import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

_THREADS = "CAPRO_WORKER_THREADS"
_IDLE_SECONDS = 10
"""After so long without work a process ends, which frees its GPU, and leaves no orphan behind."""


def processes(count: int, threads: int, environment: Mapping[str, str]) -> Executor:
    """They are reached through pipes, so no port is open. Unlike Python's own, they do not rerun a script."""
    from loky import get_reusable_executor

    own = {_THREADS: str(threads), "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**40)}  # A loaded model is no leak.
    return get_reusable_executor(
        count,
        timeout=_IDLE_SECONDS,
        initializer=_ignore_interrupts,
        env={**thread_limits(1), **own, **environment},
    )


def are_running() -> bool:
    """Whether earlier work has left processes, which make even a little work worth sending."""
    return any(child.name.startswith("LokyProcess") for child in multiprocessing.active_children())


def thread_limits(threads: int) -> dict[str, str]:
    """The variables that hold a new process's numerical libraries to so many threads."""
    return dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))


def decoding_threads() -> int:
    """Of one task. Where a GPU has room for few processes, each decodes on several cores."""
    return int(os.environ.get(_THREADS, 1))


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def worker_threads() -> int | None:
    """The threads of the worker that runs this task, or None outside a worker.

    `dask worker` holds libraries to one thread each. Tasks here take turns at a model, which needs them all.
    """
    if _THREADS in os.environ:
        return 1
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
    stem = Path(tempfile.gettempdir(), f"capro-{os.getuid()}" if os.name == "posix" else "capro")
    for place in itertools.count():
        lock = FileLock(f"{stem}-{place}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    return place, lock
