"""The fingerprints of the images that a model learned from, and finding those and their copies again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image, ImageOps

from ...data.images import fingerprints
from ...data.images.decoding import decode
from ...data.images.locations import BadImage, Location, content_hash, locations_of
from ...pipeline import artifacts, tables
from ...pipeline.display.activity import progress
from ...pipeline.run import Run
from ...pipeline.threads import side_by_side

_COLUMNS = ["content", "phash", "colours"]
_MOST_BITS, _MOST_COLOUR_GAP, _MEAN_COLOUR_GAP = 4, 8, 2


@dataclass(frozen=True)
class Seen:
    table: pa.Table

    @classmethod
    def in_run(cls, run: Run, ids: pa.ChunkedArray) -> "Seen":
        """These images, and the copies and twins of them that the cleaning found."""
        copies = run.read(tables.DROPPED).filter(pc.field("reason") == "duplicate")
        twins, known = run.read(tables.TWINS), ids.chunks
        for version, of in [(copies["id"], copies["duplicate_of"]), twins.columns, twins.columns[::-1]]:
            known += version.filter(pc.is_in(of, ids)).chunks
        rows = run.read(tables.ROWS, ["id", *_COLUMNS])
        return cls(rows.filter(pc.is_in(rows["id"], pa.chunked_array(known, pa.string()))).select(_COLUMNS))

    def among(self, rows: pa.Table) -> np.ndarray:
        """Whether each row of a listing is one of them, perhaps resized, recompressed or mirrored."""
        contents, is_copy = [], []
        _ = self._by_brightness  # before the threads ask for it
        with progress("looking for training images", len(rows)) as advance:
            for content, looks_alike in side_by_side(self._look_at, locations_of(rows)):
                contents.append(content)
                is_copy.append(looks_alike)
                advance(1)
        keys = pc.coalesce(pa.chunked_array([contents], pa.string()), rows["image_vector"])
        return np.array(is_copy, bool) | np.array(pc.is_in(keys, self.table["content"].drop_null()))

    def _look_at(self, location: Location) -> tuple[str | None, bool]:
        try:
            data = location.read()
            image = decode(data, fingerprints.DECODE_SIZE).image
        except BadImage:
            return None, False
        return content_hash(data), self._has_one_like(image) or self._has_one_like(ImageOps.mirror(image))

    def _has_one_like(self, image: Image.Image) -> bool:
        brightness, hashes, colours = self._by_brightness
        own = np.frombuffer(fingerprints.colours(image), np.uint8).astype(np.int32)
        reach = _MEAN_COLOUR_GAP * len(own)
        near = slice(*np.searchsorted(brightness, [own.sum() - reach, own.sum() + reach + 1]))
        alike = np.bitwise_count(hashes[near] ^ np.uint64(fingerprints.perceptual_hash(image))) <= _MOST_BITS
        gaps = np.abs(colours[near][alike] - own)
        return bool(((gaps.max(axis=1) <= _MOST_COLOUR_GAP) & (gaps.sum(axis=1) <= reach)).any())

    @cached_property
    def _by_brightness(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sorted, so that an image is compared with few of them."""
        pictured = self.table.filter(self.table["phash"].is_valid())
        parts = (b"".join(batch["colours"].to_pylist()) for batch in pictured.to_batches(artifacts.ROW_GROUP))
        colours = np.frombuffer(b"".join(parts), np.uint8).reshape(-1, fingerprints.COLOUR_BYTES)
        brightness = colours.sum(axis=1, dtype=np.int64)
        order = np.argsort(brightness)
        return brightness[order], np.array(pictured["phash"], np.uint64)[order], colours[order]
