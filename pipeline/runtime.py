"""Settings that change how fast the work goes, and never its result."""

import os

from pydantic import Field

from ..data.errors import CaproError
from ..data.settings import Section
from .workers import worker_place, worker_threads


class RuntimeSettings(Section):
    section = "runtime"

    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`cpu`, `cuda`, `cuda:1` or `mps`. `auto` takes a CUDA GPU when there is one."""
    batch_size: int = Field(32, ge=1)
    """Images in one pass through the encoder."""
    shard_size: int = Field(256, ge=1)
    """Images in one unit of work, which is the most that an interruption costs a worker."""
    workers: int | None = Field(None, ge=1)
    """Threads or processes that decode images. By default one a core, up to 16."""
    scheduler: str | None = None
    """The address of a `dask.distributed` scheduler. By default the work stays in this process."""
    prefect: bool = True
    """Run the stages as a Prefect flow. Without it they run directly, and start sooner."""

    def worker_count(self) -> int:
        return self.workers or min(os.cpu_count() or 1, 16)


def pick_device(wanted: str) -> str:
    """The device to compute on. A Dask worker is also given its own cores, or its own GPU."""
    import torch

    if wanted == "auto":
        wanted = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = wanted.partition(":")
    count = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}[kind]
    if int(number or 0) >= count:
        raise CaproError(f"runtime.device: this machine has no '{wanted}'. Use runtime.device=auto.")
    if threads := worker_threads():
        torch.set_num_threads(threads)
        if wanted == "cuda":
            return f"cuda:{worker_place() % count}"
    return wanted
