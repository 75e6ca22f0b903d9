"""An audit's sample and its interval, against plain counting."""

import numpy as np
import pytest
from scipy import stats

from capro.stages.feedback import intervals
from capro.stages.feedback.audit import Since
from capro.stages.feedback.findings import right_now
from capro.stages.feedback.intervals import Share

COUNT = 1000


def population(random, telling):
    scores = random.beta(2, 0.6, COUNT)
    return scores, random.random(COUNT) < (scores if telling else random.permutation(scores))


def measured(right, bands, order, size, look=0):
    return intervals.estimate(right[order[:size]].tolist(), bands[order[:size]].tolist(), COUNT, look)


@pytest.mark.parametrize(("hits", "size"), [(15, 19), (0, 10), (10, 10), (1, 1)])
def test_a_small_samples_interval_holds_every_total_that_the_exact_test_allows(hits, size):
    totals = np.arange(301)
    tails = np.minimum(
        stats.hypergeom.sf(hits - 1, 300, totals, size), stats.hypergeom.cdf(hits, 300, totals, size)
    )
    allowed = totals[tails > 0.02] / 300
    found = intervals.estimate([True] * hits + [False] * (size - hits), [0] * size, 300, look=0)
    assert found == pytest.approx((hits / size, allowed.min(), allowed.max()))


def test_a_skip_counts_against_both_ends_wherever_it_falls():
    answered = [True] * 10 + [False] * 2

    def interval(words):
        return intervals.estimate(words, [0] * len(words), COUNT, look=0)

    assert interval([None] * 5 + answered) == interval(answered + [None] * 5)
    assert interval([None] * 5 + answered).low == interval([False] * 5 + answered).low
    assert interval([None] * 5 + answered).high == interval([True] * 5 + answered).high


def test_every_label_is_as_likely_to_be_drawn():
    random = np.random.default_rng(0)
    drawn = np.concatenate([intervals.draw(np.arange(40.0), random)[0][:8] for _ in range(2000)])
    assert stats.chisquare(np.bincount(drawn)).pvalue > 0.01


def test_intervals_hold_whatever_the_scores_and_are_narrower_where_those_tell():
    random, widths = np.random.default_rng(0), {}
    for telling in (True, False):
        scores, right = population(random, telling)
        draws = (intervals.draw(scores, random) for _ in range(150))
        found = np.array([measured(right, bands, order, 100) for order, bands in draws])
        assert np.mean((found[:, 1] <= right.mean()) & (right.mean() <= found[:, 2])) >= 0.95
        widths[telling] = np.mean(found[:, 2] - found[:, 1])
    assert widths[True] < 0.9 * widths[False]


def test_stopping_as_soon_as_the_interval_flatters_seldom_succeeds():
    random = np.random.default_rng(1)
    scores, right = population(random, telling=False)
    stops = [*((size, None) for size in range(10, 60, 10)), (60, 0), (120, 1), (240, 2)]
    flattered = [
        any(measured(right, bands, order, *stop).low > right.mean() for stop in stops)
        for order, bands in (intervals.draw(scores, random) for _ in range(80))
    ]
    assert np.mean(flattered) <= 0.05


def test_recall_takes_the_worst_and_the_best_of_both_counts():
    assert intervals.recall(Share(90, 80, 95), Share(10, 5, 20)) == pytest.approx((0.9, 0.8, 0.95))


@pytest.mark.parametrize(
    ("of", "count", "size"), [("kept", 1000, 100), ("kept", 120, 100), ("dropped", 200, 80)]
)
def test_the_interval_holds_for_the_set_that_the_audits_own_answers_leave(of, count, size):
    random, covered, errors = np.random.default_rng(0), [], []
    for _ in range(200):
        scores = random.beta(2, 1, count)
        right = random.random(count) < scores
        order, bands = intervals.draw(scores, random)
        sample = order[:size]
        share = intervals.estimate(right[sample].tolist(), bands[sample].tolist(), count, look=0)
        staying = np.delete(right, sample[right[sample] != (of == "kept")])
        found = right_now(share, of, Since(count, len(staying), left=count - len(staying)))
        covered.append(found.low - 1e-9 <= staying.sum() <= found.high + 1e-9)
        errors.append((found.value - staying.sum()) / len(staying))
    assert np.mean(covered) >= 0.95 and abs(np.mean(errors)) < 0.01
