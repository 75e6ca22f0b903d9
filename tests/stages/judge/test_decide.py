"""From scores to verdicts."""

import numpy as np
import pytest

from capro.stages.judge.decide import Answers, decide
from capro.stages.judge.inputs import Pairs
from capro.stages.judge.outcomes import REASON_OF, VERDICT_OF
from capro.stages.judge.settings import VerdictSettings
from planted import plain


def verdicts(scored, **wanted):
    return decide(scored, scored.score, Answers.none(), VerdictSettings(**wanted))


def words(found):
    return [f"{VERDICT_OF[outcome]} {REASON_OF[outcome]}" for outcome in found.outcome]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({}, "keep keep keep review review drop"),
        ({"keep_above": 0.9}, "keep keep review review review drop"),
        ({"drop_below": 0.4}, "keep keep keep review drop drop"),
        ({"precision": 0.94}, "keep keep review review review drop"),
        ({"precision": 0.7}, "keep keep keep keep review drop"),
        ({"precision": 1}, "review review review review review drop"),
    ],
    ids=str,
)
def test_each_threshold(wanted, expected):
    found = verdicts(plain([0.99, 0.9, 0.5, 0.49, 0.2, 0.19]), **wanted)
    assert " ".join(VERDICT_OF[found.outcome]) == expected


def test_an_image_keeps_one_label_unless_the_data_allows_several():
    both = {"pairs": Pairs(np.zeros(2, int), np.arange(2), 2), "own_label": np.array([True, False])}
    assert words(verdicts(plain([0.8, 0.9], **both))) == ["drop other_label", "relabel label_of_copy"]
    assert words(verdicts(plain([0.8, 0.9], **both, multi_label=True)))[0] == "keep like_anchors"


def test_a_dropped_image_moves_only_if_its_caption_agrees_or_sight_is_sure():
    scored = plain(
        [0.1, 0.1, 0.3, 0.01, 0.01],
        guesses=Pairs(np.arange(5), np.ones(5, int), 2),
        guess_score=np.array([0.9, 0.9, 0.9, 0.9, 0.1]),
        captions_agree=np.array([True, False, True, False, False]),
        guessed_by_sight=np.array([False, False, False, True, True]),
    )
    moved = ["relabel text_and_image", "review like_other_class", "relabel other_class"]
    assert words(verdicts(scored))[5:] == moved


def test_sight_moves_no_image_that_may_be_right_where_it_is():
    guess = {"guesses": Pairs(np.arange(2), np.ones(2, int), 2), "guess_score": np.full(2, 0.9)}
    scored = plain([0.01, 0.15], **guess, captions_agree=np.zeros(2, bool), guessed_by_sight=np.ones(2, bool))
    assert words(verdicts(scored))[2:] == ["relabel other_class", "review like_other_class"]


def test_only_a_kept_label_is_an_anchor():
    scored = plain([0.9, 0.9, 0.9, 0.3], anchor=np.array([True, True, False, True]))
    answers = Answers(np.array([1, 2]), np.zeros(2, int), np.array([False, True]))
    assert decide(scored, scored.score, answers, VerdictSettings()).anchor.tolist() == [
        True,
        False,
        True,
        False,
    ]
