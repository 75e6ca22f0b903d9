"""Does a member of a class for all the rest look like the others in it, or like a class that it excludes?"""

import numpy as np

from ...shared.vectors import sample
from ..division import Division
from ..inputs import Features
from ..params import Params


def extract(members: np.ndarray, excluded: np.ndarray, params: Params) -> Features:
    """From the vectors of the members that are nearest to that class, and of a sample of the class."""
    chosen = sample(len(members), params.sample)
    order = np.append(chosen, np.setdiff1d(np.arange(len(members)), chosen))
    division = Division(np.vstack([excluded, members[order]]), len(excluded) + len(chosen), params)
    is_excluded = np.repeat([True, False], [len(excluded), len(chosen)])
    for _ in range(2):  # The members that the first fit finds no longer vouch for each other in the second.
        predicted = division.loo_estimate(is_excluded.astype(np.float32))
        is_excluded |= predicted[: len(is_excluded)] > 0.5
    fitted = predicted[: len(is_excluded)]
    high, low = (np.median(fitted[side]) if side.any() else 0 for side in (is_excluded, ~is_excluded))
    variance = np.mean(np.where(is_excluded, fitted - high, fitted - low) ** 2) + 1 / len(fitted)
    own, most = predicted[len(excluded) :][np.argsort(order)], params.decisive
    odds = (own - (high + low) / 2) * max(high - low, 0) / variance
    return {"like_excluded": own.clip(0, 1), "discriminant": odds.clip(-most, most)}
