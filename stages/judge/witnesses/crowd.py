"""Does the image lie among its class's members, or among the images of other classes? It needs no words."""

import numpy as np

from ..outcomes import Objection
from ..settings import SETTINGS
from ..survey import Survey
from .base import Question, Testimony, Witness

_MOST_ODDS = 7
"""Two Gaussians are too sure of their tails."""


def _testify(survey: Survey) -> Testimony:
    """Beside sight it only objects, and only as far as the class stands apart from the others."""
    odds = survey.crowd_odds.clip(-_MOST_ODDS, _MOST_ODDS)
    doubt = (odds - _MOST_ODDS) * (survey.separation / (2 * SETTINGS.clear_split)).clip(0, 1)
    return Testimony(
        {"odds": np.where(survey.sighted, np.nan, odds), "doubt": np.where(survey.sighted, doubt, np.nan)}
    )


WITNESS = Witness(
    "crowd",
    "Does it look more like this class's images than those of other classes do?",
    Question.SUBJECT,
    Objection.UNLIKE_ANCHORS,
    _testify,
)
