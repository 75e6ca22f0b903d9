"""The log odds that an image shows nothing that its class is `unlike`. No weight can overrule the user."""

import numpy as np

from ..class_stats import ClassStats
from ..division import Division
from ..inputs import Captions, Features
from ..params import Params
from .caption import ranks_higher


def by_sight(stats: ClassStats) -> Features:
    """`term` is the place of the closest among the class's terms. Past those, it stands for the medium."""
    odds, params = stats.not_excluded, stats.params
    if side := {"photographs": -1, "drawings": 1}.get(stats.chosen_medium):
        own = np.tanh(side * stats.drawn / params.close)
        odds = np.column_stack([odds, params.decisive * (own + stats.smoothed(own)) / 2])
    return {"not_excluded": odds.min(axis=1), "term": odds.argmin(axis=1)} if odds.size else {}


def by_captions(captions: Captions, vectors: np.ndarray, size: int, params: Params) -> np.ndarray:
    """It is NaN unless the captions of the first `size` images name a term, and those images differ."""
    written, is_named = ~np.isnan(captions.caption_fit), captions.names_rival == 1
    division, unknown = Division(vectors, size, params), np.full(len(vectors), np.nan)
    if size <= params.fewest or not is_named[:size].any():
        return unknown
    predicted = np.where(written, division.loo_estimate(is_named[:size].astype(np.float32)), np.nan)
    if not ranks_higher(predicted[:size], is_named[:size], params):
        return unknown
    margins = (np.nanmean(captions.margin) - captions.margin) / np.nanstd(captions.margin)
    return division.odds(np.nan_to_num(margins) + is_named, named=None)
