"""The number format in which a frozen encoder runs."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch

_LEAST_COSINE = 0.999


def fastest_format(device: torch.device, half_precision: bool = True) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and _cpu_has_bfloat16()
    return torch.bfloat16 if native and half_precision else torch.float32


def are_unchanged(vectors: torch.Tensor, in_float32: torch.Tensor) -> bool:
    """Whether a faster format has left every vector as good as it was."""
    return bool(torch.cosine_similarity(vectors, in_float32).min() >= _LEAST_COSINE)


def products_in(number_format: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    """Matrix products run in this format. The sums between the layers stay in float32."""
    return nullcontext() if number_format == torch.float32 else torch.autocast(device.type, number_format)


def _cpu_has_bfloat16() -> bool:
    return sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
