"""The likeliest class of images that came with no label."""

import numpy as np

from .vectors import blocks, groups, sample, unit

_LOOKS_WEIGHT = 15.0
"""Logits for a cosine of 1 to a class's centre."""
_ROUNDS = 2


def nearest_classes(
    vectors: np.ndarray, rows: np.ndarray, words: np.ndarray, texts: np.ndarray, examples: list[np.ndarray]
) -> np.ndarray:
    """A class for each of `rows`.

    vectors   N x D, the image vectors
    words     len(rows) x E, in the space of `texts`, with zeros where nothing was seen or said
    texts     C x E, such that `words @ texts.T` are logits
    examples  for each class, the rows that came with its label

    The logits choose each class's best third, whose mean is its centre. An image then goes by its logits
    and its cosine to the centres together, so one without words goes by its looks alone.
    """
    mean, has_words = vectors[sample(len(vectors), 10_000)].mean(axis=0), np.asarray(words.any(axis=1))
    centres = np.zeros((len(texts), vectors.shape[1]), np.float32)

    def choose() -> tuple[np.ndarray, np.ndarray]:
        label, fit = np.zeros(len(rows), np.int64), np.zeros(len(rows))
        for block in blocks(len(rows), 4096):
            logits = words[block] @ texts.T + _LOOKS_WEIGHT * unit(vectors[rows[block]] - mean) @ centres.T
            label[block], fit[block] = logits.argmax(axis=1), logits.max(axis=1)
        return label, fit

    for _ in range(_ROUNDS):
        label, fit = choose()
        for place, members in enumerate(groups(label, len(texts))):
            members = members[has_words[members]]
            best = members[np.argsort(-fit[members])[: -(-len(members) // 3)]]
            core = np.concatenate([rows[best], examples[place]])
            if len(core):
                centres[place] = unit(vectors[core[sample(len(core), 2000)]].mean(axis=0) - mean)
    return choose()[0]
