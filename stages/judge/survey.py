"""What all witnesses go by: each class's best images and its crowd, and how to measure against them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logit

from ..numerics.anchors import anchor_count
from . import caption, crowd
from .case import Case
from .inputs import Pairs
from .settings import SETTINGS
from .sight import Sight
from .spreading import Kernel, spread

_FEWEST_BEST = 3
_LEAST_SPREAD = 0.2
_FURTHEST_BELOW, _FURTHEST_ABOVE, _MOST_SPREADS = 15, 4, 16
"""Beyond so many logits, or spreads, an image is no more wrong or right, and must not move the others."""


@dataclass(frozen=True)
class Survey:
    """Its arrays have one entry for each pair, unless they say otherwise."""

    case: Case
    merit: np.ndarray
    """How good an example of its class the image is, on no fixed scale."""
    best: np.ndarray
    """The images that sight likes best in their class."""
    recognised: np.ndarray
    """For each class, whether sight finds it at least in those."""
    heard: np.ndarray
    """For each class, whether sight has a say."""
    ranking: np.ndarray
    """The captions' standard scores."""
    crowds: list[crowd.Testimony]
    """One for each class."""
    crowd_odds: np.ndarray
    is_guess: np.ndarray
    """A guess is judged against its class, and is no part of it."""
    earlier: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The features of the witnesses that have been heard so far."""

    @property
    def pairs(self) -> Pairs:
        return self.case.pairs

    @cached_property
    def sighted(self) -> np.ndarray:
        return self.heard[self.pairs.label]

    @cached_property
    def separation(self) -> np.ndarray:
        """How far the crowd of each pair's class stands from the outsiders, or 0 if it has none."""
        by_class = np.array([found.split.groups.separation if found.split else 0 for found in self.crowds])
        return by_class[self.pairs.label]

    def class_mean(self, values: np.ndarray, imagined: int = 0) -> np.ndarray:
        """For each pair, the mean of its class, as if that had so many more values at the set's mean."""
        known = ~np.isnan(values) & ~self.is_guess
        overall = values[known].mean() if known.any() else 0
        totals = self.pairs.total(np.where(known, values, 0)) + imagined * overall
        return (totals / (self.pairs.total(known) + imagined).clip(min=1))[self.pairs.label]

    def around(self, values: np.ndarray, across_classes: bool = False) -> np.ndarray:
        """Each value as the images that look alike predict it. NaN, for an unseen image, is filled in."""
        known = np.where(self.is_guess, np.nan, values)
        mean = np.nanmean(known) if across_classes else self.class_mean(values)
        kernel = Kernel(self.pairs, self.case.looks, SETTINGS.between_classes * across_classes)
        return mean + spread(kernel, (known - mean)[:, None])[:, 0]

    def steadied(self, values: np.ndarray) -> np.ndarray:
        """A model errs on single images, so those that look alike have twice the say of the image itself."""
        around = self.around(values)
        return (np.where(np.isnan(values), around, values) + 2 * around) / 3

    def of_best(self, values: np.ndarray) -> np.ndarray:
        """The median over the best images of each pair's class.

        Those of a class that sight cannot find are no yardstick, so it is held to the other classes'.
        """
        medians = _medians(self.pairs, values, self.best)
        usual = np.median(medians[self.recognised]) if self.recognised.any() else 0
        return np.where(self.recognised, medians, usual)[self.pairs.label]

    def shortfall(self, logits: np.ndarray) -> np.ndarray:
        """From -16 to 0: how far each pair falls short of its class's best, in spreads of the right images.

        Wrong images lie below the best, so the spread is taken from the images above them alone.
        That is what lets one set of weights serve every scrape and every model.
        """
        best = self.of_best(logits)
        steady = self.steadied(logits.clip(best - _FURTHEST_BELOW, best + _FURTHEST_ABOVE))
        gap = steady - self.of_best(steady)
        above = gap[(gap > 0) & ~self.is_guess]
        usual = np.sqrt(np.mean(above**2)) if len(above) else 1
        return (gap / max(usual, _LEAST_SPREAD)).clip(-_MOST_SPREADS, 0)

    def with_guesses(self, guesses: Pairs) -> "Survey":
        """The same survey, with these pairs after its own."""
        case, own, count = self.case, self.pairs, len(guesses)
        pairs = Pairs(np.append(own.image, guesses.image), np.append(own.label, guesses.label), own.classes)
        odds, nothing = np.full((2, count), np.nan)
        for found, at in zip(self.crowds, guesses.members, strict=True):
            if found.split and len(at):
                cosine = case.views.both(guesses.image[at])[1] @ found.split.direction
                odds[at] = _odds(found.split.groups.posterior(cosine))
        return replace(
            self,
            case=replace(case, pairs=pairs, captions=case.captions.padded(count)),
            merit=np.append(self.merit, nothing),
            best=np.append(self.best, np.zeros(count, bool)),
            ranking=np.append(self.ranking, nothing),
            crowd_odds=np.append(self.crowd_odds, odds),
            is_guess=np.append(self.is_guess, np.ones(count, bool)),
        )


def survey(case: Case, by_sight: np.ndarray, advance: Callable[[int], None] = lambda pairs: None) -> Survey:
    """`by_sight` says in logits how good an example of its class each seen image is."""
    pairs = case.pairs
    best, recognised, heard = np.zeros(len(pairs), bool), *np.zeros((2, pairs.classes), bool)
    if case.sight:
        over_things = _lead_over_things(pairs, case.sight)
        best = _best(pairs, by_sight, over_things)
        recognised = _recognised(pairs, case.sight, best, over_things)
        heard = _heard(recognised, pairs.total(best) > 0, case.sight)

    ranking, merit, crowd_odds = np.full((3, len(pairs)), np.nan)
    witness, crowds = crowd.Crowd(case.views, case.multi_label), []
    for label, at in enumerate(pairs.members):
        captions, images = case.captions[at], pairs.image[at]
        ranking[at] = caption.ranking(captions)
        if heard[label]:
            merit[at], seeds = by_sight[at] + np.nan_to_num(ranking[at]), best[at]
        else:
            has_words = not np.isnan(ranking[at]).all() or not len(at)
            merit[at] = ranking[at] if has_words else witness.typicality(images)
            seeds = _highest(merit[at], anchor_count(len(at), case.top_k))
        found = witness.testify(images, seeds, merit[at])
        # With no outsiders, any class falls into two halves. The split is real if the captions follow it.
        if found.split and found.basis == "worst_matches":
            found = found if caption.follows(captions, found.split.posterior >= 0.5) else crowd.Testimony()
        if found.split:
            crowd_odds[at] = _odds(found.split.posterior)
        crowds.append(found)
        advance(len(at))
    no_guesses = np.zeros(len(pairs), bool)
    return Survey(case, merit, best, recognised, heard, ranking, crowds, crowd_odds, no_guesses)


def _odds(chance: np.ndarray) -> np.ndarray:
    return logit(chance.clip(1e-6, 1 - 1e-6))


def _highest(merit: np.ndarray, count: int) -> np.ndarray:
    return np.isin(np.arange(len(merit)), np.argsort(-merit, kind="stable")[:count]) & ~np.isnan(merit)


def _medians(pairs: Pairs, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.array(
        [np.median(values[at[chosen[at]]]) if chosen[at].any() else np.nan for at in pairs.members]
    )


def _lead_over_things(pairs: Pairs, sight: Sight) -> np.ndarray:
    lead = sight.fit(pairs)
    for label, at, vectors in sight.by_class(pairs):
        lead[at] -= (vectors @ sight.things[~sight.own_things[label]].T).max(axis=1, initial=-1e3)
    return lead


def _best(pairs: Pairs, merit: np.ndarray, over_things: np.ndarray) -> np.ndarray:
    """The best quarter of what was seen of each class, but no more than hold their own against things."""
    best = np.zeros(len(pairs), bool)
    for at in pairs.members:
        count = min((~np.isnan(merit[at])).sum() // 4, (over_things[at] > SETTINGS.recognised_from).sum())
        best[at] = _highest(merit[at], max(count, _FEWEST_BEST))
    return best


def _recognised(pairs: Pairs, sight: Sight, best: np.ndarray, over_things: np.ndarray) -> np.ndarray:
    over_usual = _medians(pairs, sight.fit(pairs) - sight.usual_fit(pairs), best)
    holds_its_own = _medians(pairs, over_things, best) >= SETTINGS.recognised_from
    return holds_its_own & (over_usual >= SETTINGS.recognised_over_usual)


def _heard(recognised: np.ndarray, seen: np.ndarray, sight: Sight) -> np.ndarray:
    """A model that knows under half of the classes does not understand the set.

    If it knows most, then a class that it cannot find has no right images, unless all that it had to go by
    was an unknown name.
    """
    share = recognised.sum() / max(seen.sum(), 1)
    defined = np.array([subject.is_defined for subject in sight.subjects])
    return (recognised & (share >= 0.5)) | (seen & defined & (share > 0.5))
