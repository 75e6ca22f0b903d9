"""Do an image's words, and its neighbours', fit the definition?"""

from ..outcomes import Objection
from ..survey import Survey
from .base import Question, Testimony, Witness


def _testify(survey: Survey) -> Testimony:
    return Testimony({"ranking": survey.ranking.clip(-2, 2)})


WITNESS = Witness(
    "caption",
    "Do its caption and its neighbours' fit the definition?",
    Question.SUBJECT,
    Objection.UNLIKE_ANCHORS,
    _testify,
)
