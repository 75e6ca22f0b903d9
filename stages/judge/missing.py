"""Labels that the tags of multi-label data have missed.

The tags are right more often than not, and silent on much. So each class is learned from its tagged images,
and the share that went untagged is read off the images that show it most surely (Elkan and Noto, KDD 2008).
Nothing here holds a number for every image and class.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.optimize import isotonic_regression
from scipy.special import logit

from ..numerics.vectors import blocks, sample
from .case import Case
from .inputs import Pairs

_PANEL, _SIGHT_SAMPLE = 2000, 10_000
_RIDGE = 10.0
_SHORTLISTED_FROM, _MOST_PER_IMAGE = -1.2, 10
_FEWEST_TAGS = 10
"""With fewer, neither a class's looks nor the share that its tags miss can be told."""


@dataclass(frozen=True)
class Shortlist:
    pairs: Pairs
    features: dict[str, np.ndarray]
    """The higher, the likelier is the pair."""


class _Evidence:
    """How well images fit classes, by the other images' tags and by sight.

    On both measures 0 is a class's usual tagged image, and -1 an image that has nothing of it.
    """

    def __init__(self, case: Case, tags: sparse.csr_array) -> None:
        self.case, self.tags = case, tags
        count, width = case.looks.shape
        self.rates = np.float32(tags.sum(axis=0) / count)
        self.centre = case.looks[sample(count, _SIGHT_SAMPLE)].mean(axis=0, dtype=np.float32)
        gram, moments = _RIDGE * np.eye(width), np.zeros((tags.shape[1], width))
        for block in blocks(count):
            looks = self._looks(block)
            gram += looks.T @ looks
            moments += tags[block].T @ looks - np.outer(self.rates, looks.sum(axis=0))
        self.inverse, self.moments = np.linalg.inv(gram).astype(np.float32), moments.astype(np.float32)
        self.to_sight = self._estimate_of_sight()

        image, label = tags.nonzero()
        tagged = Pairs(image, label, tags.shape[1])
        own, panel = self._of_tagged(), self._raw(sample(count, _PANEL))
        self.usual = np.stack(
            [np.median(own[:, at], axis=1) if len(at) else np.zeros(2) for at in tagged.members], axis=1
        )[:, None].astype(np.float32)
        self.unit = (self.usual - np.quantile(panel, 0.25, axis=1, keepdims=True)).clip(min=1e-6)
        self.tagged, self.panel = tagged, self._scaled(panel)
        self.of_tagged = ((own - self.usual[:, 0, tagged.label]) / self.unit[:, 0, tagged.label]).clip(
            -1, 0.5
        )

    def __call__(self, images: slice) -> np.ndarray:
        """2 x N x C."""
        return self._scaled(self._raw(images))

    def _scaled(self, raw: np.ndarray) -> np.ndarray:
        return ((raw - self.usual) / self.unit).clip(-1, 0.5)

    def _looks(self, images: slice | np.ndarray) -> np.ndarray:
        return self.case.looks[images].astype(np.float32) - self.centre

    def _raw(self, images: slice | np.ndarray) -> np.ndarray:
        """Ridge regression leaves each image out, so that its own tag is no evidence."""
        looks, sight = self._looks(images), self.case.sight
        projected = looks @ self.inverse
        leverage = np.einsum("nd,nd->n", projected, looks)[:, None]
        own = self.tags[images].toarray() - self.rates
        by_tags = (projected @ self.moments.T - leverage * own) / (1 - leverage)
        if sight is None or self.to_sight is None:
            return np.stack([by_tags, by_tags])
        row, vectors = sight.row[images], looks @ self.to_sight[1:] + self.to_sight[0]
        vectors[row >= 0] = sight.vectors[row[row >= 0]]
        usual_fit = np.median(vectors @ sight.things.T, axis=1, keepdims=True)
        return np.stack([by_tags, vectors @ sight.classes.T - usual_fit])

    def _of_tagged(self) -> np.ndarray:
        parts = (self._raw(block)[:, *self.tags[block].nonzero()] for block in _row_blocks(self.tags))
        return np.concatenate(list(parts), axis=1)

    def _estimate_of_sight(self) -> np.ndarray | None:
        """The offset and then the matrix that give sight's vector for an image that it has not seen."""
        if (sight := self.case.sight) is None:
            return None
        seen = np.flatnonzero(sight.row >= 0)
        seen = seen[sample(len(seen), _SIGHT_SAMPLE)]
        design = np.column_stack([np.ones(len(seen), np.float32), self._looks(seen)])
        gram = design.T @ design + 0.1 * np.eye(design.shape[1], dtype=np.float32)
        return np.linalg.solve(gram, design.T @ sight.vectors[sight.row[seen]])


def shortlist(case: Case) -> Shortlist:
    """The few untagged classes that each image may show, and what speaks for each."""
    own = case.pairs
    entries = np.ones(len(own), np.float32), (own.image, own.label)
    evidence = _Evidence(case, sparse.csr_array(entries, (len(case.looks), own.classes)))
    tagged, tags = evidence.tagged, evidence.tagged.total(np.ones(len(own)))
    pairs, (by_tags, by_sight) = _best_untagged(evidence, tags >= _FEWEST_TAGS)

    # A photo with one tag is in the set because of it, so only those with more show how often one is given.
    has_another = (evidence.tags.sum(axis=1) > 1)[tagged.image]
    of_tagged, odds = evidence.of_tagged.sum(axis=0), np.zeros(len(pairs))
    missed = np.full(own.classes, np.nan)
    for label, (at, known) in enumerate(zip(pairs.members, tagged.members, strict=True)):
        if len(known := known[has_another[known]]) >= _FEWEST_TAGS / 2:
            missed[label], odds[at] = _missed(of_tagged[known], by_tags[at] + by_sight[at])

    if not (can_tell := ~np.isnan(missed[pairs.label])).any():
        return Shortlist(pairs[can_tell], {})

    # Tags are also rare among the surest images where the model cannot tell the classes at all.
    middle = np.median(evidence.panel.sum(axis=0), axis=0)
    unseen = (tagged.total(of_tagged < middle[tagged.label]) + 0.5) / (tags + 5)
    features = {
        "tags": by_tags,
        "neighbours": _neighbours_tags(case, evidence.tags, pairs),
        "untagged_odds": odds,
        "missed_in_class": logit(missed)[pairs.label],
        "missed_in_set": np.full(len(pairs), logit(np.nanmean(missed))),
        "clearness": np.full(len(pairs), -logit(unseen[tags >= _FEWEST_TAGS]).mean()).clip(max=4.5),
    }
    if case.sight:
        features |= {"sight": by_sight, "agreement": 3 * _agreement(evidence.panel)[pairs.label]}
    return Shortlist(pairs[can_tell], {name: values[can_tell] for name, values in features.items()})


def _row_blocks(tags: sparse.csr_array) -> list[slice]:
    return list(blocks(tags.shape[0], max(2**21 // tags.shape[1], 64)))


def _best_untagged(evidence: _Evidence, has_enough_tags: np.ndarray) -> tuple[Pairs, np.ndarray]:
    found, most = [], min(_MOST_PER_IMAGE, len(has_enough_tags))
    for block in _row_blocks(evidence.tags):
        both = evidence(block)
        fit = np.where(has_enough_tags & (evidence.tags[block].toarray() == 0), both.sum(axis=0), -np.inf)
        best = np.argpartition(-fit, most - 1, axis=1)[:, :most]
        row, place = np.nonzero(np.take_along_axis(fit, best, axis=1) > _SHORTLISTED_FROM)
        found.append((row + block.start, best[row, place], both[:, row, best[row, place]]))
    image, label, both = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
    return Pairs(image, label, len(has_enough_tags)), both


def _missed(tagged: np.ndarray, untagged: np.ndarray) -> tuple[float, np.ndarray]:
    """From the fits of one class's images: the share that its tags miss, and each untagged one's log odds.

    Where a share m of the members is untagged, there are m / (1 - m) of those for each tagged one.
    """
    order = np.argsort(-np.concatenate([untagged, tagged]), kind="stable")
    is_tagged = (order >= len(untagged)) * 1.0
    surest = max(_FEWEST_TAGS // 2, len(tagged) // 2)
    missed = 1 - (is_tagged[:surest].sum() + 0.5) / (surest + 1)
    counted = np.concatenate([untagged, tagged])[order] > _SHORTLISTED_FROM
    rate = np.zeros(len(order))
    if counted.any():
        around = uniform_filter1d(is_tagged[counted], max(_FEWEST_TAGS, len(tagged) // 4))
        rate[order[counted]] = isotonic_regression(around, increasing=False).x
    chance = missed / (1 - missed) * rate / (1 - rate).clip(min=1e-6)
    return missed, logit(chance[: len(untagged)].clip(0.003, 0.9))


def _neighbours_tags(case: Case, tags: sparse.csr_array, pairs: Pairs) -> np.ndarray:
    """How much of each pair's tag the image's neighbours carry, beside those of the class's tagged images."""
    around = sparse.csr_array(case.views.smoother @ tags)
    usual = around.multiply(tags).sum(axis=0) / tags.sum(axis=0).clip(min=1)
    return (around[pairs.image, pairs.label] / usual[pairs.label].clip(min=1e-6)).clip(0, 1.5)


def _agreement(panel: np.ndarray) -> np.ndarray:
    """For each class, the correlation of the two measures. It is low where the tag means something else."""
    centred = panel - panel.mean(axis=1, keepdims=True)
    return np.prod(centred, axis=0).mean(axis=0) / np.prod(centred.std(axis=1), axis=0).clip(min=1e-9)
