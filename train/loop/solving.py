"""The last phase of every frozen model: a discriminant beside the class texts, and its cross-validation."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from ..method import discriminant
from ..method.discriminant import NEVER, Linear, Moments
from ..model.network import Standardise
from .calibration import platt, sample_rows
from .dataset import FOLDS, TrainingSet, place_in_class
from .labels import MASKED, Labels

_BLOCK, _MOST_MEASURED, _MOST_LOGITS = 4096, 20_000, 50_000_000
_USUAL_TRUST = 0.5
"""In the zero-shot logits, as a share of their own confidence, where the images do not say otherwise."""


class Solution:
    """All its classifiers take standardised vectors. `weights` is N x C, and has the weight of each label."""

    def __init__(
        self, vectors: np.ndarray, texts: np.ndarray | None, data: TrainingSet, weights: sparse.csr_array
    ) -> None:
        self.vectors, self.data, self.weights = vectors, data, weights.astype(np.float32)
        self.standardise, self.multi_label = Standardise.of(vectors), data.labels.multi_label
        self.has_images = torch.from_numpy(self.weights.sum(axis=0) > 0)
        known = torch.zeros(len(data.classes), vectors.shape[1]) if texts is None else torch.tensor(texts)
        self.zero_shot = Linear(known / self.standardise.scale, known @ self.standardise.mean)
        by_fold = [self._moments(np.flatnonzero(data.folds == fold)) for fold in range(FOLDS)]
        whole = reduce(Moments.plus, by_fold)
        solve = discriminant.each_against_the_rest if self.multi_label else discriminant.one_of_several
        self._whole, self._by_fold = solve(whole), [solve(whole.plus(fold, -1)) for fold in by_fold]
        self._mix = self._mix_for_several() if self.multi_label else self._mix_for_one()

    @property
    def classifier(self) -> Linear:
        return self._mixed(self._whole)

    def inputs(self, rows: np.ndarray) -> Tensor:
        return self.standardise(torch.tensor(self.vectors[rows]))

    def out_of_fold(self, rows: np.ndarray) -> Tensor:
        """The logits of these rows, each from a fit that has not seen the image's fold."""
        return self._by_folds(self._mixed_by_fold, rows)

    def blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        size = min(_BLOCK, max(2**23 // len(self.data.classes), 64))
        return (rows[start : start + size] for start in range(0, len(rows), size))

    @cached_property
    def measured(self) -> np.ndarray:
        """The rows that figures are taken from. Of a large set, that is a sample of each class."""
        most, chances = min(_MOST_MEASURED, _MOST_LOGITS // len(self.data.classes)), self.data.chances
        rows = np.arange(chances.shape[0])
        if len(rows) <= most:
            return rows
        return rows[
            (place_in_class(self.data.likeliest) < max(most // len(self.data.classes), 2))
            | self.data.is_trusted
        ]

    @cached_property
    def figure(self) -> float:
        """The out-of-fold top-1, or with several labels the mAP, against the labels that it learned."""
        from sklearn.metrics import average_precision_score

        rows = self._learned(self.measured)
        logits, true = self.out_of_fold(rows).numpy(), self.weights[rows].toarray() > 0
        if not self.multi_label:
            return float(true[np.arange(len(rows)), logits.argmax(1)].mean())
        return float(
            np.mean([average_precision_score(true[:, c], logits[:, c]) for c in true.any(0).nonzero()[0]])
        )

    def _moments(self, rows: np.ndarray) -> Moments:
        def of(block: np.ndarray) -> Moments:
            labels = self.weights[block].tocoo()
            places = torch.from_numpy(np.stack([labels.row, labels.col]).astype(np.int64))
            held = torch.sparse_coo_tensor(places, labels.data, labels.shape, check_invariants=False)
            weights = labels.sum(axis=1)
            if self.multi_label:
                weights = np.maximum(labels.max(axis=1).toarray().ravel(), self.data.labels.takes_part[block])
            return Moments.of(self.inputs(block), held, torch.tensor(weights, dtype=torch.float32))

        return reduce(Moments.plus, map(of, np.array_split(rows, len(rows) // _BLOCK + 1)))

    def _learned(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.weights[rows].sum(axis=1) > 0]

    def _by_folds(self, classifiers: list[Linear], rows: np.ndarray) -> Tensor:
        v, logits = self.inputs(rows), torch.empty(len(rows), len(self.data.classes))
        for fold, classifier in enumerate(classifiers):
            own = torch.from_numpy(self.data.folds[rows] == fold)
            logits[own] = classifier(v[own])
        return logits

    @cached_property
    def _mixed_by_fold(self) -> list[Linear]:
        return list(map(self._mixed, self._by_fold))

    def _mixed(self, learned: Linear) -> Linear:
        of_images, of_texts, shift = self._mix
        weight = of_images[:, None] * learned.weight + of_texts[:, None] * self.zero_shot.weight
        bias = of_images * learned.bias + of_texts * self.zero_shot.bias + shift
        return Linear(weight, bias.where(self.has_images & (learned.bias > NEVER), NEVER))

    def _mix_for_one(self) -> tuple[Tensor, Tensor, Tensor]:
        """The two factors by which the out-of-fold logits fit best, with every class weighing the same."""
        from scipy.optimize import minimize

        rows, classes = (
            sample_rows(self._learned(self.measured), _MOST_LOGITS // 20 // len(self.has_images)),
            len(self.has_images),
        )
        labels = torch.from_numpy(self.weights[rows].argmax(axis=1).astype(np.int64))
        learned, by_texts = self._by_folds(self._by_fold, rows), self.zero_shot(self.inputs(rows))
        is_possible = learned > NEVER / 2
        can_tell = is_possible[torch.arange(len(rows)), labels]  # A class of one image has none in its fold.
        spread = float(learned[is_possible].std().clamp_min(1e-3)) if is_possible.sum() > 1 else 1.0
        counts = torch.bincount(labels[can_tell], minlength=classes)
        weights = counts.sum() / (counts > 0).sum().clamp_min(1) / counts.clamp_min(1)

        def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
            images, texts = both = torch.tensor(factors, dtype=torch.float32, requires_grad=True)
            logits = (images * learned / spread + texts * by_texts).where(is_possible, NEVER)
            total = F.cross_entropy(logits[can_tell], labels[can_tell], weights, reduction="sum")
            (total := total + 3 * (texts - _USUAL_TRUST) ** 2 + (images - 1) ** 2 / 16).backward()
            assert both.grad is not None
            return total.item(), both.grad.double().numpy()

        with torch.enable_grad():
            images, texts = minimize(loss, [1, _USUAL_TRUST], jac=True, bounds=[(0.1, None), (0, None)]).x
        return torch.full([classes], images / spread), torch.full([classes], texts), torch.zeros(classes)

    def _mix_for_several(self) -> tuple[Tensor, Tensor, Tensor]:
        """The texts have half the say of the images. Platt scaling then makes probabilities of their sum."""
        rows = self.measured[self.data.labels.takes_part[self.measured]]
        learned, by_texts = self._by_folds(self._by_fold, rows), self.zero_shot(self.inputs(rows))
        of_texts = (_USUAL_TRUST / by_texts.std(0)).nan_to_num(0, 0)
        is_masked = self.data.labels.entries[rows].toarray() == MASKED
        targets = np.where(is_masked, 0.5, self.weights[rows].toarray().clip(max=1))
        centre = of_texts * by_texts.mean(0)
        slope, shift = platt(learned + of_texts * by_texts - centre, torch.from_numpy(targets).float())
        return slope, slope * of_texts, shift - slope * centre


def weights_of(labels: Labels, data: TrainingSet) -> sparse.csr_array:
    """A label from review counts by its score. A class's trusted ones weigh as much as all its others."""
    given, is_trusted = (labels.entries > 0).astype(np.float32), data.is_trusted
    trusted, others = given[is_trusted].sum(axis=0), given[~is_trusted].sum(axis=0)
    more = given.multiply(is_trusted[:, None]).multiply((others / trusted.clip(1) - 1).clip(0))
    return sparse.csr_array(
        given.multiply(np.where(data.labels.takes_part, 1, data.best_chance)[:, None]) + more
    )


def distilled(weights: sparse.csr_array, teacher: Solution) -> sparse.csr_array:
    """The teacher has half the say in the labels of an image that has some, unless a person decided them."""
    labels, count = teacher.data.labels, weights.shape[0]
    share = np.where(labels.is_decided, 0, (weights.sum(axis=1) > 0) / 2)[:, None]

    def opinion(rows: np.ndarray) -> sparse.csr_array:
        logits = teacher.classifier(teacher.inputs(rows))
        return sparse.csr_array(
            (logits > 0 if labels.multi_label else logits == logits.amax(1, True)).numpy()
        )

    opinions = sparse.vstack(list(map(opinion, teacher.blocks(np.arange(count)))))
    return sparse.csr_array(weights.multiply(1 - share) + opinions.multiply(share))
