"""One class's verdicts from its anchors: the two groups, then the veto on look-alikes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from . import lookalikes, mixture
from .vectors import sample, unit
from .views import Views

MIN_IMAGES = 6
_MIN_OUTSIDERS = 10
_OUTSIDERS = 4096
_MIN_CORRECTED_DROPS, _CONFIDENT = 3, 0.9
_VETO_FROM = 0.2
"""Images less likely than this are already out, and would only distract the veto."""
_VETO_ODDS = 2.0
"""A look-alike does more harm than a lost image, so an image needs these odds to pass the veto."""

Basis = Literal["outsiders", "worst_matches", "none"]


@dataclass(frozen=True)
class Evidence:
    """What `match` found for each of a class's images. NaN stands for none."""

    images: np.ndarray
    anchor: np.ndarray
    fit: np.ndarray
    caption_fit: np.ndarray
    margin: np.ndarray
    names_rival: np.ndarray
    said: np.ndarray


@dataclass(frozen=True)
class Judgement:
    score: np.ndarray
    vetoed: np.ndarray
    """Where the veto set the score."""
    basis: Basis
    """What showed how a non-member scores."""
    split: mixture.Split | None = None


class Judge:
    def __init__(self, views: Views) -> None:
        self.views = views
        self.panel = sample(len(views.vectors), _OUTSIDERS)
        self.panel_views = views.both(self.panel)

    def __call__(self, evidence: Evidence) -> Judgement:
        count = len(evidence.images)
        unjudged = Judgement(np.full(count, 0.5), np.zeros(count, bool), "none")
        if count < MIN_IMAGES or not evidence.anchor.any():
            return unjudged
        inside = self.views.both(evidence.images)
        outsiders = np.flatnonzero(~np.isin(self.panel, evidence.images))
        basis: Basis = "outsiders" if len(outsiders) >= _MIN_OUTSIDERS else "worst_matches"
        if basis == "worst_matches":
            by_fit = np.argsort(np.nan_to_num(evidence.fit, nan=np.inf), kind="stable")
            outsiders = by_fit[: max(2, count // 4)]
        smooth, sharp = zip(inside, self.panel_views if basis == "outsiders" else inside, strict=True)
        split = mixture.split([smooth, smooth, sharp, sharp], outsiders, evidence.anchor, evidence.said)
        posterior = split.posterior
        if basis == "worst_matches" and not _captions_agree(evidence, posterior):
            return unjudged
        veto = self._veto(evidence, posterior)
        score = np.where(np.isnan(evidence.said), np.minimum(posterior, veto), evidence.said)
        return Judgement(score, veto < posterior, basis, split)

    def _veto(self, evidence: Evidence, posterior: np.ndarray) -> np.ndarray:
        veto, rows = np.ones(len(posterior)), np.flatnonzero(posterior > _VETO_FROM)
        has_caption, said = ~np.isnan(evidence.caption_fit[rows]), evidence.said[rows]
        named = evidence.names_rival[rows] & has_caption
        # Only a drop among the confidently kept shows a look-alike. One at the border shows a stray.
        corrected = ((said == 0) & (posterior[rows] > _CONFIDENT)).sum() >= _MIN_CORRECTED_DROPS
        if len(rows) < MIN_IMAGES or not (named.any() or corrected):
            return veto
        images = unit(self.views.centred(evidence.images[rows]))
        images -= images.mean(axis=0)
        if named.any() and lookalikes.looks_different(images[has_caption], named[has_caption]):
            margin = evidence.margin[rows]
            seeds = lookalikes.text_seeds(margin, named, has_caption)
            chance = lookalikes.belonging(images, seeds, said, (margin, named, has_caption))
        elif corrected:
            chance = lookalikes.belonging(images, np.where(evidence.anchor[rows], 1.0, np.nan), said)
        else:
            return veto
        veto[rows] = chance / (chance + _VETO_ODDS * (1 - chance))
        return veto


def _captions_agree(evidence: Evidence, posterior: np.ndarray) -> bool:
    """With no outsiders, any class falls into two halves. The split is real if the captions follow it."""
    has_caption = ~np.isnan(evidence.caption_fit)
    return lookalikes.ranks_higher(evidence.caption_fit[has_caption], posterior[has_caption] >= 0.5, 0.001)
