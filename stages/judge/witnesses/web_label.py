"""Did the image come with this label? A guess must win against the odds that a search gave it.

Those odds depend on the scrape. Where sibling classes were mixed up, most strays belong to another class.
"""

import numpy as np
from scipy.special import expit, logit

from ..outcomes import Objection
from ..survey import Survey
from .base import Question, Testimony, Witness

_IMAGINED = 10
"""The set is judged as if it had so many more guesses, one of which fits."""


def _testify(survey: Survey) -> Testimony:
    features = {"came_with_it": np.where(survey.is_guess, -4, np.nan)}
    if survey.case.multi_label:  # Of several things in a photo, some are small or in the background.
        image = survey.pairs.image
        tags = np.bincount(image, ~survey.is_guess)[image]
        return Testimony(features | {"one_of_several": np.log2(tags.clip(1, 4))})
    if (counted := survey.is_guess & survey.sighted).any():
        closest, lead = survey.earlier["rivals.closest"], survey.earlier["likeness.lead"]
        fits = (expit(closest + 4) * (1 + lead / 2))[counted]
        share = (fits.sum() + 1) / (len(fits) + _IMAGINED)
        features["other_guesses"] = np.where(counted, logit(share), np.nan)
    return Testimony(features)


WITNESS = Witness("web_label", "Did it come with another label?", Question.SUBJECT, Objection.NONE, _testify)
