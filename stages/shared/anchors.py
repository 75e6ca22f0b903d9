"""Ranking a class's images against its definition, and taking the best as anchors."""

from collections.abc import Callable

import numpy as np

from .search import nearest_others, torch_search
from .vectors import sample, unit

Similarity = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From N x D texts and one prototype to N numbers."""

_OWN_TEXT_WEIGHT = 0.5
_GALLERY = 5000


def anchor_count(images: int, top_k: int) -> int:
    """At most a third of a small class, and at least one."""
    return min(top_k, max(1, images // 3), images)


def typicality(images: np.ndarray) -> np.ndarray:
    """The cosine of each image to the class's denser half: the ranking when there is no text."""
    images = unit(images)
    score = images @ unit(images.mean(axis=0))
    return images @ unit(images[score >= np.median(score)].mean(axis=0))


def reranked_similarity(
    texts: np.ndarray, prototype: np.ndarray, k1: int, k2: int, share: float
) -> np.ndarray:
    """1 - d*, with the prototype as the query. Texts far from it share no neighbour with it."""
    from .reciprocal import query_distance

    cosine = texts @ prototype
    gallery = np.argsort(-cosine, kind="stable")[:_GALLERY]
    vectors = np.vstack([prototype, texts[gallery]])
    _, nearest = nearest_others(
        torch_search(vectors), vectors, np.arange(len(vectors)), min(k1, len(gallery))
    )
    similarity = share * cosine
    similarity[gallery] = 1 - query_distance(vectors, nearest, k1, k2, share)
    return similarity


def worst_outsiders(texts: np.ndarray, prototype: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    """Images without the label whose texts fit it worst: the anchors of its absence."""
    others = np.setdiff1d(sample(len(texts), _GALLERY), members)
    fit = texts[others] @ prototype if texts.shape[1] else np.zeros(len(others))
    return others[np.argsort(fit, kind="stable")[:count]]


def margin(
    own: np.ndarray,
    enhanced: np.ndarray,
    prototype: np.ndarray,
    rivals: np.ndarray,
    terms: np.ndarray,
    similarity: Similarity,
) -> np.ndarray:
    """How much better each text fits the class than its best rival, taken whole and word by word."""
    texts = unit(enhanced + _OWN_TEXT_WEIGHT * own)
    best_whole = np.max([similarity(texts, rival) for rival in rivals], axis=0)
    best_term = np.max([similarity(texts, term) for term in terms], axis=0)
    return similarity(texts, prototype) - (best_whole + best_term) / 2


def meaning(definition: np.ndarray, name: np.ndarray) -> np.ndarray:
    """The direction that a definition adds to the class's name, or its own if it adds nothing."""
    rest = definition - (definition @ name) * name
    return unit(rest) if np.linalg.norm(rest) > 1e-2 else definition


def beyond(texts: np.ndarray, rival: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The cosine of each text to the part of a rival that the `shared` vectors do not span."""
    rest = rival - shared.T @ np.linalg.lstsq(shared.T, rival, rcond=1e-3)[0]
    return texts @ unit(rest) if np.linalg.norm(rest) > 1e-2 else np.zeros(len(texts))
