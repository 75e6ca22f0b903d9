"""Settings that change how fast the work goes, and its result by no more than rounding."""

import re
from typing import Annotated

from pydantic import Field, NonNegativeInt, field_validator

from ..data.settings import AtMost, Section
from . import devices

_MOST_WORKERS = 64


class RuntimeSettings(Section):
    section = "runtime"

    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`cpu`, `cuda`, `cuda:1` or `mps`. `auto` takes a GPU when there is one."""
    devices: tuple[NonNegativeInt, ...] = ()
    """The numbers of the GPUs to use, as in `0,2`. By default all that are not busy."""
    batch_size: Annotated[int, AtMost(1024)] = Field(32, ge=1)
    """Images in one pass through the encoder."""
    shard_size: Annotated[int, AtMost(16_384)] = Field(256, ge=1)
    """Images in one unit of work, which is the most that an interruption costs a worker."""
    workers: Annotated[int | None, AtMost(256)] = Field(None, ge=1)
    """Threads or processes that decode images. By default one a core, up to 64."""
    scheduler: str | None = None
    """The address of a `dask.distributed` scheduler. By default the work stays on this machine."""
    half_precision: bool = True
    """Encode in bfloat16 where the hardware has it."""
    prefect: bool = True
    """Run the stages as a Prefect flow, on your standing server or else on a temporary one."""

    @field_validator("devices", mode="before")
    @classmethod
    def _from_flag(cls, value: object) -> object:
        return re.findall(r"[^\s,|()\[\]]+", str(value)) if isinstance(value, str | int) else value

    def idle(self) -> dict[str, str]:
        return {} if self.device in ("auto", "cuda") else {"devices": f"runtime.device is {self.device}"}

    def own_device(self) -> str:
        return devices.pick_device(self.device, self.devices)

    def gpus(self) -> list[int]:
        """Those over which the work is spread."""
        return devices.gpus(self.device, self.devices)

    def worker_count(self) -> int:
        from loky import cpu_count  # which heeds a container's limit

        return self.workers or min(cpu_count(), _MOST_WORKERS)
