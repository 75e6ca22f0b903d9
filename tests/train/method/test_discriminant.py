"""The probe, its calibration and its thresholds, against slow and obvious versions."""

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from capro.train.loop.calibration import best_thresholds, sharpness
from capro.train.loop.dataset import folds_of
from capro.train.loop.labels import Labels
from capro.train.loop.strangers import threshold_for
from capro.train.method.probe import Linear, Probe, Targets
from capro.train.model.metrics import interval
from capro.train.settings import TrainSettings, make_plan

RANDOM = np.random.default_rng(0)
LABELS = np.arange(90) % 3
V = torch.tensor(RANDOM.normal(size=(3, 16))[LABELS] + 2 * RANDOM.normal(size=(90, 16))).float()
TARGETS = Targets(torch.eye(3)[LABELS], torch.ones(90, 1))
BLANK = Linear(torch.zeros(3, 16), torch.zeros(3))


def test_the_probe_is_a_logistic_regression():
    features = np.column_stack([V / 4, np.ones(90)])
    slow = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(features, LABELS)
    found = Probe(V, BLANK, False).fit(TARGETS, 10)(V).softmax(1)
    np.testing.assert_allclose(found, slow.predict_proba(features), atol=2e-3)


def test_with_little_freedom_it_stays_at_its_start():
    start = Linear(torch.tensor(RANDOM.normal(size=(3, 16))).float(), torch.ones(3))
    torch.testing.assert_close(Probe(V, start, False).fit(TARGETS, 1e-6)(V), start(V), atol=1e-2, rtol=0)


def test_a_fold_never_sees_its_own_labels():
    folds, probe = np.arange(90) % 5, Probe(V, BLANK, False)
    spoilt = TARGETS._replace(
        values=TARGETS.values.where(torch.tensor(folds != 0)[:, None], TARGETS.values.roll(1, 1))
    )
    one, other = (probe.out_of_fold(targets, 10, folds) for targets in (TARGETS, spoilt))
    assert torch.equal(one[folds == 0], other[folds == 0]) and not torch.allclose(one, other)


def test_twins_share_a_fold_and_each_class_is_in_all():
    labels = Labels.of_pairs(np.arange(90), LABELS, np.ones(90), (90, 3), False)
    folds = folds_of(labels, np.array([[0, 7], [7, 50], [3, 4]]))
    assert folds[0] == folds[7] == folds[50] and folds[3] == folds[4]
    assert all(set(folds[label == LABELS]) == set(range(5)) for label in range(3))


def test_temperature_scaling_recovers_a_planted_factor():
    torch.manual_seed(0)
    logits = 3 * torch.randn(20_000, 4)
    labels = torch.distributions.Categorical(logits=0.5 * logits).sample()
    assert sharpness(logits, labels) == pytest.approx(0.5, abs=0.02)


def test_each_threshold_has_the_best_f1_and_a_rare_class_keeps_a_half():
    scores = RANDOM.random((200, 2))
    codes = (RANDOM.random((200, 2)) < scores**3 * [1, 0.01]).astype(int)
    found = best_thresholds(scores, codes)
    best = max(f1_score(codes[:, 0], scores[:, 0] >= level) for level in scores[:, 0])
    assert f1_score(codes[:, 0], scores[:, 0] >= float(found[0])) == best and found[1] == 0.5


def test_a_few_outlying_members_let_nothing_in_and_negatives_raise_the_threshold():
    members, none = np.append(np.random.default_rng(0).normal(0.5, 0.05, 95), [-0.8] * 5), np.zeros(0)
    assert (
        0.2
        < threshold_for(members, none, none, None)
        < threshold_for(members, none, np.full(20, 0.39), None)
        < 0.4
    )
    assert threshold_for(members, none, np.full(20, 0.9), None) == np.quantile(members, 0.1)
    assert threshold_for(members, none, none, 0.3) == np.quantile(members, 0.3)


def test_the_threshold_moves_into_a_gap_between_the_members_and_what_was_dropped():
    members, none = np.linspace(0.4, 0.6, 101), np.zeros(0)
    found = [threshold_for(members, np.full(30, dropped), none, None) for dropped in (0.5, 0.3, -1)]
    assert found == pytest.approx([0.404, 0.352, 0.5 - 4 * 1.4826 * 0.05])


def test_the_interval_is_wilsons():
    assert interval(0.9, 40) == pytest.approx(binomtest(36, 40).proportion_ci(method="wilson"), abs=1e-4)


def test_prototypes_remember_less_in_a_short_run():
    short, usual = (make_plan(TrainSettings(mode="finetune", epochs=epochs), 800, 10) for epochs in (7, 30))
    assert short.prototype_momentum == pytest.approx(0.8, abs=0.02) and usual.prototype_momentum == 1 - 1 / 80
