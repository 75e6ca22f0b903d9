"""Dividing a set into train, validation and test."""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import CaproError

NAMES = ("train", "validation", "test")


def shares_of(given: str | Sequence[float]) -> tuple[float, ...]:
    """Three shares, from two or three numbers that add up to 1 or to 100."""
    try:
        numbers = [float(part) for part in (given.split(",") if isinstance(given, str) else given)]
    except (ValueError, TypeError):
        numbers = []
    total = sum(numbers)
    is_whole = math.isclose(total, 1, abs_tol=0.011) or math.isclose(total, 100)
    if len(numbers) not in (2, 3) or min(numbers) < 0 or not numbers[0] or not is_whole:
        raise CaproError(
            f"--split {given}: give the shares of train, validation and test.\n"
            "They must add up to 1, as in 0.8,0.1,0.1."
        )
    return tuple(round(number / total, 6) for number in [*numbers, 0][:3])


def assign(label: np.ndarray, size: np.ndarray, earlier: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """A split for each of G groups of images, which come in a random order.

    label    each group's class
    size     its number of images
    earlier  the split that it already has, or -1

    Each new group goes where its class is furthest under its share. But a class gives a group to every
    wanted split before it gives a second to any, so a small class is in all of them if it can be.
    """
    split, wanted = earlier.copy(), [place for place, share in enumerate(shares) if share]
    counts = np.zeros((label.max(initial=0) + 1, len(shares)))
    np.add.at(counts, (label[earlier >= 0], earlier[earlier >= 0]), size[earlier >= 0])
    held, totals = counts.tolist(), np.bincount(label, size).tolist()
    new = np.flatnonzero(earlier < 0)
    for group in new[np.argsort(-size[new], kind="stable")].tolist():  # The large ones are hardest to place.
        own, total = held[label[group]], totals[label[group]]
        split[group] = max((not own[place], shares[place] * total - own[place], place) for place in wanted)[2]
        own[split[group]] += size[group]
    return split
