"""The witness `caption`: do an image's words, and its neighbours', fit the definition?

It ranks a class's images, as the paper does, and vetoes look-alikes that captions name.
"""

import numpy as np
from scipy.special import logit

from ..numerics.vectors import unit
from . import lookalikes
from .inputs import Captions
from .settings import JudgeSettings


def telling(captions: Captions, settings: JudgeSettings) -> np.ndarray:
    """Which captions say more of the definition than the keyword and other classes' captions do."""
    return captions.meaning_fit >= np.fmax(captions.meaning_elsewhere, settings.telling_fit)


def vouch(captions: Captions, member: np.ndarray, settings: JudgeSettings) -> bool:
    """Whether enough of the members' captions show that they are what the definition means."""
    written = member & ~np.isnan(captions.caption_fit)
    needed = max(settings.fewest_captions, settings.telling_share * written.sum())
    return bool(telling(captions, settings)[member].sum() >= needed)


def ranking(captions: Captions, settings: JudgeSettings) -> np.ndarray:
    """The standard score of each fit in one class, or NaN throughout if the captions are too few to go by.

    A stray caption among hundreds of bare images says nothing of the others, and neither do equal captions.
    """
    written = ~np.isnan(captions.caption_fit)
    enough = settings.fewest_captions
    usual = written.sum() >= max(enough, settings.usual_coverage * len(written))
    if not (usual or telling(captions, settings).sum() >= enough) or np.nanstd(captions.fit) < 1e-3:
        return np.full(len(written), np.nan)
    standard = (captions.fit - np.nanmean(captions.fit)) / np.nanstd(captions.fit)
    if not usual:  # The few captions may all be of wrong images, so only the telling ones vouch.
        return np.where(telling(captions, settings), standard, np.nan)
    return np.where(captions.names_rival, np.nanmin(standard), standard)


def follows(captions: Captions, member: np.ndarray, settings: JudgeSettings) -> bool:
    """Whether the members' own captions fit better than the others', by more than chance."""
    written = ~np.isnan(captions.caption_fit)
    return lookalikes.ranks_higher(captions.caption_fit[written], member[written], settings.lone_significance)


def veto(captions: Captions, vectors: np.ndarray, settings: JudgeSettings) -> np.ndarray:
    """The log odds that each of one class's likely images is no look-alike, from their centred N x D vectors.

    It abstains unless captions name a rival, and the images of those captions look different.
    """
    written = ~np.isnan(captions.caption_fit)
    named = captions.names_rival & written
    abstention = np.full(len(written), np.nan)
    if len(written) < settings.fewest_images or not named.any():
        return abstention
    images = unit(vectors)
    images -= images.mean(axis=0)
    if not lookalikes.looks_different(images[written], named[written], settings):
        return abstention
    chance = lookalikes.belonging(images, captions.margin, named, written, settings)
    return logit(chance.clip(1e-3, 1 - 1e-3)) - np.log(settings.veto_odds)
