"""Which images sight looks at, when it cannot afford them all."""

import numpy as np

from .inputs import Pairs


def to_look_at(pairs: Pairs, lot: np.ndarray, budget: int) -> np.ndarray:
    """All the images if they fit the budget. Otherwise an equal share of each class, so small classes whole.

    `lot` has a distinct random number for each image. Every class gets at least one image.
    """
    turn = np.empty(len(pairs), np.int64)
    for members in pairs.members:
        turn[members[np.argsort(lot[pairs.image[members]])]] = np.arange(len(members))
    in_turn = pairs.image[np.lexsort((lot[pairs.image], turn))]
    firsts = np.sort(np.unique(in_turn, return_index=True)[1])
    return np.sort(in_turn[firsts[: max(budget, (turn == 0).sum())]])
