"""A set's labels, kept sparse, and handed out batch by batch as choices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

MASKED, PRESENT, SURE, ANCHOR = -1, 1, 2, 3
"""Noise removal leaves sure labels and anchors alone. The prototypes start from the anchors."""


@dataclass(frozen=True)
class Labels:
    entries: sparse.csr_array
    """N x C, of the codes above. No entry means absent."""
    takes_part: np.ndarray
    """False for an image that stays out of the label losses altogether."""
    multi_label: bool
    decided: sparse.csr_array | None = None
    """N x C, by a person: 1 for present and -1 for absent. None if no one has decided anything."""

    @classmethod
    def of_pairs(
        cls,
        images: np.ndarray,
        classes: np.ndarray,
        codes: np.ndarray,
        shape: tuple[int, int],
        multi_label: bool,
    ) -> "Labels":
        entries = sparse.csr_array((codes.astype(np.int8), (images, classes)), shape)
        return cls(entries, np.bincount(images[codes > 0], minlength=shape[0]) > 0, multi_label)

    @classmethod
    def of_choices(cls, labels: np.ndarray, classes: int, multi_label: bool) -> "Labels":
        takes_part = labels.max(axis=1) >= 0
        if multi_label:
            return cls(sparse.csr_array((labels * takes_part[:, None]).astype(np.int8)), takes_part, True)
        rows = np.flatnonzero(takes_part)
        return cls.of_pairs(rows, labels[rows, 0], np.full(len(rows), PRESENT), (len(labels), classes), False)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        entries = sparse.vstack([part.entries for part in parts], format="csr")
        return cls(entries, np.concatenate([part.takes_part for part in parts]), parts[0].multi_label)

    def held_to(self, decided: sparse.csr_array | None) -> "Labels":
        """With a person's decisions in place of whatever contradicts them. A confirmed label is an anchor."""
        if decided is None or not decided.nnz:
            return self
        is_confirmed = _has_a_label(decided)
        others = self.entries - self.entries.multiply(decided != 0)
        if not self.multi_label:
            others = others.multiply(~is_confirmed[:, None])
        entries = sparse.csr_array(others + ANCHOR * (decided > 0).astype(np.int8))
        entries.eliminate_zeros()
        lost_all = _has_a_label(self.entries) & ~_has_a_label(entries)
        return Labels(entries, (self.takes_part & ~lost_all) | is_confirmed, self.multi_label, decided)

    @property
    def is_decided(self) -> np.ndarray:
        """For each image, whether a person has decided any of its labels."""
        return np.zeros_like(self.takes_part) if self.decided is None else np.diff(self.decided.indptr) > 0

    def decisions(self, rows: np.ndarray) -> Tensor | None:
        """B x G x K: 1 for an option that a person chose, and -1 for one that a person refused."""
        if self.decided is None:
            return None
        decided = torch.from_numpy(self.decided[rows].toarray())
        return torch.stack([-decided, decided], dim=2) if self.multi_label else decided[:, None]

    def choices(self, rows: np.ndarray, at_least: int = SURE) -> tuple[Tensor, Tensor]:
        """B x G labels, and which of them have this code or a higher one."""
        codes = self.entries[rows].toarray()
        if self.multi_label:
            labels = np.minimum(codes, PRESENT)
        else:
            labels, codes = codes.argmax(axis=1, keepdims=True), codes.max(axis=1, keepdims=True)
        labels = np.where(self.takes_part[rows, None], labels, MASKED)
        return torch.from_numpy(labels.astype(np.int64)), torch.from_numpy(codes >= at_least)

    def pairs(self, at_least: int = PRESENT) -> tuple[np.ndarray, np.ndarray]:
        """The image and the class of each entry with this code or a higher one."""
        found = self.entries.tocoo()
        return found.row[found.data >= at_least], found.col[found.data >= at_least]

    def counts(self) -> Tensor:
        """G x K: how many images have each label."""
        present = torch.from_numpy(np.bincount(self.pairs()[1], minlength=self.entries.shape[1])).float()
        return (
            torch.stack([int(self.takes_part.sum()) - present, present], 1)
            if self.multi_label
            else present[None]
        )

    def weights(self) -> Tensor:
        """G x K. A present label weighs sqrt(negatives / positives) in multi-label data."""
        counts = self.counts().clamp_min(1)
        return (counts[:, :1] / counts).sqrt() if self.multi_label else torch.ones_like(counts)

    def tensors(self) -> dict[str, Tensor]:
        entries = self.entries
        arrays = {"data": entries.data, "indices": entries.indices, "indptr": entries.indptr}
        return {name: torch.from_numpy(x) for name, x in (arrays | {"takes_part": self.takes_part}).items()}

    def replaced_by(self, tensors: dict[str, Tensor]) -> "Labels":
        """The inverse of `tensors`."""
        arrays = tuple(tensors[name].numpy() for name in ("data", "indices", "indptr"))
        entries = sparse.csr_array(arrays, self.entries.shape)
        return replace(self, entries=entries, takes_part=tensors["takes_part"].numpy()).held_to(self.decided)


def _has_a_label(entries: sparse.csr_array) -> np.ndarray:
    return np.diff((entries > 0).indptr) > 0
