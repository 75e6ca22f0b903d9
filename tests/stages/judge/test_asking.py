"""Questions, the spread of answers, and the audit's interval."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from capro.stages.judge import audit, questions
from capro.stages.judge.answers import Answers, Process
from capro.stages.judge.settings import SETTINGS, VerdictSettings
from capro.stages.judge.verdicts import decide
from planted import MIXED, plant


def answers_at(planted, places):
    places = np.array(places, np.int64)
    return Answers(places, planted.label[places], planted.right[places])


def test_each_question_lowers_the_weighted_variance_most():
    random = np.random.default_rng(0)
    factor, doubt, noise = random.normal(size=(12, 12)), random.random(12), 0.15
    covariance = factor @ factor.T

    def variance(asked):
        gram = covariance[np.ix_(asked, asked)] + noise * np.eye(len(asked))
        return doubt @ np.diag(covariance - covariance[:, asked] @ np.linalg.inv(gram) @ covariance[asked])

    slow = []
    for _ in range(5):
        others = [place for place in range(12) if place not in slow]
        slow.append(max(others, key=lambda j: doubt[j] * (variance(slow) - variance([*slow, j]))))
    assert questions.most_telling(covariance, doubt, noise, 5).tolist() == slow


def test_the_covariance_is_that_of_the_conditioned_process():
    planted = plant([{"right": 8, "dish": 4}] * 2)
    judge, asked, everyone = planted.judge(), [1, 9, 20], np.arange(24)
    process = Process(judge.pairs, judge.score, judge.looks, answers_at(planted, asked))
    prior = process.kernel(everyone, everyone).astype(np.float64)
    observed = np.eye(24)[asked]
    slow = np.linalg.inv(np.linalg.inv(prior) + observed.T @ observed / SETTINGS.answer_noise)
    np.testing.assert_allclose(process.covariance(everyone), slow, atol=1e-4)


def test_chosen_answers_mend_what_no_witness_saw():
    planted = plant([MIXED] * 3).blind()
    judge, asked = planted.judge(), []

    def errors():
        verdicts = decide(judge, answers_at(planted, asked), VerdictSettings())
        return (verdicts.kept != planted.right).sum()

    before = errors()
    for _ in range(4):
        asked += questions.choose(judge, answers_at(planted, asked), 10).tolist()
    assert len(set(asked)) == 40 and before > 120 and errors() < before / 3


def test_an_answer_reaches_the_same_form_in_another_class():
    planted = plant([{"right": 60, "dish": 30}] * 3).blind()
    judge, is_dish = planted.judge(), planted.kind == "dish"
    in_first_two = planted.label < 2
    asked = [*np.flatnonzero(is_dish & in_first_two)[::6], *np.flatnonzero(~is_dish & in_first_two)[::12]]
    score = Process(judge.pairs, judge.score, judge.looks, answers_at(planted, asked)).scores()
    fall = (judge.score - score)[~in_first_two]
    assert fall[is_dish[~in_first_two]].mean() > 0.05 + fall[~is_dish[~in_first_two]].mean()


def test_a_flood_of_answers_in_one_class_does_not_silence_the_others(monkeypatch):
    planted = plant([{"right": 60, "dish": 30}, {"right": 20, "stray": 200}]).blind()
    judge = planted.judge()
    monkeypatch.setattr("capro.stages.judge.answers.SETTINGS", replace(SETTINGS, most_answers=30))
    asked = [*range(4), *range(60, 64), *range(110, 310)]
    score = Process(judge.pairs, judge.score, judge.looks, answers_at(planted, asked)).scores()
    assert score[64:90].mean() < 0.4 < 0.7 < score[4:60].mean() and not score[110:].any()


def test_no_question_is_answered_or_skipped_already_and_they_run_out():
    planted = plant([{"right": 8, "stray": 4}])
    found = questions.choose(planted.judge(), answers_at(planted, [0, 1]), 50, np.array([2]))
    assert sorted(found) == list(range(3, 12))


@pytest.mark.parametrize(("hits", "size"), [(85, 100), (0, 10), (10, 10), (1, 1)])
def test_the_interval_is_the_exact_binomial_one(hits, size):
    exact = stats.binomtest(hits, size).proportion_ci(0.95, "exact")
    assert audit.estimate([True] * hits + [False] * (size - hits)) == pytest.approx((hits / size, *exact))


def test_skipping_widens_the_interval_and_stopping_early_does_not():
    answered = [True] * 18 + [False] * 2
    assert audit.estimate([*answered, None, None]) == audit.estimate(answered)
    skipped = audit.estimate([None] * 5 + answered)
    assert skipped.precision == 0.9
    assert skipped.precision_low == audit.estimate([False] * 5 + answered).precision_low
    assert skipped.precision_high == audit.estimate([True] * 5 + answered).precision_high


def test_audits_of_a_sorted_set_hold_its_precision():
    right = np.arange(2000) < 1700
    found = [audit.estimate(right[audit.draw(2000, 100, seed)].tolist()) for seed in range(200)]
    assert np.mean([low <= 0.85 <= high for _, low, high in found]) >= 0.95
    assert np.mean([high - low for _, low, high in found]) <= 0.16
