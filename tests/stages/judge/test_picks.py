"""Answers about images that a person picked."""

from dataclasses import replace

import numpy as np
import pytest

from capro.stages.judge.answers import Answers, Feedback, mean_of
from capro.stages.judge.picks import Picks
from capro.stages.judge.settings import SETTINGS, VerdictSettings
from capro.stages.judge.verdicts import decide
from planted import plant


@pytest.fixture(scope="module")
def planted():
    return plant([{"right": 70, "dish": 25, "stray": 15}] * 3).blind()


@pytest.fixture(scope="module")
def judge(planted):
    return planted.judge()


def kept(judge, places=(), belongs=False, **wanted):
    places = np.array(places, np.int64)
    picks = Answers(places, judge.pairs.label[places], np.full(len(places), belongs))
    return decide(judge, Feedback(picks, picked=picks), VerdictSettings(**wanted)).kept


@pytest.mark.parametrize("count", [1, 10, 30, 60])
def test_drops_alone_cost_no_recall_and_let_nothing_in(planted, judge, count):
    before = kept(judge)
    wrong = np.random.default_rng(count).permutation(np.flatnonzero(before & ~planted.right))[:count]
    after = kept(judge, wrong)
    assert not (after & ~before).any() and not after[wrong].any()
    assert after[planted.right].mean() >= before[planted.right].mean() - 0.02


def test_drops_take_their_like_along(planted, judge):
    dishes = np.flatnonzero(kept(judge) & (planted.kind == "dish"))
    assert kept(judge, dishes[::2])[dishes[1::2]].mean() < 0.9


@pytest.mark.parametrize("belongs", [True, False])
def test_a_whole_class_moves_no_other(planted, judge, belongs):
    is_first = planted.label == 0
    assert (kept(judge, np.flatnonzero(is_first), belongs) == kept(judge))[~is_first].all()


def test_ten_dropped_drawings_teach_every_class_and_ten_mixed_drops_do_not(planted, judge):
    drawn = np.flatnonzero(planted.right)[::7]
    judge = replace(judge, kinds=np.where(np.isin(np.arange(len(planted.label)), drawn), 0, -1))
    assert not kept(judge, drawn[:10])[drawn].any()
    assert kept(judge, [*drawn[:2], *np.flatnonzero(planted.kind == "dish")[:8]])[drawn[10:]].mean() > 0.9


def test_with_several_labels_a_pick_stays_in_its_class(planted, judge):
    judge, is_first = replace(judge, multi_label=True), planted.label == 0
    dishes = np.flatnonzero(is_first & (planted.kind == "dish"))
    assert (kept(judge, dishes, precision=0.8) == kept(judge, precision=0.8))[~is_first].all()


def test_the_weights_are_those_of_a_process_that_also_observes_the_silence():
    judge = plant([{"right": 12, "dish": 8}] * 2).blind().judge()
    places, everyone = np.array([13, 15]), np.arange(40)
    observed, weights = Picks(judge.kernel, judge.score, 0.5).weights(everyone, places, np.zeros(2, bool))
    rows = np.concatenate([places, everyone])
    noise = np.diag([SETTINGS.answer_noise] * 2 + [10] * 40)
    residuals = np.concatenate([-1 - mean_of(judge.score[places]), np.zeros(40)])
    slow = judge.kernel(everyone, rows) @ np.linalg.inv(judge.kernel(rows, rows) + noise) @ residuals
    np.testing.assert_allclose(judge.kernel(everyone, observed) @ weights[:, 0], slow, atol=1e-4)
