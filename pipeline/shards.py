"""Work cut into shards and run on Dask, in threads, in processes or on a cluster."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import ExitStack, suppress
from typing import Any, Literal, TypeVar

from ..data.errors import CaproError
from . import devices, workers
from .display.activity import progress
from .runtime import RuntimeSettings

T = TypeVar("T")

_loaded: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}
_loading = threading.Lock()
_CLUSTER_ROUNDS = 3
_WORTH_PROCESSES = {"cores": 1500, "gpus": 10_000}
"""Fewer images are done before processes have started, and have loaded their models."""

Spread = Literal["threads", "cores", "gpus"]
"""Work that holds the interpreter's lock needs a process on each core. A model needs them only on GPUs."""

log = logging.getLogger(__name__)


def once_per_process(load: Callable[..., T], *arguments: Any) -> T:
    """`load(*arguments)`, kept until the arguments change, so that a worker loads a model once."""
    if (found := _loaded.get(load)) and found[0] == arguments:  # without waiting for another model
        return found[1]
    with _loading:  # The libraries that load models are not safe in two threads at once.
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
    spread: Spread = "threads",
) -> list[T]:
    """The result of each task. `sizes` say how far each moves the progress bar.

    `tidy` runs after them in this process, or in every worker of a cluster.
    """
    if not tasks:
        return []
    name = what.replace(" ", "-")
    with progress(what, sum(sizes)) as advance, ExitStack() as ending:
        if runtime.scheduler:
            return _on_cluster(name, tasks, runtime.scheduler, lambda place: advance(sizes[place]), tidy)

        import dask
        from dask.callbacks import Callback

        ending.callback(tidy)
        shards = [dask.delayed(_Shard(task), name=name)() for task in tasks]
        size_of = {shard.key: size for shard, size in zip(shards, sizes, strict=True)}
        with Callback(posttask=lambda key, *_: advance(size_of.get(key, 0))):
            where: dict[str, Any] = {"scheduler": "threads", "num_workers": runtime.worker_count()}
            if len(tasks) > 1 and (pool := _processes_for(spread, sum(sizes), runtime)):
                where = {"scheduler": pool}
            try:
                return list(dask.compute(*shards, **where))
            except BrokenExecutor:
                raise CaproError(
                    f"A worker died while {what}, perhaps for lack of memory.\n"
                    "Lower runtime.workers, and the same command goes on from here."
                ) from None


def _processes_for(spread: Spread, images: int, runtime: RuntimeSettings) -> Executor | None:
    """Several share each GPU, so that some decode while another's batch runs."""
    cores = runtime.worker_count()
    if spread == "cores" and cores > 1 and (images >= _WORTH_PROCESSES[spread] or workers.are_running()):
        return workers.processes(cores, 1, {})
    if spread != "gpus" or images < _WORTH_PROCESSES[spread] or not (gpus := runtime.gpus()):
        return None
    room = len(gpus) * max(min(map(devices.free_memory, gpus)) // devices.BYTES_PER_PROCESS, 1)
    count = min(max(cores, len(gpus)), room)
    return workers.processes(count, max(cores // count, 1), devices.handed_on(gpus)) if count > 1 else None


class _Shard:
    """Hides a task's arguments from Dask, which would search and hash them."""

    def __init__(self, task: Callable[[], Any]) -> None:
        self.task = task

    def __call__(self) -> Any:
        return self.task()


def _on_cluster(
    name: str,
    tasks: Sequence[Callable[[], T]],
    address: str,
    done: Callable[[int], None],
    tidy: Callable[[], None],
) -> list[T]:
    from distributed import Client

    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise CaproError(f"runtime.scheduler: no Dask scheduler answers at {address}. Start it.") from None
    results: dict[int, T] = {}
    with client:
        for _ in range(_CLUSTER_ROUNDS):
            waiting = {place: task for place, task in enumerate(tasks) if place not in results}
            for place, result in _finished(client, name, waiting):
                results[place] = result
                done(place)
            if len(results) == len(tasks):
                client.run(tidy, on_error="ignore")
                return [results[place] for place in range(len(tasks))]
            log.warning(f"The cluster lost {len(tasks) - len(results):,} shards, so they are sent again.")
    raise CaproError(f"The cluster at {address} keeps losing its work. The same command goes on from here.")


def _finished(client: Any, name: str, tasks: dict[int, Callable[[], T]]) -> Iterator[tuple[int, T]]:
    """The place and result of each task that really ran. Dask hands over a cancelled one as if it had."""
    from distributed import KilledWorker, as_completed

    try:
        client.wait_for_workers(1, timeout=120)
    except (TimeoutError, OSError):
        raise CaproError(
            "The Dask scheduler has no workers, or is gone. Start them, and try again."
        ) from None
    # A key that was cancelled stays cancelled, so every sending takes new ones.
    places = {client.submit(_Shard(task), key=f"{name}-{uuid.uuid4().hex}"): at for at, task in tasks.items()}
    for future in as_completed(list(places), loop=client.loop):
        with suppress(CancelledError, KilledWorker):
            yield places[future], future.result()
