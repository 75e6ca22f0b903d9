"""Measuring a model while it trains."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

from ..data.errors import CaproError
from ..data.images.locations import LOCATION_COLUMNS
from ..pipeline import artifacts, matrices
from ..pipeline.files import digest_lines, stamp
from ..pipeline.run import Run
from ..pipeline.runtime import RuntimeSettings
from . import networks
from .calibration import sample_rows
from .classifier import Classifier
from .feeds import Feed, VectorFeed
from .heldout import HeldOut
from .labels import Labels
from .metrics import Answers
from .sources import stored_encoder
from .trainer import Trainer

_OWN_SAMPLE = 5_000


@dataclass(frozen=True)
class Trial:
    """Images with labels to measure a model against."""

    feed: Feed
    rows: np.ndarray
    truth: sparse.csr_array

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
        batches = np.array_split(np.arange(len(listed)), len(listed) // 256 + 1)
        rows = np.flatnonzero(torch.cat([readable for _, _, readable in feed.batches(batches)]))
        if not truth[rows].nnz:
            raise CaproError(
                f"{data.source.path}: none of its labelled images can be read. Check their paths."
            )
        return cls(feed, rows, truth[rows])

    @classmethod
    def of_training_set(cls, trainer: Trainer, labels: Labels) -> "Trial":
        rows = sample_rows(np.flatnonzero(labels.takes_part), _OWN_SAMPLE)
        return cls(trainer.feed, rows, labels.entries[rows] > 0)

    def answers(self, model: Classifier, trainer: Trainer, scratch: Path) -> Answers:
        batches = (found.cpu().numpy() for _, found in trainer.encoded(self.feed, self.rows, "validating"))
        vectors = matrices.stacked(batches, len(self.rows), scratch)
        return Answers(self.truth, lambda rows: model.decide(vectors[rows]))


def _vectors(data: HeldOut, model: Classifier, run: Run, runtime: RuntimeSettings) -> np.ndarray:
    """Kept in the run's cache, since every frozen model of a run sees the same ones."""
    rows, width = data.listing.rows, model.card.width
    lines = (
        f"{row['id']} {row['image']} {row['image_vector']} {row['file'] and stamp(row['file'])}"
        for row in artifacts.each_row(rows.select(["id", "image", "image_vector", "file"]))
    )
    path = run.cache("validation") / f"{digest_lines(chain([str(stored_encoder(run))], lines))}.parquet"
    if not path.exists():
        shards = (vectors for vectors, _ in data.vectors(model.backbone, width, runtime))
        artifacts.write_parts(path, artifacts.VECTORS, artifacts.vector_tables(rows["id"], shards))
    return matrices.read_vectors(path, rows["id"], run.path)
