"""The judge's mathematics, each part against a slow and obvious version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit, logit

from capro.stages.feedback.propagate import Process
from capro.stages.judge import learning, lookalikes, mixture, sampling, spreading
from capro.stages.judge.inputs import Pairs
from capro.stages.judge.settings import SETTINGS
from capro.stages.judge.verdicts import Answers, threshold_for
from capro.stages.numerics.vectors import unit


def small_set(count=30):
    """Pairs in three classes, their looks, and their kernel written out entry by entry."""
    random = np.random.default_rng(0)
    pairs, looks = (
        Pairs(np.arange(count), random.integers(3, size=count), 3),
        unit(random.normal(size=(count, 5))),
    )
    dense = [
        [np.exp(2 * (a @ b - 1)) * (1 if x == y else 0.5) for b, y in zip(looks, pairs.label, strict=True)]
        for a, x in zip(looks, pairs.label, strict=True)
    ]
    return pairs, looks, np.array(dense)


def test_spreading_is_kernel_ridge_regression_without_the_pair_itself():
    pairs, looks, dense = small_set()
    values = np.random.default_rng(1).normal(size=(30, 2))
    values[20:] = np.nan
    slow = []
    for pair in range(30):
        others = np.setdiff1d(np.arange(20), pair)
        gram = dense[np.ix_(others, others)] + 0.3 * np.eye(len(others))
        slow.append(dense[pair, others] @ np.linalg.solve(gram, values[others]))
    found = spreading.spread(spreading.Kernel(pairs, looks, 0.5), values)
    np.testing.assert_allclose(found, slow, atol=1e-4)


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1, max_size=60), st.integers(1, 9))
def test_batches_hold_each_pair_of_a_seen_class_once(rows, size):
    label, seen = map(np.array, zip(*rows, strict=True))
    kernel = spreading.Kernel(Pairs(np.arange(len(rows)), label, 4), np.zeros((0, 0)), 0.5)
    found = list(spreading.batches(kernel, seen, size))
    assert all(0 < len(known) <= size and seen[known].all() and not seen[rest].any() for known, rest in found)
    everyone = sorted(place for batch in found for part in batch for place in part)
    assert everyone == [place for place in range(len(rows)) if label[place] in label[seen]]


def test_answers_move_the_scores_as_a_gaussian_process_does():
    pairs, looks, dense = small_set()
    score, asked = np.random.default_rng(1).uniform(0.05, 0.95, 30), np.array([3, 7, 11])
    belongs = np.array([True, False, False])
    mean = np.tanh(logit(score) / SETTINGS.answer_unit)
    dense += SETTINGS.slope_variance * np.outer(mean, mean) * np.equal.outer(pairs.label, pairs.label)
    surprise = np.where(belongs, 1, -1) - mean[asked]
    moves = (
        dense[:, asked]
        @ np.linalg.inv(dense[np.ix_(asked, asked)] + SETTINGS.answer_noise * np.eye(3))
        @ surprise
    )
    slow = expit(logit(score) + SETTINGS.answer_gain * moves)
    found = Process(
        spreading.Kernel(pairs, looks, SETTINGS.between_classes),
        score,
        Answers(asked, pairs.label[asked], belongs),
    ).scores()
    np.testing.assert_allclose(found, slow, atol=1e-4)


@given(
    st.lists(st.sampled_from([0.0, 0.25, 0.5, 0.75, 0.875, 1.0]), max_size=20),
    st.sampled_from([0.5, 0.75, 1]),
)
def test_the_threshold_keeps_the_most_that_has_the_wanted_mean(scores, precision):
    scores = np.array(scores)
    enough = [cut for cut in scores if cut > 0 and scores[scores >= cut].mean() >= precision]
    assert threshold_for(scores, precision) == min(enough, default=np.inf)


def test_the_loss_and_its_gradient_are_those_of_a_product_of_logistic_functions():
    random = np.random.default_rng(0)
    designs, right = [random.normal(size=(40, 2)), random.normal(size=(40, 3))], random.random(40) < 0.6
    counts, weights, penalty = random.random(40), random.normal(size=5), np.arange(5.0)

    def slow(w):
        total = sum(p * x**2 for p, x in zip(penalty, w, strict=True)) / 2
        for a, b, is_right, count in zip(*designs, right, counts, strict=True):
            chance = 0.03 + 0.965 * expit(a @ w[:2]) * expit(b @ w[2:])
            total -= count * np.log(chance if is_right else 1 - chance)
        return total

    value, gradient = learning.loss(weights, designs, right, counts, penalty)
    assert value == pytest.approx(slow(weights))
    np.testing.assert_allclose(gradient, approx_fprime(weights, slow), atol=1e-4)


def test_learning_finds_the_feature_that_tells_and_gives_no_weight_to_one_that_misleads():
    random = np.random.default_rng(0)
    telling = 3 * random.normal(size=5000)
    right = random.random(5000) < expit(1 + telling)
    features = {"crowd.odds": telling, "likeness.lead": -1.0 * right}
    model = learning.learn([learning.Lesson(features, np.ones(5000, bool), right, 10, np.zeros(5000, int))])
    assert model.weights["subject"] == pytest.approx(
        {"bias": 1, "crowd.odds": 1, "likeness.lead": 0}, abs=0.2
    )


def test_the_sample_takes_small_classes_whole_and_stays_when_the_set_grows():
    label, lot = np.repeat([0, 1, 2], [10, 500, 520]), np.random.default_rng(0).permutation(1030)
    seen = sampling.to_look_at(Pairs(np.arange(1000), label[:1000], 3), lot, 100)
    assert np.bincount(label[seen]).tolist() == [10, 45, 45]
    assert len(np.setdiff1d(sampling.to_look_at(Pairs(np.arange(1030), label, 3), lot, 100), seen)) < 8


def test_leave_one_out_cosine():
    vectors, weights = (
        unit(np.random.default_rng(1).normal(size=(20, 12))),
        np.random.default_rng(0).random(20),
    )
    slow = [vectors[i] @ unit(np.delete(weights, i) @ np.delete(vectors, i, 0)) for i in range(20)]
    np.testing.assert_allclose(mixture.leave_one_out_cosine(vectors, weights), slow, atol=1e-5)


def test_leave_one_out_ridge():
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(15, 4)), random.random(15), random.integers(0, 3, 15).astype(float)
    design, slow = np.column_stack([x, np.full(15, 10)]), []
    for i in range(15):
        others = design.T * np.where(np.arange(15) == i, 0, weights)
        slow.append(design[i] @ np.linalg.solve(others @ design + 2 * np.eye(5), others @ y))
    np.testing.assert_allclose(lookalikes.leave_one_out_ridge(x, y, weights, 2), slow, atol=1e-8)


def test_the_mixture_recovers_planted_groups():
    random = np.random.default_rng(0)
    scores = np.concatenate([random.normal(0.6, 0.15, 600), random.normal(0, 0.1, 1400)])
    start = (np.arange(2000) < 50) * 1.0
    groups, posterior = mixture.fit_groups(scores, random.normal(0, 0.1, 3000), start, -1)
    assert (groups.member_share, groups.member_mean, groups.member_spread) == pytest.approx(
        (0.3, 0.6, 0.15), abs=0.02
    )
    assert (np.diff(posterior[np.argsort(scores)]) >= 0).all()
