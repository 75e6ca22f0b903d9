"""Batches of inputs: stored vectors for frozen training, or views of the images for fine-tuning."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ...data.images.decoding import load
from ...data.images.locations import BadImage, locations_of
from ...pipeline.encoders.feeding import Transform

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


class ImageFeed:
    def __init__(
        self, locations: pa.Table, transform: Transform, workers: int, pin_memory: bool, may_flip: bool = True
    ) -> None:
        self.locations, self.transform = locations, transform
        self.workers, self.pin_memory, self.may_flip = workers, pin_memory, may_flip

    def batches(
        self, rows: Sequence[np.ndarray], seed: int | None = None, keys: bool = False
    ) -> Iterator[Inputs]:
        batches = _ImageBatches(self, rows, seed, keys)
        yield from DataLoader(
            batches,
            batch_size=None,
            num_workers=min(self.workers, len(rows) - 1) if rows else 0,
            pin_memory=self.pin_memory,
            generator=torch.Generator(),  # so that it draws nothing from the trainer's
        )


class _ImageBatches(Dataset[Inputs]):
    def __init__(self, feed: ImageFeed, rows: Sequence[np.ndarray], seed: int | None, keys: bool) -> None:
        from torchvision.transforms import v2

        self.feed, self.rows, self.seed, self.keys = feed, rows, seed, keys
        size, flip = feed.transform.size, v2.RandomHorizontalFlip(0.5 if feed.may_flip else 0)
        self.mild = v2.Compose([v2.RandomResizedCrop(size, scale=(0.8, 1)), flip])
        jitter = [v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.RandomGrayscale(0.2)]
        self.strong = v2.Compose([v2.RandomResizedCrop(size, scale=(0.2, 1)), *jitter, flip])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: int) -> Inputs:
        transform = self.feed.transform
        queries, keys, readable = [], [], []
        with torch.random.fork_rng(devices=[]):  # Seeded by batch, so that any worker makes the same views.
            torch.default_generator.manual_seed((self.seed or 0) + number)
            for location in locations_of(self.feed.locations.take(self.rows[number])):
                try:
                    image = load(location, transform.decode_size)
                    readable.append(True)
                except BadImage:
                    image = Image.new("RGB", (transform.size, transform.size))
                    readable.append(False)
                queries.append(
                    transform(image) if self.seed is None else transform.normalise(self.mild(image))
                )
                if self.keys:
                    keys.append(transform.normalise(self.strong(image)))
        return _stack(queries), _stack(keys) if keys else torch.empty(0), torch.tensor(readable)


def _stack(images: list[Tensor]) -> Tensor:
    return torch.stack(images).contiguous(memory_format=torch.channels_last)
