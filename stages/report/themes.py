"""A class's main visual groups, and the words that are typical of each."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ...data.captions import plain_text
from ..shared.vectors import groups, unit

_MOST_GROUPS, _PER_GROUP = 6, 12
_WORDS = 5
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")


def visual_groups(vectors: np.ndarray) -> list[np.ndarray]:
    """The rows of each group: the largest group first, and in each the most central rows."""
    count = min(_MOST_GROUPS, len(vectors) // _PER_GROUP)
    if count < 2:
        return []
    vectors = unit(vectors)
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct vectors than groups
        fitted = KMeans(count, n_init=2, random_state=0).fit(vectors)
    found = zip(groups(fitted.labels_, count), fitted.cluster_centers_, strict=True)
    return sorted(
        (rows[np.argsort(-vectors[rows] @ centre)] for rows, centre in found if len(rows)), key=len
    )[::-1]


def typical_words(captions: Sequence[str | None], members: Sequence[np.ndarray]) -> list[list[str]]:
    """For each group, the words that are both common in it and commoner than in the class."""
    bags = [
        {word for word in _WORD.findall((plain_text(caption) or "").lower()) if len(word) > 1}
        - ENGLISH_STOP_WORDS
        for caption in captions
    ]
    overall, typical = Counter(word for bag in bags for word in bag), []
    for rows in members:
        counts = Counter(word for row in rows for word in bags[row])
        lift = {word: n / len(rows) / (overall[word] / len(bags)) for word, n in counts.items() if n > 1}
        weight = {word: counts[word] * math.log(ratio) for word, ratio in lift.items() if ratio > 1.2}
        typical.append(sorted(weight, key=lambda word: (-weight[word], word))[:_WORDS])
    return typical
