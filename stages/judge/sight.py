"""An image-text model's view of a set. Its numbers are logits, and NaN for an image that it has not seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.classes import vocabulary, wordnet
from ..numerics.vectors import blocks
from .inputs import Pairs
from .subjects import Encode, Subject, class_vectors, photo_of


@dataclass(frozen=True)
class Sight:
    subjects: Sequence[Subject]
    encode: Encode
    vectors: np.ndarray
    """Of the images that it has seen."""
    row: np.ndarray
    """For each image, its row in `vectors`, or -1."""
    most_kin: int
    allows_drawings: bool = False

    @cached_property
    def classes(self) -> np.ndarray:
        """C x D."""
        return class_vectors(self.subjects, self.encode)

    @cached_property
    def things(self) -> np.ndarray:
        """A vector for each of `vocabulary.THINGS`."""
        return self.encode([photo_of(wordnet.sense(thing).lemmas[0]) for thing in vocabulary.THINGS])

    @cached_property
    def own_things(self) -> np.ndarray:
        """C x T: the everyday things that each class is by WordNet, or else the one of the nearest text."""
        own = np.array([list(map(subject.is_related, vocabulary.THINGS)) for subject in self.subjects])
        nearest = np.eye(len(self.things), dtype=bool)[(self.classes @ self.things.T).argmax(axis=1)]
        return np.where(own.any(axis=1, keepdims=True), own, nearest)

    def has_seen(self, pairs: Pairs) -> np.ndarray:
        return self.row[pairs.image] >= 0

    def by_class(self, pairs: Pairs) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each class of which it has seen any pair, the places of those pairs, and their images' vectors."""
        for label, members in enumerate(pairs.members):
            if len(at := members[self.row[pairs.image[members]] >= 0]):
                yield label, at, self.vectors[self.row[pairs.image[at]]]

    def fit(self, pairs: Pairs) -> np.ndarray:
        """Of each pair's class."""
        return self._each(pairs, self.classes[:, None])[:, 0]

    def definition_fit(self, pairs: Pairs) -> np.ndarray:
        return self.logits(pairs, lambda subject: subject.texts[1:])[:, 0]

    def logits(self, pairs: Pairs, prompts: Callable[[Subject], Sequence[str]]) -> np.ndarray:
        """P x K: of the K texts that `prompts` gives for each pair's class."""
        vectors = self.encode([text for subject in self.subjects for text in prompts(subject)])
        return self._each(pairs, vectors.reshape(len(self.subjects), -1, vectors.shape[1]))

    def measure(self, pairs: Pairs, of_vectors: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """For each pair, what a function that needs no class makes of its image's vector."""
        values = np.concatenate([of_vectors(self.vectors[block]) for block in blocks(len(self.vectors))])
        nothing = np.full((1, *values.shape[1:]), np.nan, np.float32)
        return np.concatenate([values, nothing])[self.row[pairs.image]]

    def usual_fit(self, pairs: Pairs) -> np.ndarray:
        """The median over everyday things: what a text scores that has nothing to do with the image."""
        return self.measure(pairs, lambda vectors: np.median(vectors @ self.things.T, axis=1))

    def _each(self, pairs: Pairs, texts: np.ndarray) -> np.ndarray:
        logits = np.full((len(pairs), texts.shape[1]), np.nan, np.float32)
        for label, at, vectors in self.by_class(pairs):
            logits[at] = vectors @ texts[label].T
        return logits
