"""Questions, and the spread of their answers."""

from dataclasses import replace

import numpy as np

from capro.stages.feedback import select
from capro.stages.feedback.propagate import Process
from capro.stages.judge.settings import SETTINGS, VerdictSettings
from capro.stages.judge.verdicts import Answers, decide
from planted import MIXED, plant


def answers_at(planted, places):
    places = np.array(places, np.int64)
    return Answers(places, planted.label[places], planted.right[places])


def questions_after(planted, judge, asked, count, skipped=()):
    process = Process(judge.kernel, judge.score, answers_at(planted, asked))
    return select.questions(
        process, ~np.isin(np.arange(len(judge.pairs)), [*asked, *skipped]), count
    ).tolist()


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
    assert select.most_telling(covariance, doubt, noise, 5).tolist() == slow


def test_the_covariance_is_that_of_the_conditioned_process():
    planted = plant([{"right": 8, "dish": 4}] * 2)
    judge, asked, everyone = planted.judge(), [1, 9, 20], np.arange(24)
    process = Process(judge.kernel, judge.score, answers_at(planted, asked))
    prior = process.kernel(everyone, everyone).astype(np.float64)
    observed = np.eye(24)[asked]
    slow = np.linalg.inv(np.linalg.inv(prior) + observed.T @ observed / SETTINGS.answer_noise)
    np.testing.assert_allclose(process.covariance(everyone), slow, atol=1e-4)


def test_chosen_answers_mend_what_no_witness_saw():
    planted = plant([MIXED] * 3).blind()
    judge, asked = planted.judge(), []

    def errors():
        answers = answers_at(planted, asked)
        verdicts = decide(
            judge, Process(judge.kernel, judge.score, answers).scores(), answers, VerdictSettings()
        )
        return (verdicts.kept != planted.right).sum()

    before = errors()
    for _ in range(4):
        asked += questions_after(planted, judge, asked, 10)
    assert len(set(asked)) == 40 and before > 120 and errors() < before / 3


def test_an_answer_reaches_the_same_form_in_another_class():
    planted = plant([{"right": 60, "dish": 30}] * 3).blind()
    judge, is_dish = planted.judge(), planted.kind == "dish"
    in_first_two = planted.label < 2
    asked = [*np.flatnonzero(is_dish & in_first_two)[::6], *np.flatnonzero(~is_dish & in_first_two)[::12]]
    score = Process(judge.kernel, judge.score, answers_at(planted, asked)).scores()
    fall = (judge.score - score)[~in_first_two]
    assert fall[is_dish[~in_first_two]].mean() > 0.05 + fall[~is_dish[~in_first_two]].mean()


def test_a_flood_of_answers_in_one_class_does_not_silence_the_others(monkeypatch):
    planted = plant([{"right": 60, "dish": 30}, {"right": 20, "stray": 200}]).blind()
    judge = planted.judge()
    monkeypatch.setattr("capro.stages.feedback.propagate.SETTINGS", replace(SETTINGS, most_answers=30))
    asked = [*range(4), *range(60, 64), *range(110, 310)]
    score = Process(judge.kernel, judge.score, answers_at(planted, asked)).scores()
    assert score[64:90].mean() < 0.4 < 0.7 < score[4:60].mean()


def test_no_question_is_answered_or_skipped_already_and_they_run_out():
    planted = plant([{"right": 8, "stray": 4}])
    found = questions_after(planted, planted.judge(), [0, 1], 50, skipped=[2])
    assert sorted(found) == list(range(3, 12))
