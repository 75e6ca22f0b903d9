"""Settings that change how fast the work goes, and its result by no more than rounding."""

import logging
import os
import shutil
import subprocess
import warnings
from functools import cache

from pydantic import Field

from ..data.errors import CaproError
from ..data.settings import Section
from .workers import worker_place, worker_threads

log = logging.getLogger(__name__)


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
    half_precision: bool = True
    """Encode and look at images in bfloat16 where the hardware has it."""
    prefect: bool = True
    """Run the stages as a Prefect flow. Without it they run directly, and start sooner."""

    def worker_count(self) -> int:
        return self.workers or min(os.cpu_count() or 1, 16)


def pick_device(wanted: str) -> str:
    """The device to compute on. A Dask worker is also given its own cores, or its own GPU."""
    import torch

    if wanted == "auto":
        wanted = "cuda" if _has_usable_gpu() else "cpu"
    kind, _, number = wanted.partition(":")
    count = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}[kind]
    if int(number or 0) >= count:
        raise CaproError(f"runtime.device: this machine has no '{wanted}'. Use runtime.device=auto.")
    if threads := worker_threads():
        torch.set_num_threads(threads)
        if wanted == "cuda":
            return f"cuda:{worker_place() % count}"
    return wanted


@cache
def _has_usable_gpu() -> bool:
    """It says so if the machine has a GPU that this build of torch cannot use."""
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cause = (
            _why_no_kernel()
            if torch.cuda.is_available()
            else f"torch {torch.__version__} finds no CUDA device"
        )
    if cause and _lists_a_gpu():
        cause = str(caught[0].message).strip().splitlines()[0] if caught else cause
        log.warning(
            f"This machine has a GPU, but the CPU is used: {cause}\n"
            "For an older driver or card, install an older CUDA build (https://pytorch.org lists them):\n"
            "  pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
        )
    return cause is None


def _why_no_kernel() -> str | None:
    """A card that is too old passes for available until it is used."""
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0]
    return None


def _lists_a_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not shutil.which("nvidia-smi"):
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).stdout
