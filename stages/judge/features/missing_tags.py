"""Labels that the tags of multi-label data may have missed.

Each class is learned from its tagged images. The share that went untagged is read off the images that show
it most surely (Elkan and Noto, KDD 2008), so little is added where the tags are complete.
"""

import numpy as np
from scipy import sparse
from scipy.special import logit

from ...shared.vectors import blocks, sample
from ..embeddings import embeddings
from ..inputs import Features, JudgeInputs, Pairs
from ..params import Params


class _TagModel:
    """How well images fit classes: 0 for a class's usual tagged image, and -1 for the set's usual image."""

    def __init__(self, inputs: JudgeInputs, params: Params) -> None:
        own, self.sight = inputs.pairs, inputs.sight
        self.vectors = embeddings(inputs.sight.vectors if inputs.sight else inputs.vectors)
        count, width = self.vectors.shape
        self.tags = sparse.csr_array(
            (np.ones(len(own), np.float32), (own.image, own.label)), (count, own.classes)
        )
        self.blocks = list(blocks(count, max(2**21 // own.classes, 64)))
        self.rates = np.float32(self.tags.sum(axis=0) / count)
        gram, moments = params.ridge * np.eye(width), np.zeros((own.classes, width))
        for block in self.blocks:
            vectors = self.vectors[block].astype(np.float32)
            gram += vectors.T @ vectors
            moments += self.tags[block].T @ vectors - np.outer(self.rates, vectors.sum(axis=0))
        self.inverse, self.moments = np.linalg.inv(gram).astype(np.float32), moments.astype(np.float32)

        image, label = self.tags.nonzero()
        self.tagged = Pairs(image, label, own.classes)
        raw = np.concatenate([self._raw(x)[:, *self.tags[x].nonzero()] for x in self.blocks], axis=1)
        medians = [
            np.median(raw[:, at], axis=1) if len(at) else np.zeros(len(raw)) for at in self.tagged.members
        ]
        self.usual = np.stack(medians, axis=1)[:, None]
        self.unit = (self.usual - np.median(self._raw(sample(count, params.sample)), 1, keepdims=True)).clip(
            1e-6
        )
        self.of_tagged = (raw - self.usual[:, 0, self.tagged.label]) / self.unit[:, 0, self.tagged.label]

    def __call__(self, images: slice) -> np.ndarray:
        """M x N x C, by the other images' tags, and by sight if there is any."""
        return (self._raw(images) - self.usual) / self.unit

    def _raw(self, images: slice | np.ndarray) -> np.ndarray:
        """Ridge regression leaves each image out, so that its own tag is no evidence."""
        vectors = self.vectors[images].astype(np.float32)
        projected = vectors @ self.inverse
        leverage = np.einsum("nd,nd->n", projected, vectors)[:, None]
        own = self.tags[images].toarray() - self.rates
        by_tags = (projected @ self.moments.T - leverage * own) / (1 - leverage)
        if self.sight is None:
            return by_tags[None]
        seen, texts = self.sight.vectors[images], self.sight.texts
        return np.stack(
            [by_tags, seen @ texts.classes.T - np.median(seen @ texts.things.T, 1, keepdims=True)]
        )


def candidates(inputs: JudgeInputs, params: Params) -> tuple[Pairs, Features]:
    """The few untagged classes that each image may show, and what speaks for each."""
    model = _TagModel(inputs, params)
    pairs, fits = _best_untagged(model, params)
    tagged, of_tagged, fit = model.tagged, model.of_tagged.mean(axis=0), fits.mean(axis=0)

    # A photo with one tag is in the set because of it, so only those with more show how often one is given.
    has_another = (model.tags.sum(axis=1) > 1)[tagged.image]
    missed, odds = np.full(tagged.classes, np.nan), np.full(len(pairs), np.nan)
    for label, (at, known) in enumerate(zip(pairs.members, tagged.members, strict=True)):
        if len(known := known[has_another[known]]) >= params.fewest:
            missed[label], odds[at] = _untagged_odds(of_tagged[known], fit[at], params)
    # Tags are also rare among the surest images where the model cannot tell the class at all.
    clear = (tagged.total(of_tagged > -1) + 1) / (tagged.total(np.ones(len(tagged))) + 2)
    if not (can_tell := ~np.isnan(odds) & (clear >= params.sure)[pairs.label]).any():
        return pairs[can_tell], {}
    features = {
        **dict(zip(("by_tags", "by_sight"), fits.clip(-1, 1), strict=False)),
        "untagged_odds": odds,
        "missed_in_class": logit(missed)[pairs.label],
        "missed_in_set": np.full(len(pairs), logit(np.nanmean(missed))),
        "clearness": logit(clear).clip(max=params.close)[pairs.label],
    }
    return pairs[can_tell], {name: values[can_tell] for name, values in features.items()}


def _best_untagged(model: _TagModel, params: Params) -> tuple[Pairs, np.ndarray]:
    has_enough = model.tags.sum(axis=0) >= 2 * params.fewest
    found, most = [], min(params.candidates, len(has_enough))
    for block in model.blocks:
        fits = model(block)
        fit = np.where(has_enough & (model.tags[block].toarray() == 0), fits.mean(axis=0), -np.inf)
        best = np.argpartition(-fit, most - 1, axis=1)[:, :most]
        row, place = np.nonzero(np.take_along_axis(fit, best, axis=1) > -1)
        found.append((row + block.start, best[row, place], fits[:, row, best[row, place]]))
    image, label, fits = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
    return Pairs(image, label, len(has_enough)), fits


def _untagged_odds(tagged: np.ndarray, untagged: np.ndarray, params: Params) -> tuple[float, np.ndarray]:
    """From the fits of one class's images: the untagged share of the surest, and what that implies.

    That is the log odds that an untagged image which fits at least as well as this one shows the class.
    """
    order = np.argsort(-np.concatenate([untagged, tagged]), kind="stable")
    rates = (np.cumsum(order >= len(untagged)) + 0.5) / np.arange(2, len(order) + 2)
    surest, rate = rates[max(params.fewest, len(tagged) // 2) - 1], rates[np.argsort(order)[: len(untagged)]]
    chance = rate / (1 - rate) * (1 - surest) / surest
    return 1 - surest, logit(chance.clip(max=1)).clip(max=params.close)
