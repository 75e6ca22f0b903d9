"""What the judge is given. Each array has one number for each pair, and NaN where there is none."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..numerics.vectors import groups


@dataclass(frozen=True)
class Pairs:
    """The candidates: an image under a class. Both are numbered from 0."""

    image: np.ndarray
    label: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, at: np.ndarray) -> "Pairs":
        return Pairs(self.image[at], self.label[at], self.classes)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """For each class, the places of its pairs."""
        return groups(self.label, self.classes)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of these values in each class."""
        return np.bincount(self.label, values, self.classes)

    def find(self, image: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The place of each of those pairs among these, or -1."""
        if not len(self) or not len(image):
            return np.full(len(image), -1)
        keys, order = self._sorted_keys
        wanted = image.astype(np.int64) * self.classes + label
        nearest = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[nearest] == wanted, order[nearest], -1)

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        """A number for each pair, ascending, and the pair's place."""
        keys = self.image.astype(np.int64) * self.classes + self.label
        order = np.argsort(keys, kind="stable")
        return keys[order], order


@dataclass(frozen=True)
class Captions:
    """How the captions fit the definitions."""

    fit: np.ndarray
    """With the neighbours' captions, as the paper ranks them."""
    caption_fit: np.ndarray
    """Of the image's own caption."""
    meaning_fit: np.ndarray
    """Of that caption, to what the definition adds to the bare name."""
    meaning_elsewhere: np.ndarray
    """What nine in ten captions of other classes stay under, on that same measure."""
    margin: np.ndarray
    """Over the class's `unlike`, if captions name it."""
    names_rival: np.ndarray

    def __getitem__(self, at: np.ndarray) -> "Captions":
        return Captions(*(getattr(self, field.name)[at] for field in fields(self)))

    def padded(self, count: int) -> "Captions":
        """With so many more pairs, of which the captions say nothing."""
        *fits, names_rival = (getattr(self, field.name) for field in fields(self))
        longer = (np.append(fit, np.full(count, np.nan)) for fit in fits)
        return Captions(*longer, np.append(names_rival, np.zeros(count, bool)))  # type: ignore[call-arg]
