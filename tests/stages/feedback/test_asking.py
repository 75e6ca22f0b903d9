"""Questions, and the spread of their answers."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from capro.stages.feedback import select
from capro.stages.feedback.propagate import Process
from capro.stages.judge.decide import Answers, decide
from capro.stages.judge.params import PARAMS
from capro.stages.judge.settings import VerdictSettings
from planted import MIXED, plant


def answers_at(planted, places):
    places = np.array(places, np.int64)
    return Answers(places, planted.label[places], planted.right[places])


def questions_after(planted, judge, asked, count, skipped=()):
    process = Process(judge, judge.score, answers_at(planted, asked))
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


def test_scores_and_covariance_are_those_of_laplaces_approximation():
    planted, asked = plant([{"right": 8, "dish": 4}] * 2), [1, 9, 20]
    judge, mean = planted.scored(), np.random.default_rng(0).normal(size=24)
    looks, same = np.float64(judge.embeddings), np.equal.outer(planted.label, planted.label)
    prior = PARAMS.answer_variance * np.exp(PARAMS.sharpness * (looks @ looks.T - 1))
    prior = np.where(same, prior + PARAMS.class_variance * (1 + np.outer(mean, mean) / 9), prior / 2)
    signs, inverse = np.where(planted.right[asked], 1, -1), np.linalg.inv(prior)
    mode = minimize(
        lambda f: (f - mean) @ inverse @ (f - mean) / 2 + np.logaddexp(0, -signs * f[asked]).sum(), mean
    ).x

    process = Process(judge, expit(mean), answers_at(planted, asked))
    np.testing.assert_allclose(logit(np.delete(process.scores(), asked)), np.delete(mode, asked), atol=5e-3)
    curvature = np.diag(np.isin(np.arange(24), asked) * expit(mode) * expit(-mode))
    np.testing.assert_allclose(
        process.covariance(np.arange(24)), np.linalg.inv(inverse + curvature), atol=0.02
    )


def test_chosen_answers_mend_what_the_judge_missed():
    planted = plant([MIXED] * 3)
    judge, asked = planted.scored(), []

    def errors():
        answers = answers_at(planted, asked)
        verdicts = decide(judge, Process(judge, judge.score, answers).scores(), answers, VerdictSettings())
        return (verdicts.kept != planted.right).sum()

    before = errors()
    for _ in range(4):
        asked += questions_after(planted, judge, asked, 10)
    assert len(set(asked)) == 40 and before > 120 and errors() < 0.4 * before


def test_an_answer_reaches_the_same_form_in_another_class():
    planted = plant([{"right": 60, "dish": 30}] * 3)
    judge, is_dish = planted.scored(), planted.kind == "dish"
    in_first_two = planted.label < 2
    asked = [*np.flatnonzero(is_dish & in_first_two)[::6], *np.flatnonzero(~is_dish & in_first_two)[::12]]
    score = Process(judge, judge.score, answers_at(planted, asked)).scores()
    fall = (judge.score - score)[~in_first_two]
    assert fall[is_dish[~in_first_two]].mean() > 0.05 + fall[~is_dish[~in_first_two]].mean()


def test_with_several_labels_a_photo_an_answer_stays_in_its_class():
    planted = plant([{"right": 60, "dish": 30}] * 2)
    judge, is_first = replace(planted.scored(), multi_label=True), planted.label == 0
    asked = np.flatnonzero((planted.kind == "dish") & is_first)[::6]
    has_moved = Process(judge, judge.score, answers_at(planted, asked)).scores() != judge.score
    assert (has_moved == is_first).all()


def test_a_flood_of_answers_in_one_class_does_not_silence_the_others():
    planted = plant([{"right": 60, "dish": 30}, {"right": 20, "stray": 200}])
    judge = planted.scored()
    asked = [*range(4), *range(60, 64), *range(110, 310)]
    score = Process(judge, judge.score, answers_at(planted, asked), replace(PARAMS, sample=30)).scores()
    assert score[64:90].mean() < 0.4 < 0.6 < score[4:60].mean()


def test_no_question_is_answered_or_skipped_already_and_they_run_out():
    planted = plant([{"right": 8, "stray": 4}])
    found = questions_after(planted, planted.scored(), [0, 1], 50, skipped=[2])
    assert sorted(found) == list(range(3, 12))
