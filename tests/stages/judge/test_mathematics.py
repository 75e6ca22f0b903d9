"""The judge's mathematics, each part against a slow and obvious version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from learning import Rows, logistic
from scipy.special import expit

from capro.stages.judge.class_stats import ClassStats
from capro.stages.judge.decide import threshold_for
from capro.stages.judge.division import Division
from capro.stages.judge.features import inliers, rivals, visual
from capro.stages.judge.inputs import Pairs
from capro.stages.judge.params import PARAMS
from capro.stages.shared.vectors import leave_one_out_cosine, unit
from planted import plant


@given(
    st.lists(st.sampled_from([0.0, 0.25, 0.5, 0.75, 0.875, 1.0]), max_size=20),
    st.sampled_from([0.5, 0.75, 1]),
)
def test_the_threshold_keeps_the_most_that_has_the_wanted_mean(scores, precision):
    scores = np.array(scores)
    enough = [cut for cut in scores if cut > 0 and scores[scores >= cut].mean() >= precision]
    assert threshold_for(scores, precision) == min(enough, default=np.inf)


def test_learning_finds_the_feature_that_tells_and_gives_no_weight_to_one_that_misleads():
    random = np.random.default_rng(0)
    telling = 5 + random.normal(size=20_000)
    right = random.random(len(telling)) < expit(telling - 4)
    model = logistic(
        [Rows({"a.telling": telling, "a.misleading": -1.0 * right}, right, telling < np.inf, 300)]
    )
    assert list(model.weights) == ["a.telling"] and 0.7 < model.weights["a.telling"] < 1
    assert expit(model.odds({"a.telling": telling}, len(telling))).mean() == pytest.approx(
        right.mean(), abs=0.005
    )


def test_leave_one_out_cosine():
    vectors, weights = (
        unit(np.random.default_rng(1).normal(size=(25, 12))),
        np.random.default_rng(0).random(20),
    )
    slow = [vectors[i] @ unit((weights * (np.arange(20) != i)) @ vectors[:20]) for i in range(25)]
    np.testing.assert_allclose(leave_one_out_cosine(vectors, weights), slow, atol=1e-5)


def test_leave_one_out_ridge():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(20, 4)), random.random(15)
    design = np.column_stack([unit(x - x[:15].mean(axis=0)), np.ones(20)])
    penalty, slow = np.diag([PARAMS.ridge] * 4 + [0]), []
    for i in range(20):
        others = design[:15].T * (np.arange(15) != i)
        slow.append(design[i] @ np.linalg.solve(others @ design[:15] + penalty, others @ y))
    np.testing.assert_allclose(Division(x, 15, PARAMS).loo_estimate(y), slow, atol=1e-6)


@pytest.mark.parametrize(
    ("others", "named", "count"), [(-6, -1, 40), (-6, -1, 2), (0, 5, 40), (-5, 0, 0), (0, 6, 80)]
)
def test_a_class_divides_between_its_two_groups_wherever_they_lie(others, named, count):
    random, is_named = np.random.default_rng(0), np.arange(80) < count
    vectors = random.normal(size=(80, 16)) + 3 * is_named[:, None] * random.normal(size=16)
    margins = np.where(is_named, named, others) + 0.6 * random.normal(size=80)
    assert ((Division(vectors, 80, PARAMS).odds(margins, PARAMS.named) < 0) == is_named).all()


def test_the_mixture_recovers_planted_groups():
    random = np.random.default_rng(0)
    cosines = np.append(random.normal(0.6, 0.05, 300), random.normal(0.1, 0.08, 700))
    found = inliers.expectation_maximisation(
        np.zeros(1), cosines, random.normal(0.1, 0.08, 2000), 1.0 * (cosines > 0.65)
    )
    assert [*found.inlier, *found.outlier, found.share] == pytest.approx(
        [0.6, 0.05, 0.1, 0.08, 0.3], abs=0.01
    )


def test_neighbours_are_the_nearest_others_of_the_sample():
    sight = plant([{"right": 40, "stray": 30}]).sighted().sight
    stats, values = ClassStats(sight, 0, np.arange(70), np.zeros(60), PARAMS), np.arange(70.0)
    better = np.flatnonzero(stats.seed_score >= np.median(stats.seed_score))
    tops = []
    for image in (0, 45, 65):
        cosines = {
            other: sight.vectors[image] @ sight.vectors[other] for other in range(60) if other != image
        }
        nearest = sorted(cosines, key=cosines.get, reverse=True)
        assert stats.smoothed(values)[image] == pytest.approx(np.mean([image, *nearest[: PARAMS.neighbors]]))
        tops.append(np.mean([cosines[other] for other in nearest if other in better][:3]))
    gaps = visual.extract(stats)["nearest_gap"][[0, 45, 65]]
    np.testing.assert_allclose(np.diff(gaps), 100 * np.diff(tops), atol=1e-3)


def test_the_rival_is_the_best_of_the_other_classes():
    random = np.random.default_rng(0)
    vectors, texts, centres = (unit(random.normal(size=(count, 8))) for count in (30, 5, 5))
    own = Pairs(np.arange(30), np.full(30, 2), 5)
    found = rivals.Rivals(vectors, 4 * texts, centres, own, {})
    by_text = found.extract(own.image, 2, np.stack([4 * vectors @ texts[2], vectors @ centres[2]]), PARAMS)[
        "by_text"
    ]
    margins = 4 * vectors @ texts[2] - np.delete(4 * vectors @ texts.T, 2, axis=1).max(axis=1)
    np.testing.assert_allclose(by_text, margins.clip(-3, 3) - 3, atol=1e-5)
    assert (
        found.likeliest_other == np.where(np.arange(5) == 2, -9, vectors @ (texts + centres).T).argmax(1)
    ).all()
