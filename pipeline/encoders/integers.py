"""Linear layers in int8, for a frozen model on a processor that has no bfloat16 instructions.

A few channels of a transformer are far larger than the rest, and rounding to their scale would erase the
others. So inputs and weights are first turned by the same rotation, which evens the channels out and leaves
their product as it is. Each token has a scale of its own, so no vector depends on the rest of its batch.
"""

from collections.abc import Callable

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from .number_format import are_unchanged

_CHANNELS_TURNED_TOGETHER = 32
_ROTATION = torch.tensor(hadamard(_CHANNELS_TURNED_TOGETHER) / _CHANNELS_TURNED_TOGETHER**0.5).float()
_LARGEST_INPUT, _ZERO_INPUT = 127, 128
_LARGEST_WEIGHT = 64
"""AVX2 adds two products in 16 bits, which larger weights could overflow."""


def has_fast_integers(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def quantize_linear_layers(network: nn.Module, trial: Callable[[], Tensor]) -> None:
    """They stay in float32 if int8 would change the vectors of the trial. The weights must not change."""
    expected = trial()
    layers = [
        layer
        for layer in network.modules()
        if type(layer) is nn.Linear and layer.in_features % _CHANNELS_TURNED_TOGETHER == 0
    ]
    for layer in layers:
        layer.forward = _IntegerLinear(layer).forward  # type: ignore[method-assign]
    if not are_unchanged(trial(), expected):
        for layer in layers:
            del layer.forward


class _IntegerLinear:
    def __init__(self, layer: nn.Linear) -> None:
        weights, self.scales = _turned_and_scaled(layer.weight.detach(), _LARGEST_WEIGHT)
        self.weights = torch.ops.onednn.qlinear_prepack(weights.round_().to(torch.int8), None)
        self.zero_points = torch.zeros(layer.out_features, dtype=torch.long)
        self.bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()

    def forward(self, input: Tensor) -> Tensor:
        tokens, scales = _turned_and_scaled(input, _LARGEST_INPUT)
        rounded = tokens.add_(_ZERO_INPUT + 0.5).to(torch.uint8)
        inputs, weights = (rounded, 1.0, _ZERO_INPUT), (self.weights, self.scales, self.zero_points)
        in_float32 = (1.0, 0, torch.float32)
        products = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, None, *in_float32, "none", [], "")
        torch.addcmul(self.bias, products, scales[:, None], out=products)
        return products.view(*input.shape[:-1], -1)


def _turned_and_scaled(values: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Rows that reach to `largest`, and the scale that takes each back."""
    rows = (values.reshape(-1, _CHANNELS_TURNED_TOGETHER) @ _ROTATION).view(-1, values.shape[-1])
    scales = torch.maximum(rows.amax(1), -rows.amin(1)).clamp_min(torch.finfo().eps) / largest
    return rows.div_(scales[:, None]), scales
