"""The encoder under a frozen model: one of those that the cleaning used, or another."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from scipy import sparse

from ...data.batching import batched
from ...data.errors import CaproError
from ...data.images.locations import Location, locations_of
from ...pipeline import artifacts, matrices, tables
from ...pipeline.display.activity import progress
from ...pipeline.encoders.backbones import Backbone, load_backbone
from ...pipeline.encoders.hub import ModelRef, find_model
from ...pipeline.encoders.images import ImageEncoder
from ...pipeline.files import digest_lines
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.shards import once_per_process
from ...pipeline.store import is_whole
from ...pipeline.threads import side_by_side
from ..settings import TrainSettings
from ..sources import StoredEncoder, is_by_sight, stored_encoder
from .dataset import TrainingSet
from .solving import Solution

_SAME_VECTOR = 0.98


@dataclass(frozen=True)
class Encoding:
    encoder: StoredEncoder | None
    """None where the data brought its vectors."""
    vectors: np.ndarray
    texts: np.ndarray | None = None
    """C x D: its product with an image's vector is the zero-shot logit."""

    @property
    def name(self) -> str:
        return self.encoder.model.name if self.encoder else "the data's own vectors"

    def solved(self, data: TrainingSet, weights: sparse.csr_array) -> Solution:
        return Solution(self.vectors, self.texts, data, weights)


class Encoders:
    def __init__(self, run: Run, data: TrainingSet, runtime: RuntimeSettings) -> None:
        self.run, self.data, self.runtime = run, data, runtime
        self.figures: dict[str, float] = {}
        """Of those that were compared."""

    def chosen(self, settings: TrainSettings) -> Encoding:
        by_name: dict[str, Callable[[], Encoding]] = {
            "auto": self.best,
            "images": self._images,
            "sight": self._sight,
        }
        if settings.encoder in by_name:
            return by_name[settings.encoder]()
        encoder = StoredEncoder(find_model(settings.encoder), None, view="whole")
        return Encoding(encoder, self._encoded(encoder))

    def best(self) -> Encoding:
        """By default there is one. Of two, sight wins within a standard error, since it knows the texts."""
        sight = None if is_by_sight(self.run) else self._stored_sight()
        if sight is None:
            return self._images()
        images = self._images()
        of_images, of_sight = (
            x.solved(self.data, self.data.labels.entries > 0).figure for x in (images, sight)
        )
        self.figures = {images.name: of_images, sight.name: of_sight}
        error = math.sqrt(abs(of_sight * (1 - of_sight)) / self.data.labels.takes_part.sum())
        return sight if of_sight + error >= of_images else images

    def backbone(self, encoder: StoredEncoder) -> Backbone:
        (name, revision), size, view = encoder
        found = find_model(name)
        if found.is_folder and found.revision != revision:
            raise CaproError(
                f"{name} has changed since it encoded the images. Run: capro clean --run {self.run.path}"
            )
        return once_per_process(load_backbone, ModelRef(found.name, revision), size, True, view)

    def _images(self) -> Encoding:
        stored = stored_encoder(self.run)
        if not (stored and is_by_sight(self.run)):
            return Encoding(stored, self._read(tables.IMAGE_VECTORS))
        tower = stored._replace(view="square")
        return self._stored_sight() or Encoding(tower, self._encoded(tower))

    def _sight(self) -> Encoding:
        if (sight := self._stored_sight()) is None:
            raise CaproError("train.encoder=sight needs a run whose images a SigLIP model has all seen.")
        return sight

    def _stored_sight(self) -> Encoding | None:
        """If its vectors can serve a model."""
        run, record = self.run, self.run.record("sight")
        table, encoder = tables.IMAGE_VECTORS, stored_encoder(run)
        texts = (
            {}
            if run.fault(tables.CLASS_TEXTS)
            else {x["name"]: x for x in run.read(tables.CLASS_TEXTS).to_pylist()}
        )
        if not is_by_sight(run):
            if not (record and texts) or run.fault(table := tables.SIGHT_VECTORS):
                return None
            model = ModelRef(record.settings["sight.model"], record.inputs["the model"])
            encoder = StoredEncoder(model, next(iter(texts.values()))["side"], view="library")
        names = [spec.name for spec in self.data.classes]
        zero_shot = (
            np.array([texts[x]["vector"] for x in names], np.float32) if set(names) <= set(texts) else None
        )
        found = Encoding(encoder, self._read(table), zero_shot)
        return found if found.vectors.any(axis=1).all() and self._gives_its_vectors(found) else None

    def _gives_its_vectors(self, sight: Encoding) -> bool:
        """The image tower of a model such as CLIP lacks the projection into the space of the texts."""
        assert sight.encoder
        seen = np.arange(len(sight.vectors))[:3]
        images = [location.read for location in locations_of(self.data.rows.take(seen))]
        again, stored = (
            ImageEncoder(self.backbone(sight.encoder), "cpu").encode(images)[0],
            sight.vectors[seen],
        )
        return again.shape == stored.shape and (_unit(again) * stored).sum(axis=1).max() >= _SAME_VECTOR

    def _read(self, table: tables.Table) -> np.ndarray:
        return matrices.read_vectors(self.run.file(table), self.data.ids, self.run.path)

    def _encoded(self, encoder: StoredEncoder) -> np.ndarray:
        """Kept in the run's cache, so a model that is trained anew after some answers encodes nothing."""
        rows = self.data.rows
        if rows["file"].null_count:
            raise CaproError(f"{self.run.path} has vectors but no images, so it cannot take another encoder.")
        lines = (
            f"{row['id']} {row['content']}" for row in artifacts.each_row(rows.select(["id", "content"]))
        )
        path = self.run.cache("training") / f"{digest_lines(chain([str(encoder)], lines))}.parquet"
        if not (path.exists() and is_whole(path)):
            parts = artifacts.vector_tables(rows["id"], self._batches(encoder))
            artifacts.write_parts(path, artifacts.VECTORS, parts, checksums=True)
        return matrices.read_vectors(path, rows["id"], self.run.path)

    def _batches(self, stored: StoredEncoder) -> Iterator[np.ndarray]:
        runtime, rows = self.runtime, self.data.rows
        encoder = ImageEncoder(self.backbone(stored), runtime.own_device())
        encoder.speed_up(runtime.half_precision)

        def encode(batch: Sequence[Location]) -> np.ndarray:
            vectors, problems = encoder.encode([location.read for location in batch])
            if unreadable := [location for location, problem in zip(batch, problems, strict=True) if problem]:
                raise CaproError(
                    f"{unreadable[0]} can no longer be read. Run: capro clean --run {self.run.path}"
                )
            return _unit(vectors)

        with progress(f"encoding images with {stored.model.name}", len(rows)) as advance:
            for vectors in side_by_side(
                encode, batched(locations_of(rows), runtime.batch_size), runtime.worker_count()
            ):
                advance(len(vectors))
                yield vectors


def _unit(vectors: np.ndarray) -> np.ndarray:
    return torch.nn.functional.normalize(torch.from_numpy(vectors)).numpy()
