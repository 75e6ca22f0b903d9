"""Choosing the devices: once, by their free memory, and without taking any of it."""

import logging
import os
import re
import shutil
import subprocess
import threading
import warnings
from collections.abc import Sequence
from functools import cache

from ..data.errors import CaproError, install_command
from .workers import worker_place, worker_threads

CHOSEN = "CAPRO_GPUS"
"""The variable in which a process hands its choice to those that it starts."""
BYTES_PER_PROCESS = 3 * 2**30
"""What an encoder needs of a GPU."""
TURN = threading.RLock()
"""Held for all work on a GPU. Apple's aborts the process if two threads use it at once."""

log = logging.getLogger(__name__)


def pick_device(wanted: str, among: Sequence[int] = ()) -> str:
    """The device to compute on. Each worker, and each rank of a training, takes another of the GPUs."""
    import torch

    if threads := worker_threads():
        torch.set_num_threads(threads)
    if wanted == "cpu":
        return wanted
    if found := gpus(wanted, among):
        place = worker_place() if threads else int(os.environ.get("LOCAL_RANK", 0))
        return f"cuda:{found[place % len(found)]}"
    if wanted in ("auto", "mps") and torch.backends.mps.is_available():
        return "mps"
    if wanted != "auto":
        raise CaproError(f"runtime.device: this machine has no usable '{wanted}'. Use runtime.device=auto.")
    return "cpu"


def gpus(wanted: str, among: Sequence[int] = ()) -> list[int]:
    """The CUDA devices over which work is spread. Those that the user names are taken as they are."""
    import torch

    if wanted in ("cpu", "mps"):
        return []
    there = range(torch.cuda.device_count())
    named = [int(wanted.partition(":")[2])] if ":" in wanted else list(among)
    if absent := [number for number in named if number not in there]:
        raise CaproError(f"This machine has no GPU {absent[0]}. Change runtime.device or runtime.devices.")
    if named:
        return named
    if CHOSEN in os.environ:
        return [int(number) for number in os.environ[CHOSEN].split()]
    return list(there) if "WORLD_SIZE" in os.environ else _usable()  # The ranks of `torchrun` must agree.


def handed_on(chosen: Sequence[int]) -> dict[str, str]:
    return {CHOSEN: " ".join(map(str, chosen))}


def free_memory(gpu: int) -> int:
    """In bytes, when the devices were chosen. Where the driver does not tell, all of it."""
    import torch

    card = torch.cuda.get_device_properties(gpu)
    return _free_by_uuid().get(f"GPU-{card.uuid}", card.total_memory)


@cache
def _usable() -> list[int]:
    """A card is busy if half its memory is taken. If all are, the freest is used, provided it has room."""
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        there = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    fitting = [gpu for gpu in there if _has_kernels(gpu)]
    if not fitting and _free_by_uuid():
        cause = str(caught[0].message).strip().splitlines()[0] if caught else "no card fits its build"
        older = "--force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
        log.warning(
            f"This machine has a GPU that torch {torch.__version__} cannot use: {cause}\n"
            f"For an older driver or card, install an older CUDA build:\n  {install_command(older)}"
        )
        return []
    free = {gpu: free_memory(gpu) for gpu in fitting}
    idle = [gpu for gpu in fitting if 2 * free[gpu] >= torch.cuda.get_device_properties(gpu).total_memory]
    freest = sorted(fitting, key=free.__getitem__)[-1:]
    chosen = idle or [gpu for gpu in freest if free[gpu] >= BYTES_PER_PROCESS]
    for gpu in there:
        if gpu not in chosen:
            why = f"only {free[gpu] / 2**30:.1f} GiB are free" if gpu in free else "it is too old for torch"
            log.warning(f"GPU {gpu} is passed over: {why}. runtime.devices names the GPUs to use.")
    return chosen


def _has_kernels(gpu: int) -> bool:
    import torch

    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    card = torch.cuda.get_device_properties(gpu)
    return 10 * card.major + card.minor >= min(built_for, default=0)


@cache
def _free_by_uuid() -> dict[str, int]:
    """From the driver's own tool, since to ask torch would open a context on each card."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=uuid,memory.free", "--format=csv,noheader,nounits"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return {uuid: int(mebibytes) * 2**20 for uuid, mebibytes in re.findall(r"(GPU-\S+), (\d+)", listed)}
