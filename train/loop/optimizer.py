"""The optimizer of one phase, with its schedule and its loss scaling."""

import math

import torch
from torch import Tensor, nn

from ..model.network import Network
from ..settings import Epoch, TrainSettings

_WARM_UP, _WEIGHT_DECAY = 0.05, 1e-4


class PhaseOptimizer:
    def __init__(self, network: Network, settings: TrainSettings, epoch: Epoch, steps_per_epoch: int) -> None:
        rate = settings.head_rate
        parts: list[tuple[nn.Module, float]]
        if epoch.phase == "refit":
            parts = [(network.heads.classifier, settings.refit_learning_rate or rate / 10)]
        else:
            parts = [(network.heads, rate), (network.encoder, _backbone_rate(network.encoder, settings))]
        groups = [
            {
                "params": chosen,
                "lr": peak,
                "peak": peak,
                "weight_decay": _WEIGHT_DECAY if matrices else 0,
            }
            for module, peak in parts
            for matrices in (True, False)
            if (chosen := [p for p in module.parameters() if (p.ndim > 1) == matrices])
        ]
        # Fused, it takes the loss scaler's verdict on the GPU, and the host need not wait for it.
        self.optimizer = (
            torch.optim.AdamW(groups, fused=True)
            if settings.optimizer == "adamw"
            else torch.optim.SGD(groups, momentum=0.9, fused=True)
        )
        if settings.optimizer == "sgd":  # Fused, it cannot start a momentum late, as a thawed encoder needs.
            for group in self.optimizer.param_groups:
                for parameter in group["params"]:
                    self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        self.scaler = torch.GradScaler(enabled=network.half_precision == torch.float16)
        self.network, self.steps_per_epoch = network, steps_per_epoch

    def step(self, loss: Tensor, epoch: Epoch, step: int) -> None:
        done = (epoch.place * self.steps_per_epoch + step + 0.5) / (epoch.phase_length * self.steps_per_epoch)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * schedule(done)
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def tensors(self) -> dict[str, Tensor]:
        state = self.optimizer.state_dict()["state"]
        return {f"{index}.{name}": value for index, values in state.items() for name, value in values.items()}

    def load(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        for key, value in tensors.items():
            index, _, name = key.partition(".")
            if value.ndim:  # The fused step takes a state to be laid out as its parameter is: channels last.
                value = torch.empty_like(parameters[int(index)]).copy_(value)
            state.setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


def schedule(done: float) -> float:
    """The share of the peak rate when this share of the phase is done."""
    if done < _WARM_UP:
        return done / _WARM_UP
    return (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2


def _backbone_rate(encoder: nn.Module, settings: TrainSettings) -> float:
    """A pretrained transformer forgets at rates that a network with BatchNorm needs."""
    batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in encoder.modules())
    share = 1 if not settings.pretrained else 0.5 if batch_norm else 0.02
    return settings.backbone_learning_rate or share * settings.head_rate
