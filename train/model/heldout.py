"""Data that a model is tried on: for validation, prediction and evaluation."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...data.batching import batched
from ...data.classes.specs import ClassSpec
from ...data.errors import CaproError, did_you_mean, some
from ...data.fetching import FetchSettings
from ...data.images.locations import Location, locations_of
from ...data.listing import Listing, read_listing, with_downloads
from ...data.listing.vectors import brought_vectors
from ...data.readers import Source
from ...data.readers.scratch import temporary_folder
from ...data.settings import DataSettings
from ...pipeline import artifacts, downloads
from ...pipeline.display.activity import progress
from ...pipeline.encoders.backbones import Backbone
from ...pipeline.encoders.images import ImageEncoder
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.threads import side_by_side
from .seen import Seen

Encoded = tuple[np.ndarray, list[str | None]]
"""Some rows' vectors, and for each row why it has none."""

_MANY, _LARGE = 100, 50_000_000
"""With so many images, and an encoder of so many weights, half precision is worth its rounding."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOut:
    source: Source
    listing: Listing

    @classmethod
    def read(
        cls,
        path: str | Path,
        settings: DataSettings,
        classes: Sequence[ClassSpec] = (),
        fetching: FetchSettings | None = None,
        folder: Path | None = None,
    ) -> "HeldOut":
        """Any URLs are fetched into `folder`, which by default ends with the process."""
        known = frozenset(key for spec in classes for key in spec.keys)
        source = Source(Path(path).expanduser().absolute(), settings, held_out=True, known=known)
        listing = read_listing(source)
        listing.accounts[0].announce()
        if listing.brings("url"):
            urls, folder = pc.unique(listing.rows["url"]).drop_null(), folder or temporary_folder()
            failures = downloads.fetch(urls, folder, fetching or FetchSettings())
            downloads.warn_of(failures, len(urls))
            listing = replace(listing, rows=with_downloads(listing.rows, folder, failures))
        return cls(source, listing)

    def truth(self, classes: Sequence[ClassSpec]) -> sparse.csr_array:
        rows, labels = artifacts.flatten(self.listing.labels_among(classes))
        if not len(rows):
            raise CaproError(
                f"{self.source.path}: no image has one of the model's classes as its label.\n"
                "Give it a 'label' column or class folders; `capro predict` needs none."
            )
        self._warn_of_unknown_labels(classes, scored=len(np.unique(rows)))
        places = rows, artifacts.positions(labels, pa.array([spec.name for spec in classes]))
        return sparse.csr_array((np.ones(len(rows), bool), places), (len(self.listing.rows), len(classes)))

    def seen_in_training(self, seen: Seen, truth: sparse.csr_array) -> np.ndarray:
        """The rows that no figure may count. It stops if they are all that have a label."""
        is_seen = seen.among(self.listing.rows)
        if not truth[~is_seen].nnz:
            raise CaproError(
                f"{self.source.path}: the model learned from all its labelled images, or from copies, "
                "so they cannot measure it.\n"
                "Train with --set train.split=0.8,0.1,0.1, and export with the same --split.\n"
                "To measure the fit to the training images, use `capro evaluate --include-seen`."
            )
        if is_seen.any():
            log.warning(
                f"{self.source.path}: the model learned from {is_seen.sum():,} of these {len(is_seen):,} "
                "images, or from copies of them. The figures leave those out."
            )
        return is_seen

    def _warn_of_unknown_labels(self, classes: Sequence[ClassSpec], scored: int) -> None:
        known = self.listing.class_names(classes)
        counts = artifacts.tally(pc.list_flatten(self.listing.rows["web_labels"]))
        if unknown := [label for label in counts if label not in known]:
            hints = (did_you_mean(label, [spec.name for spec in classes]) for label in unknown[:20])
            counted = [f"{label} ({counts[label]:,})" for label in unknown]
            log.warning(
                f"{self.source.path}: accuracy is measured on {scored:,} of {len(self.listing.rows):,} rows. "
                f"These labels are not the model's, and count as none of its classes: "
                f"{some(counted, 10)}.{next(filter(None, hints), '')}"
            )

    def vectors(self, backbone: Backbone | None, width: int, runtime: RuntimeSettings) -> Iterator[Encoded]:
        """Shard by shard. Without a backbone, the data must bring them."""
        count, problems = len(self.listing.rows), Counter[str]()
        shards = self._brought(width) if backbone is None else self._encoded(backbone, runtime)
        known = self.listing.rows["problem"]
        with progress("encoding images", count) as advance:
            for vectors, reasons in shards:
                listed, known = known[: len(reasons)].to_pylist(), known[len(reasons) :]
                reasons = [
                    reason and (cause or reason) for reason, cause in zip(reasons, listed, strict=True)
                ]
                problems.update(filter(None, reasons))
                advance(len(vectors))
                yield vectors, reasons
        if problems:
            causes = ", ".join(f"{number:,} {reason}" for reason, number in problems.most_common())
            message = f"{self.source.path}: of {count:,} images, these cannot be used: {causes}."
            if problems.total() == count:
                raise CaproError(
                    f"{message}\nCheck the paths; --set data.image_root=FOLDER says where they start."
                )
            log.warning(message)

    def _encoded(self, backbone: Backbone, runtime: RuntimeSettings) -> Iterator[Encoded]:
        encoder, workers = ImageEncoder(backbone, runtime.own_device()), runtime.worker_count()
        if len(self.listing.rows) >= _MANY and sum(part.numel() for part in backbone.parameters()) >= _LARGE:
            encoder.speed_up(runtime.half_precision)

        def encode(shard: Sequence[Location]) -> Encoded:
            return encoder.encode([location.read for location in shard])

        return side_by_side(encode, batched(locations_of(self.listing.rows), runtime.batch_size), workers)

    def _brought(self, width: int) -> Iterator[Encoded]:
        if not self.listing.brings("image_vector"):
            raise CaproError(
                f"{self.source.path} has no image_embedding column, which this model takes.\n"
                "Add the column, made by the same encoder."
            )
        for shard in batched(brought_vectors([self.source], "image"), 1024):
            if wrong := [len(vector) for vector in shard if vector is not None and len(vector) != width]:
                raise CaproError(
                    f"{self.source.path}: image_embedding is {wrong[0]} wide; the model takes {width}."
                )
            filled = [np.zeros(width, np.float32) if vector is None else vector for vector in shard]
            yield np.array(filled), ["no_vector" if vector is None else None for vector in shard]
