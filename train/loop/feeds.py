"""Batches of inputs: stored vectors for frozen training, or views of the images for fine-tuning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...data.images.decoding import load
from ...data.images.locations import BadImage, locations_of
from ...pipeline.encoders.feeding import Transform
from ...pipeline.threads import side_by_side
from . import augmenting

Inputs = tuple[Tensor, Tensor, Tensor]
"""The queries, the keys, and which rows could be read."""


class Feed(Protocol):
    def batches(
        self, rows: Sequence[np.ndarray], seed: int | None = None, keys: bool = False
    ) -> Iterator[Inputs]:
        """One batch for each array of rows. With a seed, the views are random."""


class VectorFeed:
    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = vectors

    def batches(
        self, rows: Sequence[np.ndarray], seed: int | None = None, keys: bool = False
    ) -> Iterator[Inputs]:
        for batch in rows:
            vectors = torch.from_numpy(self.vectors[batch])
            yield vectors, vectors, vectors.any(dim=1)


@dataclass(frozen=True)
class ImageFeed:
    """Threads decode and crop, so no shared memory is needed. The views reach the device as bytes."""

    locations: pa.Table
    transform: Transform
    workers: int
    device: torch.device
    may_flip: bool = True

    def batches(
        self, rows: Sequence[np.ndarray], seed: int | None = None, keys: bool = False
    ) -> Iterator[Inputs]:
        seeds = [None if seed is None else seed + number for number in range(len(rows))]
        made = side_by_side(
            lambda given: self.views(*given, keys), zip(rows, seeds, strict=True), self.workers
        )
        for own_seed, (views, readable) in zip(seeds, made, strict=True):
            pixels = on_device(views, self.device).permute(0, 1, 4, 2, 3) / 255
            strong = torch.empty(0)
            if keys:
                strong = augmenting.recoloured(pixels[1], torch.Generator().manual_seed(own_seed or 0))
                strong = self.transform.normalise_batch(strong)
            yield self.transform.normalise_batch(pixels[0]), strong, readable

    def views(self, rows: np.ndarray, seed: int | None, keys: bool) -> tuple[Tensor, Tensor]:
        """The queries and perhaps the keys, as 1 or 2 x B x S x S x 3 bytes, and which rows could be read."""
        side, random = self.transform.size, np.random.default_rng(seed)
        views, readable = np.zeros((1 + keys, len(rows), side, side, 3), np.uint8), np.ones(len(rows), bool)
        for place, location in enumerate(locations_of(self.locations.take(rows))):
            try:
                image = load(location, self.transform.decode_size if seed is None else side)
            except BadImage:
                readable[place] = False
                continue
            if seed is None:
                views[0, place] = np.asarray(self.transform.view(image))
                continue
            picture = torch.from_numpy(np.array(image))
            for view, least in zip(views, (augmenting.MILD, augmenting.STRONG), strict=False):
                view[place] = augmenting.random_crop(picture, side, least, self.may_flip, random).numpy()
        return torch.from_numpy(views), torch.from_numpy(readable)


def on_device(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cuda" and tensor.is_cpu:  # A copy from pageable memory would wait for the GPU.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
