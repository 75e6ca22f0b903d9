"""The encoder under a frozen model: one of those that the cleaning used, or another."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch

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
from ..sources import StoredEncoder, stored_encoder
from .dataset import TrainingSet
from .probing import Tried, best_probe, targets_of

_LOOKS_AGAIN_UP_TO = 2000
"""So small a set leans on its class texts, which sight matches best at its own size."""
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

    def probed(self, data: TrainingSet) -> Tried:
        return best_probe(self.vectors, self.texts, data, targets_of(data.labels))


class Encoders:
    def __init__(self, run: Run, data: TrainingSet, runtime: RuntimeSettings) -> None:
        self.run, self.data, self.runtime = run, data, runtime
        self.merits: dict[str, float] = {}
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
        """By cross-validation. Within a standard error sight wins, since it knows what the classes mean."""
        images = self._images()
        if (
            not self.data.is_probed
            or (sight := self._stored_sight()) is None
            or not sight.vectors.any(axis=1).all()
        ):
            return images
        of_images, of_sight = (encoding.probed(self.data).merit for encoding in (images, sight))
        self.merits = {images.name: of_images, sight.name: of_sight}
        error = math.sqrt(abs(of_sight * (1 - of_sight)) / self.data.labels.takes_part.sum())
        return self._sight() if of_sight + error >= of_images and self._gives_its_vectors(sight) else images

    def backbone(self, encoder: StoredEncoder) -> Backbone:
        (name, revision), size, view = encoder
        found = find_model(name)
        if found.is_folder and found.revision != revision:
            raise CaproError(
                f"{name} has changed since it encoded the images. Run: capro clean --run {self.run.path}"
            )
        return once_per_process(load_backbone, ModelRef(found.name, revision), size, True, view)

    def _images(self) -> Encoding:
        return Encoding(stored_encoder(self.run), self._read(tables.IMAGE_VECTORS))

    def _sight(self) -> Encoding:
        stored, record = self._stored_sight(), self.run.record("sight")
        if not (stored and stored.encoder and record and self._gives_its_vectors(stored)):
            raise CaproError("train.encoder=sight needs a run that this release cleaned with a SigLIP model.")
        encoder, rows = stored.encoder, self.data.rows
        sides = np.minimum(np.array(rows["width"]), np.array(rows["height"]))
        is_shrunk = encoder.size and "sight.size" not in record.chosen and np.nanmedian(sides) > encoder.size
        if is_shrunk and len(rows) <= _LOOKS_AGAIN_UP_TO:
            encoder = encoder._replace(size=None)
        elif stored.vectors.any(axis=1).all():
            return stored
        return replace(stored, encoder=encoder, vectors=self._encoded(encoder))

    def _stored_sight(self) -> Encoding | None:
        record = self.run.record("sight")
        if not record or self.run.fault(tables.CLASS_TEXTS) or self.run.fault(tables.SIGHT_VECTORS):
            return None
        stored = {row["name"]: row for row in self.run.read(tables.CLASS_TEXTS).to_pylist()}
        texts = [stored[spec.name] for spec in self.data.classes if spec.name in stored]
        if len(texts) < len(self.data.classes):
            return None
        model = ModelRef(record.settings["sight.model"], record.inputs["the model"])
        encoder = StoredEncoder(model, texts[0]["side"], view="library")
        return Encoding(
            encoder, self._read(tables.SIGHT_VECTORS), np.array([row["vector"] for row in texts], np.float32)
        )

    def _gives_its_vectors(self, sight: Encoding) -> bool:
        """The image tower of a model such as CLIP lacks the projection into the space of the texts."""
        assert sight.encoder
        seen = np.flatnonzero(sight.vectors.any(axis=1))[:3]
        images = [location.read for location in locations_of(self.data.rows.take(seen))]
        again, stored = (
            ImageEncoder(self.backbone(sight.encoder), "cpu").encode(images, 3)[0],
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
            vectors, problems = encoder.encode([location.read for location in batch], len(batch))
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
