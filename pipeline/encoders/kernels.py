"""Faster linear layers for a frozen model that runs in bfloat16 on a CPU.

torch lays a layer's weights out for the processor anew in every call, and its tanh GELU is slow. These are
the oneDNN operators that `torch.compile` would choose, without its half minute of compiling.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def pack_linear_layers(network: nn.Module) -> None:
    """The weights must not change afterwards. Layers in float32 use these only under autocast."""
    if not torch.backends.mkldnn.is_available():
        return
    before_gelu = set()
    for block in network.modules():
        if _has_tanh_gelu(block):
            before_gelu.add(block.fc1)
            gelu: Any = block.activation_fn
            gelu.forward = partial(_unless_fused, gelu.forward)
    for layer in network.modules():
        if type(layer) is nn.Linear:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().bfloat16())
            bias = None if layer.bias is None else layer.bias.detach().bfloat16()
            layer.forward = partial(_packed, layer, weight, bias, layer in before_gelu)  # type: ignore[method-assign]


def _has_tanh_gelu(block: nn.Module) -> bool:
    """As the perceptrons of SigLIP have."""
    activation = getattr(getattr(block, "config", None), "hidden_act", None)
    has_parts = type(getattr(block, "fc1", None)) is nn.Linear and hasattr(block, "activation_fn")
    return has_parts and activation == "gelu_pytorch_tanh"


def _unless_fused(activation: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    return inputs if inputs.dtype == torch.bfloat16 else activation(inputs)


def _packed(layer: nn.Linear, weight: Tensor, bias: Tensor | None, has_gelu: bool, inputs: Tensor) -> Tensor:
    if layer.weight.dtype != torch.bfloat16 and not torch.is_autocast_enabled("cpu"):
        return nn.Linear.forward(layer, inputs)
    activation, variant = ("gelu", "tanh") if has_gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise(inputs.bfloat16(), weight, bias, activation, [], variant)
