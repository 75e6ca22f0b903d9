"""Which images sight looks at, when it cannot afford them all."""

import numpy as np

from . import sight
from .inputs import Pairs, Sightings
from .settings import JudgeSettings


def first_look(pairs: Pairs, lot: np.ndarray, budget: int) -> np.ndarray:
    """All the images if they fit the budget. Otherwise half of it, in equal shares, so small classes whole.

    `lot` has a distinct random number for each image. Every class gets at least one image.
    """
    everyone = np.unique(pairs.image)
    if len(everyone) <= budget:
        return everyone
    turn = np.empty(len(pairs), np.int64)
    for members in pairs.members:
        turn[members[np.argsort(lot[pairs.image[members]])]] = np.arange(len(members))
    chosen = np.argsort(turn, kind="stable")[: max(budget // 2, (turn == 0).sum())]
    return np.unique(pairs.image[chosen])


def second_look(
    pairs: Pairs, sightings: Sightings, looks: np.ndarray, count: int, settings: JudgeSettings
) -> np.ndarray:
    """At most `count` unseen images: those that the seen ones leave nearest to the border."""
    testimony = sight.testify(pairs, sightings, looks, np.ones(pairs.classes, bool), settings)
    odds = np.fmin(np.minimum(testimony.subject, testimony.form), testimony.unlike)
    unseen = np.flatnonzero(~sightings.seen & testimony.speaks)
    doubtful = unseen[np.argsort(np.abs(odds[unseen]), kind="stable")[: max(count, 0)]]
    return np.unique(pairs.image[doubtful])
