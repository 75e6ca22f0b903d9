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
from ..model.classifier import Classifier
from ..model.heldout import HeldOut
from ..model.metrics import Predictions
from ..model.report import Origin
from ..sources import stored_encoder
from . import networks
from .calibration import sample_rows
from .feeds import Feed, VectorFeed
from .trainer import Trainer

_OWN_SAMPLE = 5_000


@dataclass(frozen=True)
class Trial:
    """Images with labels to measure a model against."""

    feed: Feed
    rows: np.ndarray
    truth: sparse.csr_array
    origin: Origin
    locations: pa.Table
    """Of all the feed's rows."""

    @classmethod
    def of_held_out(
        cls, data: HeldOut, model: Classifier, trainer: Trainer, run: Run, runtime: RuntimeSettings
    ) -> "Trial":
        truth, listed = data.truth(model.card.classes), data.listing.rows
        locations = listed.select(LOCATION_COLUMNS).combine_chunks()
        if trainer.settings.mode == "frozen":
            feed: Feed = VectorFeed(_vectors(data, model, run, runtime))
        else:
            assert model.backbone is not None
            feed = networks.image_feed(locations, model.backbone, runtime, trainer.world.device)
        batches = np.array_split(np.arange(len(listed)), len(listed) // 256 + 1)
        rows = np.flatnonzero(torch.cat([readable for _, _, readable in feed.batches(batches)]))
        if not truth[rows].nnz:
            raise CaproError(
                f"{data.source.path}: none of its labelled images can be read. Check their paths."
            )
        return cls(feed, rows, truth[rows], "human", locations)

    @classmethod
    def of_training_set(cls, trainer: Trainer) -> "Trial":
        """Its held-out rows, or failing those a sample of the others."""
        data = trainer.data
        if data.held_out.any():
            rows = np.flatnonzero(data.held_out)
            return cls(trainer.feed, rows, data.labels.entries[rows] > 0, "held out", data.locations)
        rows = sample_rows(np.flatnonzero(data.labels.takes_part), _OWN_SAMPLE)
        return cls(trainer.feed, rows, data.labels.entries[rows] > 0, "trained on", data.locations)

    def predictions(self, model: Classifier, trainer: Trainer, scratch: Path) -> Predictions:
        batches = (found.cpu().numpy() for _, found in trainer.encoded(self.feed, self.rows, "validating"))
        vectors = matrices.stacked(batches, len(self.rows), scratch)
        return Predictions(self.truth, lambda rows: model.decide(vectors[rows]))


def _vectors(data: HeldOut, model: Classifier, run: Run, runtime: RuntimeSettings) -> np.ndarray:
    """Kept in the run's cache, since every frozen model of a run sees the same ones."""
    rows, width = data.listing.rows, model.card.width
    lines = (
        f"{row['id']} {row['image']} {row['image_vector']} {row['file'] and stamp(row['file'])}"
        for row in artifacts.each_row(rows.select(["id", "image", "image_vector", "file"]))
    )
    path = (
        run.cache("validation")
        / f"{digest_lines(chain(['checked', str(stored_encoder(run))], lines))}.parquet"
    )
    if not (path.exists() and is_whole(path)):
        shards = (vectors for vectors, _ in data.vectors(model.backbone, width, runtime))
        artifacts.write_parts(
            path, artifacts.VECTORS, artifacts.vector_tables(rows["id"], shards), checksums=True
        )
    return matrices.read_vectors(path, rows["id"], run.path)
