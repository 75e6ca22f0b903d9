"""The number format in which a frozen encoder runs."""

from contextlib import AbstractContextManager, nullcontext

import torch

_LEAST_COSINE = 0.999


def fastest_format(device: torch.device, half_precision: bool = True) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native and half_precision else torch.float32


def are_unchanged(vectors: torch.Tensor, in_float32: torch.Tensor) -> bool:
    """Whether a faster format has left every vector as good as it was."""
    return bool(torch.cosine_similarity(vectors, in_float32).min() >= _LEAST_COSINE)


def products_in(number_format: torch.dtype, device: torch.device) -> AbstractContextManager[object]:
    """Matrix products run in this format. The sums between the layers stay in float32."""
    return nullcontext() if number_format == torch.float32 else torch.autocast(device.type, number_format)


def keep_first_layer_exact(network: torch.nn.Module, device: torch.device) -> None:
    """Exempt the convolution that reads the pixels. It costs little, and its rounding does the most harm."""
    first = next((layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)), None)
    if first is None:
        return
    convolve = first.forward

    def exactly(input: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device.type, enabled=False):
            return convolve(input.float())

    first.forward = exactly  # type: ignore[method-assign]
