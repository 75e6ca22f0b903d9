"""Measuring a model while it trains."""

from dataclasses import dataclass

import numpy as np
import torch

from ..data.errors import CaproError
from ..data.locations import LOCATION_COLUMNS
from ..pipeline import artifacts
from ..pipeline.files import digest_lines, stamp
from ..pipeline.run import Run
from ..pipeline.runtime import RuntimeSettings
from . import metrics, networks, prediction
from .calibration import sample_rows
from .classifier import Classifier, Prediction
from .feeds import Feed, VectorFeed
from .heldout import HeldOut
from .labels import Labels
from .sources import stored_encoder
from .trainer import Trainer

_OWN_SAMPLE = 5_000


@dataclass(frozen=True)
class Trial:
    """Images with labels to measure a model against."""

    feed: Feed
    rows: np.ndarray
    truth: np.ndarray

    @classmethod
    def of_held_out(
        cls, data: HeldOut, model: Classifier, trainer: Trainer, run: Run, runtime: RuntimeSettings
    ) -> "Trial":
        truth, listed = data.truth(model.card.classes), data.listing.rows
        if trainer.settings.mode == "frozen":
            feed: Feed = VectorFeed(_vectors(data, model, run, runtime))
        else:
            assert model.backbone is not None
            locations = listed.select(LOCATION_COLUMNS).combine_chunks()
            feed = networks.image_feed(locations, model.backbone, runtime, trainer.world.device)
        batches = np.array_split(np.arange(len(truth)), len(truth) // 256 + 1)
        rows = np.flatnonzero(torch.cat([readable for _, _, readable in feed.batches(batches)]))
        if not truth[rows].any():
            raise CaproError(
                f"{data.source.path}: none of its labelled images can be read. Check their paths."
            )
        return cls(feed, rows, truth[rows])

    @classmethod
    def of_training_set(cls, trainer: Trainer, labels: Labels) -> "Trial":
        rows = sample_rows(np.flatnonzero(labels.takes_part), _OWN_SAMPLE)
        return cls(trainer.feed, rows, labels.entries[rows].toarray() > 0)

    def predict(self, model: Classifier, trainer: Trainer) -> Prediction:
        return prediction.joined(
            model.decide(out.v) for _, out in trainer.outputs(self.feed, self.rows, "validating")
        )

    def measure(self, found: Prediction, multi_label: bool) -> dict[str, float]:
        return metrics.measure(self.truth, *found, multi_label)


def _vectors(data: HeldOut, model: Classifier, run: Run, runtime: RuntimeSettings) -> np.ndarray:
    """Kept in the run's cache, since every frozen model of a run sees the same ones."""
    rows = data.listing.rows
    parts = (rows[name].to_pylist() for name in ("id", "image", "image_vector", "file"))
    lines = (
        f"{name} {image} {vector} {file and stamp(file)}"
        for name, image, vector, file in zip(*parts, strict=True)
    )
    path = run.cache("validation") / f"{digest_lines([str(stored_encoder(run)), *lines])}.parquet"
    if not path.exists():
        shards = [vectors for vectors, _ in data.vectors(model.backbone, model.card.width, runtime)]
        artifacts.write_table(path, artifacts.vector_table(rows["id"], np.concatenate(shards)))
    return artifacts.read_vectors(path, rows["id"], run.path)
