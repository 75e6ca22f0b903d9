"""The last phase, its calibration and its thresholds, against slow and obvious versions."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from capro.data.classes.specs import ClassSpec
from capro.train.loop import accuracy
from capro.train.loop.calibration import best_thresholds
from capro.train.loop.dataset import TrainingSet, folds_of
from capro.train.loop.labels import Labels
from capro.train.loop.open_set import threshold_for
from capro.train.loop.solving import Solution
from capro.train.method.discriminant import Moments, one_of_several
from capro.train.model.metrics import interval
from capro.train.settings import TrainSettings, make_plan

RANDOM = np.random.default_rng(0)
LABELS = np.arange(90) % 3
V = torch.tensor(RANDOM.normal(size=(3, 16))[LABELS] + 2 * RANDOM.normal(size=(90, 16))).float()


def data_of(label):
    count, classes = len(label), [ClassSpec(str(n)) for n in range(label.max() + 1)]
    labels = Labels.of_pairs(np.arange(count), label, np.ones(count), (count, len(classes)), False)
    ids, folds = pa.chunked_array([list(map(str, range(count)))]), folds_of(labels, np.zeros((0, 2), int))
    return TrainingSet(
        ids,
        pa.table({"is_trusted": np.zeros(count, bool)}),
        classes,
        labels,
        None,
        None,
        True,
        labels.entries > 0,
        folds,
        labels,
    )


def test_the_logits_are_those_of_gaussians_with_one_shrunk_covariance():
    v = V.numpy().astype(float)
    means = np.stack([v[label == LABELS].mean(axis=0) for label in range(3)])
    covariance = (v - means[LABELS]).T @ (v - means[LABELS]) / 87
    precision = np.linalg.inv(covariance + np.trace(covariance) / 16 * (1 + 16 / 90) * np.eye(16))
    slow = torch.tensor([[-(x - mean) @ precision @ (x - mean) / 2 for mean in means] for x in v]).float()
    halves = (
        Moments.of(V[part], torch.eye(3)[LABELS[part]], torch.ones(45)) for part in np.split(np.arange(90), 2)
    )
    torch.testing.assert_close(
        one_of_several(Moments.plus(*halves))(V).softmax(1), slow.softmax(1), atol=1e-4, rtol=0
    )


def test_a_fold_never_sees_its_own_labels():
    data = data_of(LABELS)
    spoilt = data_of(np.where(data.folds == 0, (LABELS + 1) % 3, LABELS)).labels
    one, other = (
        Solution(V.numpy(), None, data, labels.entries).out_of_fold(np.arange(90)).argmax(1)
        for labels in (data.labels, spoilt)
    )
    assert torch.equal(one[data.folds == 0], other[data.folds == 0]) and not torch.equal(one, other)


def test_rare_classes_do_as_well_beside_200_000_rows_as_beside_2_000():
    centres = np.random.default_rng(1).normal(size=(8, 48)).astype(np.float32)

    def drawn(label, seed):
        return centres[label] + 1.2 * np.random.default_rng(seed).standard_normal(
            (len(label), 48), np.float32
        )

    def recall_of_the_rare(size):
        label, test = np.repeat(np.arange(8), [2] * 4 + [size // 4] * 4), np.arange(800) % 4
        data = data_of(label)
        solution = Solution(drawn(label, 2), None, data, data.labels.entries)
        return (
            solution.classifier(solution.standardise(torch.tensor(drawn(test, 3)))).argmax(1).numpy() == test
        ).mean()

    assert recall_of_the_rare(200_000) >= recall_of_the_rare(2000) - 0.05 >= 0.7


def test_the_stated_accuracy_counts_a_sample_for_its_class_and_names_what_it_cannot_measure():
    data = data_of(np.repeat([0, 1, 2], [900, 99, 1]))
    rows = np.r_[0:10, 900:910, 999]
    figures, unmeasured = accuracy.estimated(data, rows, np.zeros(len(rows), int))
    assert (round(figures["top1"], 9), figures["top1_by_class"], unmeasured) == (0.9, 0.5, ["2"])
    doubted, _ = accuracy.estimated(replace(data, chances=0.9 * data.chances), rows, np.zeros(len(rows), int))
    assert doubted["top1"] == pytest.approx(0.9) and doubted["top1_high"] > figures["top1_high"]


def test_twins_share_a_fold_and_each_class_is_in_all():
    labels = Labels.of_pairs(np.arange(90), LABELS, np.ones(90), (90, 3), False)
    folds = folds_of(labels, np.array([[0, 7], [7, 50], [3, 4]]))
    assert folds[0] == folds[7] == folds[50] and folds[3] == folds[4]
    assert all(set(folds[label == LABELS]) == set(range(5)) for label in range(3))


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


def test_the_noise_in_the_mean_of_two_images_does_not_count_against_their_class():
    random, label, shares = np.random.default_rng(0), np.repeat([0, 1], [2, 500]), []
    for _ in range(50):  # Both classes have one distribution, so a fair fit gives each half of it.
        v, new = torch.tensor(random.normal(size=(2, len(label), 32))).float()
        fitted = one_of_several(Moments.of(v, torch.eye(2)[label], torch.ones(len(label))))
        shares.append(float((fitted(new).argmax(1) == 0).float().mean()))
    assert np.mean(shares) == pytest.approx(0.5, abs=0.05)
