"""What follows the last epoch: the final classifier, its calibration and thresholds, and honest figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...pipeline import artifacts
from ..method.discriminant import Linear
from ..model import metrics
from ..model.classifier import Classifier
from ..model.report import Measurement
from . import accuracy, open_set
from .calibration import balanced_rows, best_thresholds, platt, sample_rows
from .dataset import FOLDS
from .encoders import Encoding
from .labels import SURE, Labels
from .solving import Solution, distilled, weights_of
from .trainer import Trainer

_MOST_ASKED, _MOST_IMAGES, _MOST_LOGITS = 20_000, 100_000, 50_000_000


@dataclass
class Finalizer:
    model: Classifier
    trainer: Trainer
    cleaned: Labels
    """After noise removal."""
    encoding: Encoding | None
    """Of a frozen model."""
    negatives: Tensor
    """The encoder's vectors of the user's strangers."""
    facts: dict[str, Any] = field(default_factory=dict)
    """For the model's card."""
    opinions: dict[str, Any] = field(default_factory=dict)
    """Columns with each image's out-of-fold class and its score."""

    def calibrate(self) -> None:
        """A fine-tuned model keeps the classifier that its epochs trained."""
        data, head = self.trainer.data, self.model.heads.classifier
        trained = Linear(head.weight.detach().cpu(), head.bias.detach().cpu())
        if not data.labels.multi_label:
            rows = balanced_rows(self.cleaned)
            v = self._inputs(rows)
            asked = sample_rows(rows, min(_MOST_ASKED, _MOST_LOGITS // len(data.classes)))
            self._refuse_strangers(rows, v, asked, lambda at: trained(v[np.searchsorted(rows, at)]))
            return
        rows = sample_rows(
            np.flatnonzero(data.labels.takes_part), min(_MOST_IMAGES, _MOST_LOGITS // len(data.classes))
        )
        labels = data.labels.choices(rows)[0]
        slope, shift = platt(trained(self._inputs(rows)), labels.float().where(labels >= 0, 0.5))
        self._take(final := Linear(slope[:, None] * trained.weight, slope * trained.bias + shift))
        if len(rows := np.flatnonzero(data.held_out)):
            self._set_thresholds(final(self._inputs(rows)).sigmoid().numpy(), rows)

    def solve(self, teacher: Encoding | None, audited: Sequence[tuple[str, str]]) -> Measurement:
        """A frozen model's is solved anew, and measured on images which it has not seen."""
        assert self.encoding
        data, multi_label = self.trainer.data, self.trainer.data.labels.multi_label
        weights = weights_of(self.cleaned, data)
        solution = self.encoding.solved(
            data, distilled(weights, teacher.solved(data, weights)) if teacher else weights
        )
        self._take(solution.classifier)
        confirmed = self._places(audited)
        rows = np.union1d(solution.measured, [row for row, _ in confirmed]).astype(np.int64)
        logits = solution.out_of_fold(rows)
        scores = logits.sigmoid() if multi_label else logits.softmax(1)
        if multi_label:
            known, counts = scores.amax(1), data.labels.takes_part[rows]
            self._set_thresholds(scores.numpy()[counts], rows[counts])
        else:
            everyone = np.union1d(rows, balanced_rows(self.cleaned))
            known = self._refuse_strangers(everyone, solution.inputs(everyone), rows, solution.out_of_fold)
            scores, counts = (
                self.model.with_strangers(scores, known),
                (data.labels.takes_part | data.is_dropped)[rows],
            )
            self._note_opinions(solution)

        def answers(places: np.ndarray) -> metrics.Predictions:
            return metrics.Predictions(
                data.labels.entries[rows[places]] > 0,
                lambda at: self.model.answer(scores.numpy()[places[at]], known.numpy()[places[at]]),
            )

        predictions = answers(np.flatnonzero(counts))
        figures = metrics.summary(predictions, multi_label)
        if not multi_label:
            stated, self.facts["unmeasured"] = accuracy.estimated(data, rows, scores.argmax(1).numpy())
            figures = {name: x for name, x in figures.items() if not name.startswith("top")}
            figures = stated | figures
        if len(own := np.flatnonzero(data.is_trusted[rows])):
            is_right = (
                data.labels.entries[rows[own]].toarray()[np.arange(len(own)), scores[own].argmax(1)] > 0
            )
            figures = metrics.with_interval("trusted_top1", float(is_right.mean()), len(own)) | figures
        if confirmed:
            images, classes = np.array(confirmed).T
            given = (
                answers(np.array(np.searchsorted(rows, images)))
                .predict(slice(None))
                .chosen[np.arange(len(images)), classes]
            )
            figures |= metrics.with_interval("audited_recall", float(given.mean()), len(given))
        return Measurement("cross-validation", data.rows.take(rows[counts]), predictions, figures)

    def _note_opinions(self, solution: Solution) -> None:
        # Small results that were kept between the blocks' logits would fragment the heap by gigabytes.
        count = len(solution.data.ids)
        score, label = np.empty(count, np.float32), np.empty(count, np.int64)
        for rows in solution.blocks(np.arange(count)):
            score[rows], label[rows] = solution.out_of_fold(rows).softmax(1).max(1)
        self.opinions = {"predicted": pa.array(self.model.classes).take(label), "predicted_score": score}

    @torch.no_grad()
    def _take(self, linear: Linear) -> None:
        self.model.heads.classifier.weight.copy_(linear.weight)
        self.model.heads.classifier.bias.copy_(linear.bias)

    def _set_thresholds(self, scores: np.ndarray, rows: np.ndarray) -> None:
        self.model.thresholds.copy_(best_thresholds(scores, self.trainer.data.labels.entries[rows].toarray()))

    def _refuse_strangers(
        self, rows: np.ndarray, v: Tensor, asked: np.ndarray, logits: Callable[[np.ndarray], Tensor]
    ) -> Tensor:
        """Fit `known` to these rows and the negatives, and return it out of fold for those that are asked."""
        model, sample, encoding = self.model, self._sample(rows, v, asked), self.encoding
        zero = self._standardised(torch.zeros(1, model.card.width))[0] if encoding else None
        texts = None if encoding is None or encoding.texts is None else torch.tensor(encoding.texts)
        of_negatives = model.heads.classifier(sample.v[len(rows) :].to(self.trainer.world.device))[:, 0]
        every = torch.cat([logits(asked), of_negatives.detach().cpu()])
        known, self.facts["strangers"] = open_set.fit(
            model.novelty.cpu(), sample, every, zero, texts, self.trainer.settings.unknown_share
        )
        model.novelty.to(self.trainer.world.device)
        return known[: len(asked)]

    def _sample(self, rows: np.ndarray, v: Tensor, asked: np.ndarray) -> open_set.Sample:
        data, extra = self.trainer.data, len(self.negatives)
        images, classes = self.cleaned.pairs()
        label = np.full(len(data.ids), -1)
        label[images] = np.where(self.model.is_rest.cpu().numpy()[classes], -1, classes)
        label[in_review := ~data.labels.takes_part & ~data.is_dropped] = -1
        shapes = np.isin(rows, balanced_rows(self.cleaned)) & ~(in_review | data.held_out)[rows]
        shapes |= data.is_trusted[rows]
        is_sure = np.isin(rows, data.labels.pairs(SURE)[0]) if self.trainer.settings.use_verdicts else True
        return open_set.Sample(
            v=torch.cat([v, self._standardised(self.negatives)]),
            labels=torch.from_numpy(np.append(label[rows], np.full(extra, -1))),
            came_as=np.append(np.where(label >= 0, label, data.likeliest)[rows], np.arange(extra)),
            folds=np.append(data.folds[rows], np.arange(extra) % FOLDS),
            shapes=np.append(shapes, np.ones(extra, bool)),
            is_asked=np.append(np.isin(rows, asked), np.ones(extra, bool)),
            is_sure=np.append(is_sure & (label[rows] >= 0), np.zeros(extra, bool)),
            is_dropped=np.append(data.is_dropped[rows], np.zeros(extra, bool)),
            is_trusted=np.append(data.is_trusted[rows] & (label[rows] >= 0), np.zeros(extra, bool)),
            is_negative=np.repeat([False, True], [len(rows), extra]),
        )

    def _inputs(self, rows: np.ndarray) -> Tensor:
        batches = self.trainer.encoded(self.trainer.feed, rows, "calibrating")
        return torch.cat([self._standardised(vectors) for _, vectors in batches])

    def _standardised(self, vectors: Tensor) -> Tensor:
        return self.model.heads.standardise(vectors.to(self.trainer.world.device)).cpu()

    def _places(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[int, int]]:
        """The row and the class of those ids and labels that the training has."""
        ids = pa.chunked_array([[id_ for id_, _ in pairs]], pa.string())
        rows, classes = artifacts.positions(ids, self.trainer.data.ids), self.model.classes
        return [
            (row, classes.index(x))
            for row, (_, x) in zip(rows, pairs, strict=True)
            if row >= 0 and x in classes
        ]
