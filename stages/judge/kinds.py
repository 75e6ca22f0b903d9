"""Kinds of images that one answer can settle: a form such as drawings, or doubtful images that look alike."""

from dataclasses import dataclass

import numpy as np

from .answers import Feedback
from .settings import SETTINGS, VerdictSettings
from .verdicts import Judge, scores_given

_SIZE, _FEWEST, _MOST_OF_A_FORM = 8, 5, 200
"""In larger groups of doubtful images, too many differ from the majority."""


@dataclass(frozen=True)
class Kind:
    places: np.ndarray
    """Among the judge's pairs, the most typical first."""
    is_kept: bool
    is_form: bool


def choose(judge: Judge, feedback: Feedback, count: int, skipped: np.ndarray) -> list[Kind]:
    """The commonest form, and then the groups in most doubt.

    All of a kind have one verdict, so the word of its majority never makes it worse.
    """
    score, threshold = scores_given(judge, feedback, VerdictSettings())
    is_kept, doubt = score >= threshold, np.minimum(score, 1 - score) ** SETTINGS.doubt_power
    is_open = ~judge.is_untagged
    is_open[feedback.decided.among(judge.pairs)[0]] = is_open[skipped] = False

    def likeness(places: np.ndarray) -> np.ndarray:
        looks = judge.looks[judge.pairs.image[places]].astype(np.float32)
        return (looks @ looks.T).clip(min=0)

    def kind(places: np.ndarray, is_form: bool) -> Kind:
        is_open[places] = False
        return Kind(places[np.argsort(-likeness(places).sum(axis=1))], bool(is_kept[places[0]]), is_form)

    form = _commonest_form(judge.kinds, is_kept, is_open)
    found = [kind(form[np.argsort(-doubt[form])[:_MOST_OF_A_FORM]], True)] if len(form) >= _FEWEST else []
    pool = np.flatnonzero(is_open)
    pool = pool[np.argsort(-doubt[pool], kind="stable")[: SETTINGS.question_pool]]
    worth = likeness(pool) * doubt[pool] * (is_kept[pool, None] == is_kept[pool])
    if judge.multi_label:
        worth *= judge.pairs.label[pool, None] == judge.pairs.label[pool]
    while len(found) < count and is_open[pool].sum() >= _FEWEST:
        worth *= is_open[pool, None] & is_open[pool]
        around = np.sort(worth, axis=1)[:, -_SIZE:].sum(axis=1) * np.sqrt(doubt[pool])
        best = worth[around.argmax()]
        members = np.argsort(-best)[: min(_SIZE, (best > 0).sum())]
        if len(members) < _FEWEST:
            break
        found.append(kind(pool[members], False))
    return found[:count]


def _commonest_form(kinds: np.ndarray, is_kept: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """The places of its open pairs. It is asked only first, since the judge is mostly right about forms."""
    group = np.where(is_open & (kinds >= 0), 2 * kinds + is_kept, -1)
    if group.max(initial=-1) < 0 or (~is_open & (kinds >= 0)).sum() >= _FEWEST:
        return np.zeros(0, np.int64)
    return np.flatnonzero(group == np.bincount(group[group >= 0]).argmax())
