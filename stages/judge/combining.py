"""The one place where the witnesses' word becomes a probability.

A label is right if the image passes four questions, and `score` is the product of the four chances:

region   does it lie where the class does at all?    the crowd and sight
subject  is it the class, and not a neighbour?       sight
form     is it the thing, and not a dish or a map?   sight
unlike   is it none of the user's rivals?            sight and the captions
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from . import sight
from .inputs import Pairs
from .settings import JudgeSettings

_PRIOR_STEPS = 12


@dataclass(frozen=True)
class Chances:
    """For each pair, the chance of passing each question. It is 1 where no witness asks."""

    region: np.ndarray
    subject: np.ndarray
    form: np.ndarray
    unlike: np.ndarray

    @property
    def score(self) -> np.ndarray:
        return self.region * self.subject * self.form * self.unlike


def combine(
    pairs: Pairs,
    crowd: np.ndarray,
    veto: np.ndarray,
    seen: sight.Testimony,
    checked: np.ndarray,
    settings: JudgeSettings,
) -> Chances:
    """`crowd` and `veto` are log odds, with NaN where that witness abstains.

    `checked` says for each class whether sight or its captions showed that its crowd is what it means.
    """
    region = region_chance(crowd, seen, settings)
    # To look like an unchecked majority is weak proof, so there the chances above a half are drawn in.
    drawn_in = np.minimum(region, 0.5 + (region - 0.5) * (2 * settings.majority_trust - 1))
    region = np.where(checked[pairs.label], region, drawn_in)
    subject = with_class_prior(pairs, seen.subject, region, settings)
    form = with_class_prior(pairs, seen.form, region * subject, settings)
    # Two witnesses to one question share the say, since both go by the same looks.
    both = (veto + seen.unlike) / 2
    unlike = expit(np.where(np.isnan(both), np.fmax(veto, seen.unlike), both))
    return Chances(region, subject, form, np.nan_to_num(unlike, nan=1))


def region_chance(crowd: np.ndarray, seen: sight.Testimony, settings: JudgeSettings) -> np.ndarray:
    """With neither witness, it is the share of web labels that is taken to be right before any evidence."""
    crowd = crowd.clip(-settings.most_crowd_odds, settings.most_crowd_odds)
    alone = np.nan_to_num(settings.crowd_alone * crowd, nan=logit(settings.prior_share))
    together = settings.region_bias + settings.region_sight * seen.subject
    together += settings.region_crowd * np.nan_to_num(crowd)
    return expit(np.where(seen.speaks, together, alone))


def with_class_prior(
    pairs: Pairs, odds: np.ndarray, weights: np.ndarray, settings: JudgeSettings
) -> np.ndarray:
    """Chances from log odds, given each class's share of right images, which EM estimates from those odds.

    So a weak sign counts for little in a class that is otherwise clean, and for much in one that is full of
    such images (Saerens et al., Neural Computation 2002). `weights` say how far each pair is still in play.
    """
    odds = np.where(np.isnan(odds), np.inf, odds)
    imagined, share = settings.prior_weight, np.full(pairs.classes, settings.prior_share)
    for _ in range(_PRIOR_STEPS):
        chance = expit(odds + logit(share)[pairs.label])
        share = (pairs.total(weights * chance) + imagined * settings.prior_share) / (
            pairs.total(weights) + imagined
        )
    return expit(odds + logit(share)[pairs.label])
