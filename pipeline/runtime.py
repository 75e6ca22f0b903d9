"""Settings that change how fast the work goes, and its result by no more than rounding."""

import logging
import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Annotated

from pydantic import Field, NonNegativeInt, field_validator

from ..data.errors import CaproError
from ..data.settings import AtMost, Section
from .workers import worker_place, worker_threads

_MOST_WORKERS = 64

log = logging.getLogger(__name__)


class RuntimeSettings(Section):
    section = "runtime"

    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`cpu`, `cuda`, `cuda:1` or `mps`. `auto` takes a CUDA GPU when there is one."""
    devices: tuple[NonNegativeInt, ...] = ()
    """The numbers of the GPUs to use, as in `0,2`. By default all of this machine's."""
    batch_size: Annotated[int, AtMost(1024)] = Field(32, ge=1)
    """Images in one pass through the encoder."""
    shard_size: Annotated[int, AtMost(16_384)] = Field(256, ge=1)
    """Images in one unit of work, which is the most that an interruption costs a worker."""
    workers: Annotated[int | None, AtMost(256)] = Field(None, ge=1)
    """Threads or processes that decode images. By default one a core, up to 64."""
    scheduler: str | None = None
    """The address of a `dask.distributed` scheduler. By default the work stays on this machine."""
    half_precision: bool = True
    """Encode and look at images in bfloat16 where the hardware has it. Elsewhere sight's texts take int8."""
    prefect: bool = True
    """Run the stages as a Prefect flow, on your standing server or else on a temporary one."""

    @field_validator("devices", mode="before")
    @classmethod
    def _from_flag(cls, value: object) -> object:
        return re.findall(r"[^\s,|()\[\]]+", str(value)) if isinstance(value, str | int) else value

    def idle(self) -> dict[str, str]:
        return {} if self.device in ("auto", "cuda") else {"devices": f"runtime.device is {self.device}"}

    def own_device(self) -> str:
        return pick_device(self.device, self.devices)

    def gpus(self) -> list[int]:
        """Those over which the work is spread."""
        import torch

        kind, _, number = self.own_device().partition(":")
        if kind != "cuda":
            return []
        return [int(number)] if ":" in self.device else list(self.devices or range(torch.cuda.device_count()))

    def worker_count(self) -> int:
        from loky import cpu_count  # which heeds a container's limit

        return self.workers or min(cpu_count(), _MOST_WORKERS)


def pick_device(wanted: str, among: Sequence[int] = ()) -> str:
    """The device to compute on. Each worker, and each rank of a training, takes another of the GPUs."""
    import torch

    there = range(torch.cuda.device_count())
    if absent := [number for number in among if number not in there]:
        raise CaproError(
            f"runtime.devices: this machine has no GPU {absent[0]}. Use runtime.devices=default."
        )
    if threads := worker_threads():
        torch.set_num_threads(threads)
    gpus = among or there
    place = worker_place() if threads and gpus else int(os.environ.get("LOCAL_RANK", 0))
    own_gpu = f"cuda:{gpus[place % len(gpus)] if gpus else 0}"
    if wanted == "auto":
        return own_gpu if _is_usable(own_gpu) else "cpu"
    kind, _, number = wanted.partition(":")
    if (
        int(number or 0)
        >= {"cpu": 1, "cuda": len(there), "mps": int(torch.backends.mps.is_available())}[kind]
    ):
        raise CaproError(f"runtime.device: this machine has no '{wanted}'. Use runtime.device=auto.")
    return own_gpu if wanted == "cuda" else wanted


@cache
def _is_usable(gpu: str) -> bool:
    """It says so if the machine has a GPU that this build of torch cannot use."""
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cause = (
            _why_no_kernel(gpu)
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


def _why_no_kernel(gpu: str) -> str | None:
    """A card that is too old passes for available until it is used."""
    import torch

    try:
        torch.ones(1, device=gpu).add(1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0]
    return None


def _lists_a_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not shutil.which("nvidia-smi"):
        return False
    return b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).stdout
