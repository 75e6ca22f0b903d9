"""Measuring a model while it trains."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from ...data.errors import CaproError
from ...data.images.locations import LOCATION_COLUMNS
from ...pipeline import artifacts, matrices
from ...pipeline.files import digest_lines, stamp
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.store import is_whole
from ..model import metrics
from ..model.classifier import Classifier
from ..model.heldout import HeldOut
from ..model.metrics import Predictions
from ..model.report import Measurement
from ..model.seen import Seen
from ..sources import StoredEncoder
from . import networks
from .feeds import Feed, VectorFeed
from .trainer import Trainer


@dataclass(frozen=True)
class EvalSet:
    """Images with labels to measure a model against."""

    feed: Feed
    rows: np.ndarray
    truth: sparse.csr_array
    basis: str
    images: pa.Table
    """The id and the location of all the feed's rows."""

    @classmethod
    def of_validation(
        cls,
        data: HeldOut,
        model: Classifier,
        trainer: Trainer,
        run: Run,
        runtime: RuntimeSettings,
        seen: Seen,
        encoder: StoredEncoder | None,
    ) -> "EvalSet":
        truth, listed = data.truth(model.card.classes), data.listing.rows
        images = listed.select(["id", *LOCATION_COLUMNS]).combine_chunks()
        if trainer.settings.mode == "frozen":
            feed: Feed = VectorFeed(_vectors(data, model, run, runtime, encoder))
        else:
            assert model.backbone is not None
            feed = networks.image_feed(images, model.backbone, runtime, trainer.world.device)
        batches = np.array_split(np.arange(len(listed)), len(listed) // 256 + 1)
        readable = torch.cat([readable for _, _, readable in feed.batches(batches)]).numpy()
        if not truth[readable].nnz:
            raise CaproError(
                f"{data.source.path}: none of its labelled images can be read. Check their paths."
            )
        rows = np.flatnonzero(readable & ~data.seen_in_training(seen, truth))
        return cls(feed, rows, truth[rows], "human", images)

    @classmethod
    def of_held_out_rows(cls, trainer: Trainer) -> "EvalSet | None":
        data, rows = trainer.data, np.flatnonzero(trainer.data.held_out)
        return (
            cls(trainer.feed, rows, data.labels.entries[rows] > 0, "held out", data.rows)
            if len(rows)
            else None
        )

    def measurement(self, model: Classifier, trainer: Trainer, scratch: Path) -> Measurement:
        predictions = self.predictions(model, trainer, scratch)
        figures = metrics.summary(predictions, model.card.multi_label)
        return Measurement(self.basis, self.images.take(self.rows), predictions, figures)

    def predictions(self, model: Classifier, trainer: Trainer, scratch: Path) -> Predictions:
        batches = (found.cpu().numpy() for _, found in trainer.encoded(self.feed, self.rows, "validating"))
        vectors = matrices.stacked(batches, len(self.rows), scratch)
        return Predictions(self.truth, lambda rows: model.decide(vectors[rows]))


def _vectors(
    data: HeldOut, model: Classifier, run: Run, runtime: RuntimeSettings, encoder: StoredEncoder | None
) -> np.ndarray:
    """Kept in the run's cache, since every frozen model with that encoder sees the same ones."""
    rows, width = data.listing.rows, model.card.width
    lines = (
        f"{row['id']} {row['image']} {row['image_vector']} {row['file'] and stamp(row['file'])}"
        for row in artifacts.each_row(rows.select(["id", "image", "image_vector", "file"]))
    )
    path = run.cache("validation") / f"{digest_lines(chain([str(encoder)], lines))}.parquet"
    if not (path.exists() and is_whole(path)):
        shards = (vectors for vectors, _ in data.vectors(model.backbone, width, runtime))
        artifacts.write_parts(
            path, artifacts.VECTORS, artifacts.vector_tables(rows["id"], shards), checksums=True
        )
    return matrices.read_vectors(path, rows["id"], run.path)
