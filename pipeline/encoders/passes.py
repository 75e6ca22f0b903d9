"""The forward passes of a frozen model that many threads share."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

_LARGEST_PART = 8
"""So few inputs stay in a core's cache."""

Forward = Callable[[slice], torch.Tensor]
"""From a part of a batch to its vectors."""


class Passes:
    """A GPU takes one whole batch at a time. On a CPU each core takes a part, and waits for no other."""

    def __init__(self, device: torch.device) -> None:
        self._on_cpu, self._cores = device.type == "cpu", torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._cores)
        self._turn = threading.Lock()

    def run(self, forward: Forward, count: int) -> torch.Tensor:
        """The vectors of a batch of `count` inputs, in order."""
        if not self._on_cpu or count < self._cores:
            with self._turn, torch.inference_mode():
                return forward(slice(0, count))
        size = min(math.ceil(count / self._cores), _LARGEST_PART)
        parts = (slice(start, start + size) for start in range(0, count, size))
        return torch.cat(list(self._pool.map(partial(self._on_one_core, forward), parts)))

    def _on_one_core(self, forward: Forward, part: slice) -> torch.Tensor:
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                return forward(part)
        finally:
            torch.set_num_threads(self._cores)  # Threads that start later inherit the last number set.
