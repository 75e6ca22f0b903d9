"""Metrics gathered in batches, against cases worked out by hand and against scikit-learn."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from sklearn.metrics import average_precision_score

from capro.train.model import metrics
from capro.train.model.classifier import Prediction


def measure(truth, scores, multi_label, known=None, batch=1000):
    scores = np.array(scores, np.float32)
    known = scores.max(axis=1) if known is None else np.array(known)
    whole = Prediction(scores, known, metrics.top(scores, 1) & (known > 0.5)[:, None])
    asked = []

    def predict(rows):
        asked.append(len(scores[rows]))
        return Prediction(*(array[rows] for array in whole))

    with mock.patch.object(metrics, "_BATCH_CELLS", 1024 * batch):
        found = metrics.measure(
            metrics.Predictions(sparse.csr_array(np.array(truth, bool)), predict), multi_label
        )
    assert max(asked) <= batch
    return found


def test_open_set_metrics():
    truth, scores = [[1, 0], [0, 1], [0, 1], [0, 0]], [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8], [0.7, 0.3]]
    found = measure(truth, scores, False, known=[0.9, 0.8, 0.2, 0.3], batch=3)
    # Precisions 1/2, 0, 1/2 and recalls 1, 0, 1.
    assert found == approx(
        {"top1": 2 / 3, "top1_by_class": 3 / 4, "top5": 1, "open_auroc": 2 / 3, "open_c_f1": 4 / 9}
    )


def test_multi_label_metrics():
    found = measure([[1, 0, 0, 1], [0, 1, 0, 0]], [[0.9, 0.8, 0.7, 0.1], [0.2, 0.6, 0.5, 0.05]], True)
    # Both top threes are the first three classes, which hold one true label each.
    assert (found["c_f1"], found["o_f1"], found["o_f1_by_image"]) == approx((1 / 3, 4 / 9, 6 / 13))
    assert (found["map"], found["map_micro"]) == approx(((1 + 1 / 2 + 1) / 3, (1 + 2 / 4 + 3 / 7) / 3))


@given(
    st.integers(1, 30), st.integers(1, 8), st.integers(1, 9), st.sampled_from([2, 10**6]), st.integers(0, 99)
)
def test_any_batches_give_the_metrics_of_the_whole_matrix(count, classes, batch, levels, seed):
    random = np.random.default_rng(seed)
    truth = random.random((count, classes)) < 0.2
    truth[0, 0] = True
    scores = np.float32(random.integers(levels + 1, size=truth.shape) / levels)  # Few levels make ties.
    found = measure(truth, scores, True, batch=batch)
    by_class = [average_precision_score(t, s) for t, s in zip(truth.T, scores.T, strict=True) if t.any()]
    assert found["map"] == approx(np.mean(by_class))
    assert found["map_micro"] == approx(average_precision_score(truth.ravel(), scores.ravel()))
    assert found == approx(measure(truth, scores, True))
    in_order = np.take_along_axis(truth, np.argsort(-scores, axis=1, kind="stable"), 1)[truth.any(axis=1)]
    found = measure(truth, scores, False, batch=batch)
    assert [found["top1"], found["top5"]] == approx([in_order[:, :k].any(axis=1).mean() for k in (1, 5)])
