"""What follows the last epoch: the final classifier, its calibration and thresholds, and honest figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...pipeline import artifacts
from ..method.probe import Linear, probabilities
from ..model import metrics
from ..model.classifier import Classifier
from ..model.report import Measurement
from . import probing, strangers
from .calibration import balanced_rows, best_thresholds, platt, sample_rows, sharpness
from .dataset import FOLDS
from .encoders import Encoding
from .labels import SURE, Labels
from .trainer import Trainer

_MOST_ASKED, _MOST_IMAGES, _MOST_LOGITS = 20_000, 100_000, 50_000_000


@dataclass
class Finishing:
    model: Classifier
    trainer: Trainer
    cleaned: Labels
    """After noise removal."""
    encoding: Encoding | None
    """Of a frozen model."""
    negatives: Tensor
    """The encoder's vectors of the user's strangers."""
    stranger_figures: dict[str, float] = field(default_factory=dict)

    def keep_classifier(self) -> None:
        """Calibrate the one that the epochs have trained."""
        data = self.trainer.data
        if not data.labels.multi_label:
            self._refuse_strangers(balanced_rows(self.cleaned))
            return
        head, most = self.model.heads.classifier, min(_MOST_IMAGES, _MOST_LOGITS // len(data.classes))
        trained = Linear(head.weight.detach().cpu(), head.bias.detach().cpu())
        rows = sample_rows(np.flatnonzero(data.labels.takes_part), most)
        final = self._take(trained, *self._scales(trained(self._inputs(rows)), rows))
        if len(rows := np.flatnonzero(data.held_out)):
            self._set_thresholds(final(self._inputs(rows)).sigmoid().numpy(), rows)

    def solve_classifier(self, teacher: Encoding | None, audited: Sequence[tuple[str, str]]) -> Measurement:
        """Replace it by the probe, and measure that on images which it has not seen."""
        assert self.encoding
        data, targets = self.trainer.data, probing.targets_of(self.cleaned)
        if teacher:
            targets = probing.taught(targets, teacher.probed(data), data)
        tried = probing.best_probe(self.encoding.vectors, self.encoding.texts, data, targets)
        rows, multi_label = np.flatnonzero(data.labels.takes_part), data.labels.multi_label
        slope, shift = self._scales(tried.logits[rows], rows)
        self._take(tried.solved(), slope, shift)
        scores = probabilities(slope * tried.logits + shift, multi_label).numpy()
        if multi_label:
            known = scores.max(axis=1)
            self._set_thresholds(scores[rows], rows)
        else:
            known = self._refuse_strangers(np.arange(len(data.ids)))
            on_device = (torch.from_numpy(x).to(self.trainer.world.device) for x in (scores, known))
            scores = self.model.with_strangers(*on_device).cpu().numpy()
            rows = np.flatnonzero(data.labels.takes_part | data.is_dropped)
        predictions = metrics.Predictions(
            data.labels.entries[rows] > 0, lambda at: self.model.answer(scores[rows[at]], known[rows[at]])
        )
        figures = metrics.summary(predictions, multi_label)
        if not multi_label:
            figures |= metrics.with_interval("top1", *probing.expected_accuracy(tried.logits, data))
            figures.pop("top5")
        figures |= self._on_audited(predictions, rows, audited)
        return Measurement("cross-validation", data.rows.take(rows), predictions, figures)

    def _scales(self, logits: Tensor, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """The slope and the shift that calibrate each class's logit. A masked label counts half."""
        given = self.trainer.data.labels
        labels = given.choices(rows)[0]
        if given.multi_label:
            return platt(logits, labels.float().where(labels >= 0, 0.5))
        return torch.full([logits.shape[1]], sharpness(logits, labels[:, 0])), torch.zeros(logits.shape[1])

    @torch.no_grad()
    def _take(self, linear: Linear, slope: Tensor, shift: Tensor) -> Linear:
        scaled, head = (
            Linear(slope[:, None] * linear.weight, slope * linear.bias + shift),
            self.model.heads.classifier,
        )
        head.weight.copy_(scaled.weight)
        head.bias.copy_(scaled.bias)
        return scaled

    def _set_thresholds(self, scores: np.ndarray, rows: np.ndarray) -> None:
        self.model.thresholds.copy_(best_thresholds(scores, self.trainer.data.labels.entries[rows].toarray()))

    def _refuse_strangers(self, rows: np.ndarray) -> np.ndarray:
        """Fit `known` to these rows and the negatives, and return it for the rows, out of fold."""
        model, sample = self.model, self._sample(rows)
        zero = self._standardised(torch.zeros(1, model.card.width))[0] if self.encoding else None
        texts = (
            None
            if self.encoding is None or self.encoding.texts is None
            else torch.tensor(self.encoding.texts)
        )
        known = strangers.fit_novelty(
            model.novelty.cpu(), sample, zero, texts, self.trainer.settings.unknown_share
        )
        model.novelty.to(self.trainer.world.device)
        passes, is_member = known >= float(model.novelty.threshold), sample.labels.numpy() >= 0
        for name, errors in {
            "members_refused": ~passes[is_member & sample.is_asked],
            "dropped_labelled": passes[sample.is_dropped & sample.is_asked],
            "negatives_labelled": passes[sample.is_negative],
        }.items():
            if len(errors):
                self.stranger_figures |= {name: float(errors.mean()), f"{name}_of": len(errors)}
        return known[: len(rows)]

    def _sample(self, rows: np.ndarray) -> strangers.Sample:
        data, extra = self.trainer.data, len(self.negatives)
        images, classes = self.cleaned.pairs()
        label = np.full(len(data.ids), -1)
        label[images] = np.where(self.model.is_rest.cpu().numpy()[classes], -1, classes)
        in_review = ~data.labels.takes_part & ~data.is_dropped
        shapes = np.isin(rows, balanced_rows(self.cleaned)) & ~(in_review | data.held_out)[rows]
        is_sure = np.isin(rows, data.labels.pairs(SURE)[0]) if self.trainer.settings.use_verdicts else True
        return strangers.Sample(
            v=torch.cat([self._inputs(rows), self._standardised(self.negatives)]),
            labels=torch.from_numpy(np.append(label[rows], np.full(extra, -1))),
            folds=np.append(data.folds[rows], np.arange(extra) % FOLDS),
            shapes=np.append(shapes, np.ones(extra, bool)),
            is_asked=np.append(np.isin(rows, sample_rows(rows, _MOST_ASKED)), np.ones(extra, bool)),
            is_sure=np.append(is_sure & (label[rows] >= 0), np.zeros(extra, bool)),
            is_dropped=np.append(data.is_dropped[rows], np.zeros(extra, bool)),
            is_negative=np.repeat([False, True], [len(rows), extra]),
        )

    def _inputs(self, rows: np.ndarray) -> Tensor:
        batches = self.trainer.encoded(self.trainer.feed, rows, "calibrating")
        return torch.cat([self._standardised(vectors) for _, vectors in batches])

    def _standardised(self, vectors: Tensor) -> Tensor:
        return self.model.heads.standardise(vectors.to(self.trainer.world.device)).cpu()

    def _on_audited(
        self, predictions: metrics.Predictions, rows: np.ndarray, audited: Sequence[tuple[str, str]]
    ) -> dict[str, float]:
        """Of the labels that a person confirmed in a fair sample, the share that the model gives."""
        ids = pa.chunked_array([[id_ for id_, _ in audited]], pa.string())
        places, number_of = (
            artifacts.positions(ids, self.trainer.data.ids.take(rows)),
            self.model.classes.index,
        )
        given = [
            predictions.predict(slice(place, place + 1)).chosen[0, number_of(label)]
            for place, (_, label) in zip(places, audited, strict=True)
            if place >= 0 and label in self.model.classes
        ]
        return metrics.with_interval("audited_recall", float(np.mean(given)), len(given)) if given else {}
