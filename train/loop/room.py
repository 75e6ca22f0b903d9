"""Refusing a plan that cannot fit the memory, before any of it is taken."""

import os
from contextlib import suppress
from pathlib import Path

import torch

from ...data.errors import CaproError
from ...pipeline.encoders.backbones import Backbone
from ..distributed import World
from ..model.network import PROJECTION_WIDTH, Network
from ..settings import Plan

_COPIES = 5
"""Of a large tensor in a step: the steps of a softmax over it, and their gradients."""
_PER_PIXEL = 50
"""The numbers that a small backbone keeps for its backward pass. Most keep several times as many."""
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_room(network: Network, plan: Plan, world: World) -> None:
    """The estimate is on the low side, so a plan that passes may still not fit."""
    heads, batch = network.heads, plan.batch_size // world.size
    choices, options = heads.shape
    views = 1 if heads.sub_projector is None else choices
    pixels = network.encoder.transform.size**2 if isinstance(network.encoder, Backbone) else 0
    numbers = {
        "train.queue_size": plan.queue_size * (PROJECTION_WIDTH + choices * options),
        "train.batch_size": _COPIES * batch * (views * PROJECTION_WIDTH + choices * options),
        "train.batch_size or train.queue_size": _COPIES * batch * plan.queue_size,
        "train.batch_size or train.image_size": _PER_PIXEL * batch * pixels,
    }
    needed, there = 4 * sum(numbers.values()), memory_of(world.device)
    if needed > there:
        raise CaproError(
            f"This training needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and {world.device} has {there / 1e9:,.1f} GB.\nLower {max(numbers, key=numbers.__getitem__)}."
        )


def memory_of(device: torch.device) -> float:
    """In bytes, or infinity where the system does not tell."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [float("inf")]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits)
