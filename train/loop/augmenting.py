"""Random views of images: cut from the picture by a worker, and recoloured in batches on the device."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

MILD, STRONG = 0.8, 0.2
"""The least share of a picture that a query shows, and a key."""
_ASPECT, _TRIES = math.log(4 / 3), 10
_JITTER, _HUE, _GREY = 0.4, 0.1, 0.2
_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def random_crop(
    picture: Tensor, side: int, least: float, may_flip: bool, random: np.random.Generator
) -> Tensor:
    """From H x W x 3 bytes to S x S x 3: a part that is nearly square or, if none fits, the middle one."""
    whole = np.array(picture.shape[:2])
    areas, aspects = (
        whole.prod() * random.uniform(least, 1, _TRIES),
        random.uniform(-_ASPECT, _ASPECT, _TRIES),
    )
    sizes = np.sqrt(areas[:, None] * np.exp(np.outer(aspects, [1, -1]))).round().astype(int)
    if len(fitting := sizes[(sizes <= whole).all(axis=1)]):
        size, corner = fitting[0], random.integers(whole - fitting[0] + 1)
    else:
        size, corner = whole.min(), (whole - whole.min()) // 2
    (top, left), (bottom, right) = corner, corner + size
    # On bytes with their channels last, torch resizes several times as fast as Pillow.
    part = picture[None, top:bottom, left:right].contiguous().permute(0, 3, 1, 2)
    view = F.interpolate(part, (side, side), mode="bilinear", antialias=True)[0].permute(1, 2, 0)
    return view.flip(1) if may_flip and random.random() < 0.5 else view


def recoloured(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """B x 3 x H x W, each with another brightness, contrast, saturation and hue, and some in grey.

    In YIQ all four are linear, so each image takes one small matrix.
    """
    draws = torch.rand(5, len(pixels), generator=generator)
    brightness, contrast, saturation = 1 + _JITTER * (2 * draws[:3] - 1)
    angle, saturation = 2 * math.pi * _HUE * (2 * draws[3] - 1), saturation * (draws[4] >= _GREY)
    turn = torch.eye(3).repeat(len(pixels), 1, 1)
    turn[:, 1, 1] = turn[:, 2, 2] = saturation * angle.cos()
    turn[:, 1, 2], turn[:, 2, 1] = -saturation * angle.sin(), saturation * angle.sin()
    mixing = (brightness * contrast)[:, None, None] * (_TO_YIQ.inverse() @ turn @ _TO_YIQ)
    towards_grey = (brightness * (1 - contrast))[:, None] * _TO_YIQ[0]
    mixing, towards_grey = (x.to(pixels.device, non_blocking=True) for x in (mixing, towards_grey))

    rows = pixels.permute(0, 2, 3, 1).flatten(1, 2)
    grey = (rows.mean(1) * towards_grey).sum(1)[:, None, None]
    return (
        torch.baddbmm(grey, rows, mixing.mT).clamp_(0, 1).unflatten(1, pixels.shape[2:]).permute(0, 3, 1, 2)
    )
