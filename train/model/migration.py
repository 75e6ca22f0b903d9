"""A model of an earlier format, as the present network and settings take it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

_NOVELTY = (
    "strangers",
    "usual",
    "poles",
    "pole_offsets",
    "slope",
    "zero",
    "means",
    "term_weights",
    "class_bias",
)
_ADDED = ("thresholds", *(f"novelty.{name}" for name in _NOVELTY))
REMOVED_SETTINGS = (
    "weight_decay",
    "dropout",
    "temperature",
    "alpha",
    "mixed_precision",
    "compile",
    "held_out_share",
    "encoder_momentum",
)


def card(stored: dict[str, Any]) -> dict[str, Any]:
    """Without the settings that are now fixed."""
    return stored | {
        part: {key: value for key, value in stored[part].items() if key not in REMOVED_SETTINGS}
        for part in ("chosen", "settings")
        if isinstance(stored.get(part), dict)
    }


def weights(stored: "dict[str, Tensor]", untrained: "dict[str, Tensor]") -> "dict[str, Tensor]":
    """It lacks some parts, which do nothing while untrained, and may hold some that are no longer used."""
    lacking = {name: untrained[name] for name in _ADDED}
    return {name: (lacking | stored)[name] for name in untrained}
