"""Does the image look like those whose captions name something that the class is unlike?"""

import numpy as np
from scipy.special import logit

from .. import caption
from ..outcomes import Objection
from ..settings import SETTINGS
from ..survey import Survey
from .base import Question, Testimony, Witness


def _testify(survey: Survey) -> Testimony:
    case, odds = survey.case, np.full(len(survey.pairs), np.nan)
    for at in survey.pairs.members:
        likely = at[~(survey.crowd_odds[at] < logit(SETTINGS.veto_from))]
        if case.captions.names_rival[likely].any():
            odds[likely] = caption.veto(case.captions[likely], case.views.centred(case.pairs.image[likely]))
    return Testimony({"odds": odds})


WITNESS = Witness(
    "mentions",
    "Does it differ from the images whose captions name what the class is unlike?",
    Question.UNLIKE,
    Objection.LOOK_ALIKE,
    _testify,
)
