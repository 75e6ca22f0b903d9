"""CAPro's losses. None of them makes the host wait for a GPU."""

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp_min(1)


def one_hot(labels: Tensor, options: int) -> Tensor:
    """B x G x K, all zeros where the label is -1."""
    return (labels[..., None] == torch.arange(options, device=labels.device)).float()


def classification(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """-log p[y], weighted by the G x K `weights`. On prototype logits it is the prototype contrast."""
    chosen = one_hot(labels, logits.shape[2]) * weights
    return masked_mean(-(chosen * logits.log_softmax(2)).sum(2), labels >= 0)


def reconstruction(rebuilt: Tensor, v: Tensor, takes_part: Tensor) -> Tensor:
    return masked_mean((rebuilt - v.detach()).square().mean(1), takes_part)


def instance_contrast(z: Tensor, key: Tensor, dictionary: Tensor, temperature: float) -> Tensor:
    """InfoNCE of each z against its own key and the dictionary's."""
    logits = torch.cat([(z * key).sum(1, keepdim=True), z @ dictionary.T], dim=1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()


def bootstrapping(logits: Tensor, reference: Tensor, mask: Tensor) -> Tensor:
    """KL(q || b), where b is the reference."""
    log_q = F.log_softmax(logits, 2)
    return masked_mean((log_q.exp() * (log_q - reference.detach().clamp_min(1e-6).log())).sum(2), mask)
