"""Why the verdicts of a class may be wrong as a whole, and what its owner can do about it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..numerics.vectors import blocks
from .settings import SETTINGS

if TYPE_CHECKING:
    from .fitting import Hearing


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
        "Write a plainer definition, turn sight on, or correct some of its images.",
    ),
    "disagreement": Doubt(
        "the witnesses disagree",
        "The images that one witness likes best are refused by the others. "
        "Look at its anchors, and mend the definition if they are wrong.",
    ),
    "same_as_other": Doubt(
        "same as another class",
        "It means or shows the same as another class. Merge the two, or define how they differ.",
    ),
    "unsure": Doubt(
        "many unsure images",
        "Many of its kept images are near the border. Correct some of them, or set verdict.precision.",
    ),
}


def of_witnesses(hearing: "Hearing") -> dict[str, np.ndarray]:
    """The classes that have each doubt that the hearing itself raises."""
    from . import caption

    survey, believed = hearing.survey, hearing.score >= 0.5
    case, pairs = survey.case, survey.pairs
    telling = caption.telling(case.captions) & ~np.isnan(survey.ranking)

    disagreement = np.zeros(pairs.classes, bool)
    for label, at in enumerate(pairs.members):
        heeded = telling[at].sum() >= SETTINGS.heeded_share * (~np.isnan(case.captions.caption_fit[at])).sum()
        by_caption = np.where(telling[at] & heeded, survey.ranking[at], np.nan)
        by_sight = np.where(survey.best[at] & survey.recognised[label], survey.merit[at], np.nan)
        disagreement[label] = any(_outvoted(x, believed[at]) for x in (by_caption, by_sight))
    return {
        "unjudged": ~hearing.checked,
        "disagreement": disagreement,
        "same_as_other": _twins(hearing),
    }


def of_scores(images: np.ndarray, right: np.ndarray, precision: np.ndarray) -> dict[str, np.ndarray]:
    """The same from each class's expected right images and precision, which answers change."""
    return {
        "no_images": images == 0,
        "nothing_fits": right < SETTINGS.fitting_share * images,
        "unsure": precision < SETTINGS.sure_precision,
    }


def _outvoted(liking: np.ndarray, believed: np.ndarray) -> bool:
    """Whether one witness's favourites, a tenth of the class, are mostly not believed."""
    liked = np.flatnonzero(~np.isnan(liking))
    favourites = liked[np.argsort(-liking[liked], kind="stable")][
        : max(SETTINGS.fewest_captions, len(liking) // 10)
    ]
    return (
        len(favourites) >= SETTINGS.fewest_captions and believed[favourites].mean() < SETTINGS.agreeing_share
    )


def _twins(hearing: "Hearing") -> np.ndarray:
    """Classes whose members have nearly the same mean as another class's."""
    found = {label: crowd.split.direction for label, crowd in enumerate(hearing.survey.crowds) if crowd.split}
    labels, directions = np.array(list(found), np.int64), np.array(list(found.values()))
    twins = np.zeros(len(hearing.survey.crowds), bool)
    for block in blocks(len(labels), 1024):
        alike = directions[block] @ directions.T >= SETTINGS.same_class_cosine
        twins[labels[block]] = alike.sum(axis=1) > 1
    return twins
