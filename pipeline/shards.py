"""Work cut into shards and run on Dask, in this process or on a cluster."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from ..data.errors import CaproError
from .display.console import progress
from .runtime import RuntimeSettings

T = TypeVar("T")

_loaded: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}
_loading = threading.Lock()
_CLUSTER_ROUNDS = 3

log = logging.getLogger(__name__)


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
    from distributed import Client

    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise CaproError(f"runtime.scheduler: no Dask scheduler answers at {address}. Start it.") from None
    results: dict[str, Any] = {}
    with client:
        for _ in range(_CLUSTER_ROUNDS):
            for key, result in _finished(client, [shard for shard in shards if shard.key not in results]):
                results[key] = result
                done(key)
            if len(results) == len(shards):
                client.run(tidy, on_error="ignore")
                return [results[shard.key] for shard in shards]
            log.warning(f"The cluster lost {len(shards) - len(results):,} shards, so they are sent again.")
    raise CaproError(f"The cluster at {address} keeps losing its work. The same command goes on from here.")


def _finished(client: Any, shards: list[Any]) -> Iterator[tuple[str, Any]]:
    """The key and result of each shard that really ran. Dask hands over a cancelled one as if it had."""
    from distributed import KilledWorker, as_completed

    try:
        client.wait_for_workers(1, timeout=120)
    except (TimeoutError, OSError):
        raise CaproError(
            "The Dask scheduler has no workers, or is gone. Start them, and run this again."
        ) from None
    for future in as_completed([client.compute(shard) for shard in shards], loop=client.loop):
        with suppress(CancelledError, KilledWorker):
            yield future.key, future.result()
