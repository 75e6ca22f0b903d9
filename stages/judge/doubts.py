"""Why the verdicts of a class may be wrong as a whole, and what its owner can do about it."""

from typing import NamedTuple

import numpy as np

from ..shared.vectors import blocks
from .params import PARAMS


class Doubt(NamedTuple):
    title: str
    advice: str


DOUBTS = {
    "no_images": Doubt(
        "no images", "No usable image has this label. Check its spelling, or scrape it again."
    ),
    "nothing_fits": Doubt(
        "almost nothing fits",
        "Almost no image fits the definition. Check the definition, or scrape with a more exact keyword.",
    ),
    "unjudged": Doubt(
        "nothing could judge it",
        "Neither sight nor the captions could tell what it means, so its majority is trusted. "
        "Write a plainer definition, turn sight on, or answer some questions.",
    ),
    "same_as_other": Doubt(
        "same as another class",
        "It means or shows the same as another class. Merge the two, or define how they differ.",
    ),
    "unsure": Doubt(
        "the judge is unsure",
        "The model may not know this class well, so many kept images may be wrong. Answer some questions.",
    ),
}


def of_scores(images: np.ndarray, right: np.ndarray, precision: np.ndarray) -> dict[str, np.ndarray]:
    """The classes with each doubt, from their expected right images and precision, which answers change."""
    return {
        "no_images": images == 0,
        "nothing_fits": right < (1 - PARAMS.sure) * images,
        "unsure": precision < PARAMS.sure,
    }


def have_a_twin(centres: np.ndarray) -> np.ndarray:
    """The classes whose images have nearly the same mean as another's."""
    alike = (centres[block] @ centres.T >= PARAMS.same_class for block in blocks(len(centres), 1024))
    return np.concatenate([rows.sum(axis=1) > 1 for rows in alike])
