"""The weights of a model of format 1, as the present network takes them."""

from torch import Tensor

_ADDED = ("novelty.strangers", "novelty.usual", "novelty.poles", "novelty.pole_offsets", "thresholds")


def weights(stored: dict[str, Tensor], untrained: dict[str, Tensor]) -> dict[str, Tensor]:
    """It lacks some parts, which do nothing while untrained, and may hold some that are no longer used."""
    lacking = {name: untrained[name] for name in _ADDED}
    return {name: (lacking | stored)[name] for name in untrained}
