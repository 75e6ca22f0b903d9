"""The paper's cleaning: do an image's words, and its neighbours', fit the definition?"""

import numpy as np
from scipy.stats import mannwhitneyu, rankdata

from ..inputs import Captions, Features
from ..params import Params


def extract(captions: Captions, params: Params) -> Features:
    """Of all the images of one class. The fits have a mean of 0 there, so they only reorder them."""
    enhanced = score(captions, params)
    if np.isnan(enhanced).all():
        return {}
    known = ~np.isnan(enhanced)
    return {
        "enhanced": enhanced,
        "rank": (rankdata(enhanced, nan_policy="omit") - 0.5) / known.sum() - 0.5,
        "own": np.where(known, _standard(captions.caption_fit), np.nan),
        "telling": np.where(known, _is_telling(captions, params), np.nan),
    }


def score(captions: Captions, params: Params) -> np.ndarray:
    """The standard score of each enhanced caption in one class, or NaN where there is too little to go by.

    A stray caption among hundreds of bare images says nothing of the others, and neither do equal captions.
    """
    written, telling = _is_written(captions), _is_telling(captions, params)
    are_usual = written.sum() >= max(params.fewest, len(written) / 2)
    if not (are_usual or telling.sum() >= params.fewest) or np.isclose(np.nanvar(captions.fit), 0, atol=1e-6):
        return np.full(len(written), np.nan)
    standard = _standard(captions.fit)
    if not are_usual:  # The few captions may all be of wrong images, so only the telling ones count.
        return np.where(telling, standard, np.nan)
    return np.where(captions.names_rival == 1, np.nanmin(standard), standard)


def vouch_for(captions: Captions, is_member: np.ndarray, params: Params) -> bool:
    """Whether enough of the members' captions show that they are what the definition means."""
    needed = max(params.fewest, params.seed_share * (is_member & _is_written(captions)).sum())
    return bool(_is_telling(captions, params)[is_member].sum() >= needed)


def ranks_higher(values: np.ndarray, group: np.ndarray, params: Params) -> bool:
    """Whether the group's values lie above the others' by more than chance. NaN is left out."""
    ours, theirs = (values[side & ~np.isnan(values)] for side in (group, ~group))
    can_tell = len(ours) and len(theirs)
    return bool(can_tell and mannwhitneyu(ours, theirs, alternative="greater").pvalue < params.significance)


def _is_written(captions: Captions) -> np.ndarray:
    return ~np.isnan(captions.caption_fit)


def _is_telling(captions: Captions, params: Params) -> np.ndarray:
    """Which say more of the definition than the keyword and other classes' captions do."""
    return captions.meaning_fit >= np.fmax(captions.meaning_elsewhere, params.telling_fit)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - np.nanmean(values)) / (np.nanstd(values) or 1)
