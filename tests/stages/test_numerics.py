"""The mathematics of cleaning, each part against a slow and obvious version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capro.stages.shared import anchors, copies, index, reciprocal, search, smoothing
from capro.stages.shared.vectors import unit


def clustered(count, seed=0, width=12):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(4, width))
    return unit(centres[random.integers(4, size=count)] + random.normal(size=(count, width))).astype(
        np.float32
    )


def nearest_by_sorting(vectors, k):
    cosine = vectors @ vectors.T - 9 * np.eye(len(vectors), dtype=np.float32)
    nearest = np.argsort(-cosine, axis=1)[:, : min(k, len(vectors) - 1)].astype(np.int32)
    return nearest, np.take_along_axis(cosine, nearest, 1)


def textbook_distance(vectors, k1, k2, share):
    count, distance = len(vectors), 1 - vectors.astype(float) @ vectors.T
    order = nearest_by_sorting(vectors, count)[0]

    def mutual(i, k):
        return {i} | {j for j in order[i, :k] if i in order[j, :k]}

    v = np.zeros((count, count))
    for i in range(count):
        own = mutual(i, k1)
        grown = own.union(*(s for j in own if 3 * len((s := mutual(j, k1 // 2)) & own) > 2 * len(s)))
        for j in grown:
            v[i, j] = np.exp(-distance[i, j])
        v[i] /= v[i].sum()
    v = np.array([v[[i, *order[i, : k2 - 1]]].mean(axis=0) for i in range(count)])
    jaccard = 1 - np.minimum(v[:, None], v).sum(axis=2) / np.maximum(v[:, None], v).sum(axis=2)
    return (1 - share) * jaccard + share * distance


@given(st.integers(2, 70), st.integers(2, 20), st.integers(1, 6), st.floats(0, 1), st.integers(0, 99))
def test_sparse_reranking_equals_the_dense_textbook(count, k1, k2, share, seed):
    vectors = clustered(count, seed)
    nearest, cosine = nearest_by_sorting(vectors, 24)
    expected = np.take_along_axis(textbook_distance(vectors, k1, k2, share), nearest, 1)
    found = reciprocal.reranked_distance(vectors, nearest, cosine, k1, k2, share)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_reranking_is_the_same_across_block_edges(monkeypatch):
    vectors = clustered(300)
    nearest, cosine = nearest_by_sorting(vectors, 40)
    whole = reciprocal.reranked_distance(vectors, nearest, cosine, 20, 6, 0.5)
    real = reciprocal.blocks
    monkeypatch.setattr(reciprocal, "blocks", lambda count, size=0: real(count, 7))
    np.testing.assert_allclose(
        reciprocal.reranked_distance(vectors, nearest, cosine, 20, 6, 0.5), whole, atol=1e-6
    )


def test_matching_by_reranked_distance_equals_the_textbook():
    vectors = clustered(60)
    found = anchors.reranked_similarity(vectors[1:], vectors[0], 20, 6, 0.5)
    np.testing.assert_allclose(found, 1 - textbook_distance(vectors, 20, 6, 0.5)[0, 1:], atol=1e-5)


def test_the_best_candidates_keep_a_weight_that_is_never_negative():
    kept, weights = reciprocal.best(np.array([[7, 8, 9]]), np.array([[1.2, 1.3, 0.25]]), 2)
    assert (kept.tolist(), weights.tolist()) == ([[9, 7]], [[0.75, 0]])


def test_the_smoother_is_the_normalised_symmetric_graph():
    nearest = nearest_by_sorting(clustered(30), 4)[0]
    weights = np.random.default_rng(0).random(nearest.shape, np.float32)
    dense = np.zeros((30, 30))
    np.put_along_axis(dense, nearest, weights, 1)
    dense = np.maximum(dense, dense.T) + np.eye(30)
    scale = np.diag(dense.sum(axis=1) ** -0.5)
    np.testing.assert_allclose(
        smoothing.smoother(nearest, weights).toarray(), scale @ dense @ scale, atol=1e-6
    )


@pytest.mark.parametrize(
    "make",
    [
        search.exact_search,
        search.torch_search,
        pytest.param(lambda vectors: search.exact_search(vectors, "cuda"), marks=pytest.mark.gpu),
    ],
)
def test_exact_search_leaves_out_the_row_itself_even_among_twins(make):
    vectors = clustered(200)
    vectors[:15] = vectors[0]
    rows = np.arange(200)
    cosine, nearest = search.nearest_others(make(vectors), vectors, rows, 10)
    assert not (nearest == rows[:, None]).any()
    np.testing.assert_allclose(cosine, nearest_by_sorting(vectors, 10)[1], atol=1e-5)


def tight(count, width):
    """Two clusters, each far narrower than the steps between the codes."""
    noise = np.random.default_rng(0).normal(size=(count, width))
    return unit(np.eye(width)[np.arange(count) % 2] + 0.02 * noise).astype(np.float32)


@pytest.mark.parametrize(
    ("vectors", "wanted"),
    [
        (clustered(6000, width=96), 0.9),
        (clustered(600, width=13), 1.0),
        (clustered(600, width=515), 0.95),
        (clustered(101, width=1), 0.9),
        (tight(3000, 32), 0.9),
        (clustered(10).repeat(60, axis=0), 0.9),
    ],
    ids=["plain", "all of them", "wide and odd", "one number", "tight", "twins"],
)
def test_approximate_search_widens_until_other_rows_have_its_recall_too(vectors, wanted):
    built, everyone = index.trained_index(vectors), np.arange(len(vectors))
    built.add(vectors)
    find, recall = index.widened(built, vectors, everyone[:600], 10, wanted)
    cosine, nearest = search.nearest_others(find, vectors, everyone, 10)
    assert min(recall, (cosine >= nearest_by_sorting(vectors, 10)[1][:, -1:] - 1e-5).mean()) >= wanted
    assert nearest.min() >= 0 and not (nearest == everyone[:, None]).any()
    np.testing.assert_allclose(cosine, np.einsum("nd,nkd->nk", vectors, vectors[nearest]), atol=1e-5)


@pytest.mark.parametrize(("images", "count"), [(0, 0), (1, 1), (5, 1), (90, 30), (900, 50)])
def test_anchor_count(images, count):
    assert anchors.anchor_count(images, 50) == count


def test_every_pair_within_four_bits_is_proposed_and_no_far_one():
    random = np.random.default_rng(0)
    hashes = random.integers(0, 2**64, 400, dtype=np.uint64)
    flips = np.bitwise_or.reduce(np.uint64(1) << random.integers(0, 64, (400, 4), dtype=np.uint64), axis=1)
    pairs = copies.propose(np.concatenate([hashes, hashes ^ flips]), np.zeros((800, 48), np.uint8))
    assert pairs.tolist() == [[i, i + 400] for i in range(400)]


def test_many_copies_make_one_group_from_few_pairs():
    pairs = copies.propose(np.zeros(500, np.uint64), np.zeros((500, 48), np.uint8))
    assert len(pairs) < 5 * 500
    assert len(set(copies.components(500, pairs))) == 1
