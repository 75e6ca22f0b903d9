"""Do an image's words, and its neighbours', fit the definition?

It ranks a class's images, as the paper does, and vetoes look-alikes that captions name.
"""

import numpy as np
from scipy.special import logit

from ..numerics.vectors import unit
from . import lookalikes
from .inputs import Captions
from .settings import SETTINGS


def telling(captions: Captions) -> np.ndarray:
    """Which captions say more of the definition than the keyword and other classes' captions do."""
    return captions.meaning_fit >= np.fmax(captions.meaning_elsewhere, SETTINGS.telling_fit)


def vouch(captions: Captions, member: np.ndarray) -> bool:
    """Whether enough of the members' captions show that they are what the definition means."""
    written = member & ~np.isnan(captions.caption_fit)
    needed = max(SETTINGS.fewest_captions, SETTINGS.telling_share * written.sum())
    return bool(telling(captions)[member].sum() >= needed)


def ranking(captions: Captions) -> np.ndarray:
    """The standard score of each fit in one class, or NaN throughout if the captions are too few to go by.

    A stray caption among hundreds of bare images says nothing of the others, and neither do equal captions.
    """
    written = ~np.isnan(captions.caption_fit)
    enough = SETTINGS.fewest_captions
    usual = written.sum() >= max(enough, SETTINGS.usual_coverage * len(written))
    if not (usual or telling(captions).sum() >= enough) or np.nanstd(captions.fit) < 1e-3:
        return np.full(len(written), np.nan)
    standard = (captions.fit - np.nanmean(captions.fit)) / np.nanstd(captions.fit)
    if not usual:  # The few captions may all be of wrong images, so only the telling ones vouch.
        return np.where(telling(captions), standard, np.nan)
    return np.where(captions.names_rival, np.nanmin(standard), standard)


def follows(captions: Captions, member: np.ndarray) -> bool:
    """Whether the members' own captions fit better than the others', by more than chance."""
    written = ~np.isnan(captions.caption_fit)
    return lookalikes.ranks_higher(captions.caption_fit[written], member[written], SETTINGS.lone_significance)


def veto(captions: Captions, vectors: np.ndarray) -> np.ndarray:
    """The log odds that each of one class's likely images is no look-alike, from their centred N x D vectors.

    It abstains unless captions name a rival, and the images of those captions look different.
    """
    written = ~np.isnan(captions.caption_fit)
    named = captions.names_rival & written
    abstention = np.full(len(written), np.nan)
    if len(written) < SETTINGS.fewest_images or not named.any():
        return abstention
    images = unit(vectors)
    images -= images.mean(axis=0)
    if not lookalikes.looks_different(images[written], named[written]):
        return abstention
    chance = lookalikes.belonging(images, captions.margin, named, written)
    return logit(chance.clip(1e-3, 1 - 1e-3)) - np.log(SETTINGS.veto_odds)
