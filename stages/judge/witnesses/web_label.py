"""Did the image come with this label? A guess must win against the odds that a search gave it."""

import numpy as np

from ..outcomes import Objection
from ..survey import Survey
from .base import Question, Testimony, Witness


def _testify(survey: Survey) -> Testimony:
    return Testimony({"came_with_it": np.where(survey.is_guess, -4, np.nan)})


WITNESS = Witness("web_label", "Did it come with another label?", Question.SUBJECT, Objection.NONE, _testify)
