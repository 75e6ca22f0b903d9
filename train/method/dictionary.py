"""The queue of recent keys, each with the opinion that the model had of it."""

import torch
from torch import Tensor, nn

from ..model.network import PROJECTION_WIDTH


class Dictionary(nn.Module):
    keys: Tensor
    opinions: Tensor

    def __init__(self, size: int, shape: tuple[int, int], width: int = PROJECTION_WIDTH) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(size, width))
        self.register_buffer("opinions", torch.zeros(size, *shape))
        self.pushed = 0  # on the host, which would otherwise wait for the GPU to learn it

    def contents(self) -> tuple[Tensor, Tensor]:
        return self.keys[: self.pushed], self.opinions[: self.pushed]

    def push(self, keys: Tensor, opinions: Tensor) -> None:
        size = len(self.keys)
        keys, opinions = keys[-size:], opinions[-size:]
        places = torch.arange(self.pushed, self.pushed + len(keys), device=keys.device) % size
        self.keys.index_copy_(0, places, keys)
        self.opinions.index_copy_(0, places, opinions)
        self.pushed += len(keys)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.pushed)

    def set_extra_state(self, state: Tensor) -> None:
        self.pushed = int(state)
