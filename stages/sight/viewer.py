"""The image-text model's vectors, each computed once and then read from the run's cache."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...data.batching import batched
from ...data.images.decoding import decode
from ...data.images.locations import LOCATION_COLUMNS, BadImage, Location, content_hash, locations_of
from ...pipeline import artifacts
from ...pipeline.encoders.hub import ModelRef, find_model
from ...pipeline.files import digest
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.shards import once_per_process
from ...pipeline.shared_cache import SharedVectors
from ...pipeline.store import ShardStore
from ...pipeline.threads import side_by_side
from ...pipeline.workers import decoding_threads
from ..shared import encoding
from .settings import SightSettings

if TYPE_CHECKING:
    from ...pipeline.encoders.image_text import ImageTextEncoder


class Viewer:
    """The product of an image's vector and a text's is the model's logit, less a constant."""

    def __init__(self, settings: SightSettings, cache: Path, runtime: RuntimeSettings) -> None:
        self.model, self.size, self.runtime = find_model(settings.model), settings.size, runtime
        self.store = ShardStore(cache / digest(["images", self.model.revision, self.size]))
        self._texts = ShardStore(cache / digest(["texts", self.model.revision]))

    def look_at(self, rows: pa.Table) -> int:
        """Store the vector of each row of `content` and location, and return how many were new."""
        work = rows.select(LOCATION_COLUMNS).append_column("key", rows["content"])
        encode = partial(_encode_images, self.model, self.size, self.runtime)
        return self.store.fill("encoding images", work, encode, self.runtime.shard_size, self.runtime, "gpus")

    def images(self, rows: pa.Table) -> np.ndarray:
        """A unit vector for each such row, or zeros if its file has changed."""
        self.look_at(rows)
        return _stored(self.store, rows["content"])

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """A vector for each text, as long as the model's logit scale."""
        keys = [content_hash(text.lower().encode()) for text in texts]
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in self._known}:
            work = pa.table({"key": list(new), "text": list(new.values())})
            encode = partial(_encode_texts, self.model, self.size, self.runtime)
            self._texts.fill("reading descriptions", work, encode, self.runtime.shard_size, self.runtime)
            self._known.update(zip(new, _stored(self._texts, work["key"]), strict=True))
        return np.stack([self._known[key] for key in keys])

    @cached_property
    def _known(self) -> dict[str, np.ndarray]:
        """The run keeps its own copy of each, so its verdicts never depend on the cache that runs share."""
        return {
            key: vector
            for part in self._texts.everything()
            for key, vector in zip(part["key"].to_pylist(), artifacts.to_matrix(part["vector"]), strict=True)
        }


def encoder(model: ModelRef, size: int | None, runtime: RuntimeSettings) -> "ImageTextEncoder":
    from ...pipeline.encoders.image_text import ImageTextEncoder

    return once_per_process(ImageTextEncoder, model, size, runtime.own_device(), runtime.half_precision)


def _stored(store: ShardStore, keys: pa.ChunkedArray) -> np.ndarray:
    vectors = np.zeros((len(keys), 0), np.float32)
    for places, part in store.read(keys):
        found = artifacts.to_matrix(part["vector"])
        if not vectors.size:
            vectors = np.zeros((len(keys), found.shape[1]), np.float32)
        vectors[places] = found
    return vectors


def _encode_images(model: ModelRef, size: int | None, runtime: RuntimeSettings, shard: pa.Table) -> pa.Table:
    loaded = encoder(model, size, runtime)

    def encode(batch: Sequence[tuple[Location, str]]) -> pa.Table:
        pictures = {}
        for location, content in batch:
            with suppress(BadImage):  # It is left out of the store, and so tried again next time.
                pictures[content] = decode(encoding.read_unchanged(location, content), 2 * loaded.side).image
        if not pictures:
            return encoding.KEYED.empty_table()
        return encoding.keyed(pa.array(pictures), loaded.encode_images(list(pictures.values())))

    batches = batched(zip(locations_of(shard), shard["key"].to_pylist(), strict=True), runtime.batch_size)
    return pa.concat_tables(side_by_side(encode, batches, decoding_threads()))


def _encode_texts(model: ModelRef, size: int | None, runtime: RuntimeSettings, shard: pa.Table) -> pa.Table:
    shared = SharedVectors(f"texts/{digest([model.revision, runtime.half_precision, 'floats'])}")
    text_of = dict(zip(shard["key"].to_pylist(), shard["text"].to_pylist(), strict=True))
    vectors = {key: vector for key in text_of if (vector := shared.get(key)) is not None}
    if new := [key for key in text_of if key not in vectors]:
        loaded = encoder(model, size, runtime)
        for key, vector in zip(
            new, loaded.scale * loaded.encode_texts([text_of[key] for key in new]), strict=True
        ):
            shared.put(key, vector)
            vectors[key] = vector
    return encoding.keyed(shard["key"], np.stack([vectors[key] for key in text_of]))
