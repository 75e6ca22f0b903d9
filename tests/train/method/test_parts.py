"""Each loss and update, against a small case worked out by hand."""

from math import exp, log, sqrt

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import tensor

from capro.train.loop.calibration import balanced_rows, platt
from capro.train.loop.labels import ANCHOR, MASKED, PRESENT, Labels
from capro.train.method import losses, noise, prototypes, references
from capro.train.method.dictionary import Dictionary
from capro.train.model.network import Choices
from capro.train.settings import TrainSettings, make_plan

approx = pytest.approx


def test_classification_leaves_out_masked_rows():
    logits = tensor([[[1.0, 3.0]], [[2.0, 2.0]], [[9.0, 1.0]]]).log()
    loss = losses.classification(logits, tensor([[1], [0], [-1]]), torch.ones(1, 2))
    assert loss == approx(-(log(3 / 4) + log(1 / 2)) / 2)
    assert losses.classification(logits, torch.full((3, 1), -1), torch.ones(1, 2)) == 0


def test_multi_label_classification_is_weighted_binary_cross_entropy():
    head = Choices(1, 2, multi_label=True)
    head.bias.data = tensor([log(3), log(1 / 4)])  # sigmoids of 3/4 and 1/5
    loss = losses.classification(head(torch.zeros(1, 1)), tensor([[1, 0]]), tensor([[1, 2.0], [1, 5.0]]))
    assert loss.item() == approx(-(2 * log(3 / 4) + log(4 / 5)) / 2)


def test_reconstruction_is_a_mean_and_does_not_move_v():
    v = tensor([[1.0, 2.0], [9.0, 9.0]], requires_grad=True)
    loss = losses.reconstruction(torch.zeros(2, 2), v, tensor([True, False]))
    assert loss == approx(2.5) and not loss.requires_grad


def test_instance_contrast():
    loss = losses.instance_contrast(tensor([[1.0, 0]]), tensor([[0.6, 0.8]]), tensor([[0, -2.0]]), 0.5)
    assert loss == approx(-log(exp(1.2) / (exp(1.2) + 1 + exp(-2))))


def test_prototype_contrast():
    found = prototypes.Prototypes((1, 2), momentum=0.9, width=2)
    found.start(tensor([[[3.0, 0], [0, 2.0]]]))
    loss = losses.classification(found.logits(tensor([[[0.6, 0.8]]]), 0.1), tensor([[0]]), torch.ones(1, 2))
    assert loss == approx(-log(exp(6) / (exp(6) + exp(8))))


def test_bootstrapping_is_kl_from_q_to_a_fixed_reference():
    reference = tensor([[[0.5, 0.5]]], requires_grad=True)
    loss = losses.bootstrapping(tensor([[[1.0, 4.0]]]).log(), reference, tensor([[True]]))
    assert loss == approx(0.2 * log(0.2 / 0.5) + 0.8 * log(0.8 / 0.5)) and not loss.requires_grad


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("collective", (exp(2) * 0.9 + 0.3) / (exp(2) + 1)),
        ("bootstrap", 0.6),
        ("smoothing", 0.05),
        ("scc", 0.6 * 0.6),
        ("ncr", (0.6 * 0.2 + 0.8 * 0.9) / 1.4),
    ],
)
def test_reference_providers(name, first):
    dictionary = Dictionary(4, (1, 2), width=2)
    dictionary.push(torch.eye(2), tensor([[[0.9, 0.1]], [[0.3, 0.7]]]))
    p, z = tensor([[[0.6, 0.4]], [[0.2, 0.8]], [[0.9, 0.1]]]), tensor([[1, 0], [0.6, 0.8], [0.8, 0.6]])
    found = references.PROVIDERS[name](references.Clues(p, z, tensor([[1], [0], [0]]), dictionary, z / 0.5))
    assert found[0, 0].tolist() == approx([first, 1 - first], abs=1e-6)


def test_a_batch_update_of_a_prototype_is_its_images_one_by_one():
    z = torch.nn.functional.normalize(tensor([[[1.0, 1]], [[0, 1.0]], [[-1.0, 0]]]), dim=2)
    found = prototypes.Prototypes((1, 2), momentum=0.99, width=2)
    found.start(torch.eye(2)[None])
    found.update(*prototypes.totals(z, tensor([[0], [0], [-1]]), 2))
    slow = tensor([1.0, 0])
    for vector in z[:2, 0]:
        slow = torch.nn.functional.normalize(0.99 * slow + 0.01 * vector, dim=0)
    assert found.vectors.flatten().tolist() == approx([*slow.tolist(), 0, 1], abs=1e-4)


def test_the_dictionary_keeps_the_last_keys_whatever_the_batch():
    dictionary, held = Dictionary(5, (1, 1), width=1), []
    for keys in torch.arange(13.0).split([3, 3, 7]):
        dictionary.push(keys[:, None], keys[:, None, None])
        held.append(sorted(dictionary.contents()[0].flatten().tolist()))
    assert held == [[0, 1, 2], [1, 2, 3, 4, 5], [8, 9, 10, 11, 12]]


@pytest.mark.parametrize(
    ("opinion", "label", "anchor", "cleaned"),
    [
        ([0.1, 0.8, 0.1], 0, True, 0),
        ([0.1, 0.8, 0.1], 0, False, 1),
        ([0.4, 0.5, 0.1], 0, False, 0),
        ([0.2, 0.5, 0.3], 0, False, -1),
        ([0.1, 0.8, 0.1], -1, False, -1),
    ],
)
def test_noise_removal(opinion, label, anchor, cleaned):
    assert noise.remove_noise(tensor([[opinion]]), tensor([[label]]), tensor([[anchor]]), 0.6, 3) == cleaned


def test_multi_label_choices_masks_and_weights():
    codes = np.array([ANCHOR, MASKED, PRESENT, PRESENT])
    labels = Labels.of_pairs(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 1]), codes, (4, 2), multi_label=True)
    choices, anchor = labels.choices(np.arange(4))
    assert choices.tolist() == [[1, -1], [0, 1], [0, 1], [-1, -1]]
    assert anchor.nonzero().tolist() == [[0, 0]]
    assert labels.weights()[:, 1].tolist() == approx([sqrt(2), sqrt(1 / 2)])
    assert torch.equal(Labels.of_choices(choices.numpy(), 2, True).choices(np.arange(4))[0], choices)


@pytest.mark.parametrize(
    ("epochs", "lengths"), [(1, [1, 0, 0]), (2, [1, 1, 0]), (6, [1, 4, 1]), (30, [2, 25, 3])]
)
def test_the_phases_share_the_epochs(epochs, lengths):
    phases = [
        epoch.phase for epoch in make_plan(TrainSettings(mode="finetune", epochs=epochs), 1000, 10).epochs
    ]
    assert [phases.count(name) for name in ("vanilla", "capro", "refit")] == lengths


@pytest.mark.parametrize(("images", "epochs"), [(3000, 30), (200_000, 5), (5_000_000, 3)])
def test_an_open_schedule_follows_the_set_and_always_removes_noise(images, epochs):
    plan = make_plan(TrainSettings(), images, 100)
    assert len(plan.epochs) == epochs and plan.queue_size <= 1024
    assert any(epoch.removes_noise for epoch in plan.epochs)
    assert len(make_plan(TrainSettings(epochs=7), images, 100).epochs) == 7


def test_the_quick_softmax_of_two_options_is_the_plain_one():
    logits = 20 * torch.randn(4, 3, 2, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(losses.log_softmax(logits), logits.log_softmax(2))
    torch.testing.assert_close(losses.softmax(logits), logits.softmax(2))


def test_the_plan_follows_the_papers_order_and_scale():
    settings = TrainSettings(
        mode="finetune", epochs=6, vanilla_epochs=0, refit_epochs=0, prototypes_from=1, noise_removal_from=3
    )
    plan = make_plan(settings.model_copy(update={"prototype_update_every": 2}), 2_400_000, 1000)
    assert [e.place for e in plan.epochs if not e.trains_encoder] == [0]
    assert [e.place for e in plan.epochs if e.updates_prototypes] == [1, 3, 5]
    assert [e.place for e in plan.epochs if e.removes_noise] == [3, 4, 5]
    assert (plan.batch_size, plan.queue_size, plan.encoder_momentum, plan.prototype_momentum) == (
        256,
        8192,
        0.999,
        0.999,
    )
    anew = make_plan(settings.model_copy(update={"prototype_update_every": 0}), 100, 2).epochs
    assert all(e.starts_prototypes and not e.updates_prototypes for e in anew[1:])


def test_platt_scaling_recovers_a_planted_scale_and_leaves_a_rare_class_alone():
    logits = torch.linspace(-6, 6, 5000)[:, None].repeat(1, 2)
    slope, shift = platt(logits, (0.5 * logits - 1).sigmoid() * tensor([1, 0]))
    assert [*slope.tolist(), *shift.tolist()] == approx([0.5, 1, -1, 0], abs=0.01)


def test_platt_scaling_on_bins_agrees_with_a_logistic_regression_on_every_row():
    generator = torch.Generator().manual_seed(0)
    logits = 4 * torch.randn(4000, 3, generator=generator)
    targets = torch.bernoulli((logits * tensor([0.3, 1, 1.5]) - 2).sigmoid(), generator=generator)
    slope, shift = platt(logits, targets)
    for column in range(3):
        plain = LogisticRegression(C=1e6).fit(logits[:, [column]], targets[:, column])
        assert [slope[column], shift[column]] == approx(
            [plain.coef_.item(), plain.intercept_.item()], rel=0.03
        )


@pytest.mark.parametrize(
    ("sizes", "drawn"),
    [
        ([50, 300, 100, 150], [50, 300, 100, 150]),
        ([100_000, 199_900, 60, 40, 100], [259, 320, 60, 40, 100]),
        ([0, *[30] * 10_000], [0, *[20] * 10_000]),
    ],
    ids=["whole", "one large class", "many classes"],
)
def test_calibration_draws_from_every_class_and_no_class_fills_the_sample(sizes, drawn):
    label = np.repeat(np.arange(len(sizes)), sizes) - 1  # The first size is of images of no class.
    kept = np.flatnonzero(label >= 0)
    labels = Labels.of_pairs(kept, label[kept], np.ones(len(kept)), (len(label), len(sizes) - 1), False)
    assert np.bincount(label[balanced_rows(labels)] + 1).tolist() == drawn


def test_a_multi_label_batch_shrinks_with_many_classes():
    sizes = [make_plan(TrainSettings(), 10**6, c, multi_label=True).batch_size for c in (81, 5000, 10**5)]
    assert sizes == [1024, 104, 16]
    assert make_plan(TrainSettings(), 10**6, 5000).batch_size == 1024
