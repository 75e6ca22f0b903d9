"""The forward passes of a frozen model that many threads share."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial

import torch

from ...data.errors import CaproError
from ..devices import TURN

_LARGEST_PART = 8
"""So few inputs stay in a core's cache."""

Forward = Callable[[slice], torch.Tensor]
"""From a part of a batch to its vectors."""


log = logging.getLogger(__name__)


class Passes:
    """A GPU takes one whole batch at a time. On a CPU each core takes a part, and waits for no other."""

    def __init__(self, device: torch.device) -> None:
        self._on_cpu, self._cores = device.type == "cpu", torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._cores)
        self._turn: AbstractContextManager[object] = threading.Lock() if self._on_cpu else TURN
        self._fitting: int | None = None
        """The most inputs in a pass, once the device has run out of memory."""

    def run(self, forward: Forward, count: int) -> torch.Tensor:
        """The vectors of a batch of `count` inputs, in order."""
        if not self._on_cpu or count < self._cores:
            with self._turn, torch.inference_mode():
                return self._within_memory(forward, count)
        size = min(math.ceil(count / self._cores), _LARGEST_PART)
        parts = (slice(start, start + size) for start in range(0, count, size))
        return torch.cat(list(self._pool.map(partial(self.on_one_core, forward), parts)))

    def _within_memory(self, forward: Forward, count: int) -> torch.Tensor:
        while True:
            size = min(self._fitting or count, count)
            try:
                return torch.cat([forward(slice(start, start + size)) for start in range(0, count, size)])
            except torch.OutOfMemoryError:
                if size == 1:
                    raise CaproError(
                        "The GPU has too little free memory for even one image.\n"
                        "Free some, or choose another with runtime.devices, or use runtime.device=cpu."
                    ) from None
            self._fitting = size // 2
            log.warning(f"The GPU ran out of memory, so it now takes {self._fitting} inputs at a time.")

    def on_one_core(self, forward: Forward, part: slice) -> torch.Tensor:
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                return forward(part)
        finally:
            torch.set_num_threads(self._cores)  # Threads that start later inherit the last number set.
