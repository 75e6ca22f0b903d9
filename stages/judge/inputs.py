"""What the judge is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..shared.vectors import groups

if TYPE_CHECKING:
    from scipy import sparse

    from .prompts import Texts

Features = dict[str, np.ndarray]
"""By names such as `form.drawing`, with one number for each pair. Higher means likelier, and NaN unknown."""
AllBut = Mapping[int, Sequence[int]]
"""For each class for all the rest, the classes that it excludes."""


@dataclass(frozen=True)
class Pairs:
    """Each is an image under a class. Both are numbered from 0."""

    image: np.ndarray
    label: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, at: np.ndarray | slice) -> "Pairs":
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
    """How the captions fit the definitions, with one number for each pair, and NaN where there is none."""

    fit: np.ndarray
    """Of the enhanced caption, by which the paper ranks."""
    caption_fit: np.ndarray
    """Of the image's own caption."""
    meaning_fit: np.ndarray
    """Of that caption, to what the definition adds to the bare name."""
    meaning_elsewhere: np.ndarray
    """What nine in ten captions of other classes stay under, on that same measure."""
    margin: np.ndarray
    """Over the class's `unlike`, if captions name it."""
    names_rival: np.ndarray
    """1 where this caption does."""

    @classmethod
    def none(cls, count: int) -> "Captions":
        return cls(*np.full((len(fields(cls)), count), np.nan, np.float32))

    def __getitem__(self, at: np.ndarray) -> "Captions":
        """The place -1 gives NaN."""
        columns = (getattr(self, column.name) for column in fields(self))
        return Captions(*(np.where(at >= 0, column[at], np.nan) for column in columns))


@dataclass(frozen=True)
class Sight:
    """An image-text model's view of the set."""

    vectors: np.ndarray
    """N x D, with zeros for an image that it could not read."""
    texts: "Texts"
    medium: str = "auto"
    """Of the classes that have none of their own."""


@dataclass(frozen=True)
class JudgeInputs:
    pairs: Pairs
    """The labels that the images came with."""
    captions: Captions
    vectors: np.ndarray
    """N x D, of any image encoder."""
    smoother: "sparse.csr_array"
    """N x N: it averages each image with its neighbours in the paper's graph."""
    sight: Sight | None
    top_k: int
    """The paper's K."""
    multi_label: bool = False
    all_but: AllBut = field(default_factory=dict)
