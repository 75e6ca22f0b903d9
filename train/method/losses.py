"""CAPro's losses. None of them makes the host wait for a GPU."""

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp_min(1)


def one_hot(labels: Tensor, options: int) -> Tensor:
    """B x G x K, all zeros where the label is -1."""
    return (labels[..., None] == torch.arange(options, device=labels.device)).float()


def log_softmax(logits: Tensor) -> Tensor:
    """Over the K options of B x G x K. Torch's own is many times slower where K is 2."""
    if logits.shape[2] != 2:
        return logits.log_softmax(2)
    lead = logits[..., 1] - logits[..., 0]
    present = F.logsigmoid(lead)
    return torch.stack([present - lead, present], dim=2)


def softmax(logits: Tensor) -> Tensor:
    if logits.shape[2] != 2:
        return logits.softmax(2)
    present = (logits[..., 1] - logits[..., 0]).sigmoid()
    return torch.stack([1 - present, present], dim=2)


def classification(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """-log p[y], weighted by the G x K `weights`. On prototype logits it is the prototype contrast."""
    chosen = labels.clamp_min(0)[..., None]
    weight = weights.expand_as(logits).gather(2, chosen)
    return masked_mean(-(weight * log_softmax(logits).gather(2, chosen))[..., 0], labels >= 0)


def reconstruction(rebuilt: Tensor, v: Tensor, takes_part: Tensor) -> Tensor:
    return masked_mean((rebuilt - v.detach()).square().mean(1), takes_part)


def instance_contrast(z: Tensor, key: Tensor, nearness: Tensor, temperature: float) -> Tensor:
    """InfoNCE of each z against its own key. `nearness` is B x Q: z . keys / temperature."""
    own = (z * key).sum(1) / temperature
    return (torch.logaddexp(own, nearness.logsumexp(1)) - own).mean()


def bootstrapping(logits: Tensor, reference: Tensor, mask: Tensor) -> Tensor:
    """KL(q || b), where b is the reference."""
    log_q = log_softmax(logits)
    return masked_mean((log_q.exp() * (log_q - reference.detach().clamp_min(1e-6).log())).sum(2), mask)
