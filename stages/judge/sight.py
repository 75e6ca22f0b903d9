"""The witness `sight`: does an image-text model see the class in the image, rather than a rival?

It asks three questions apart, since each has its own wrong answers: is it the right subject, is it the
thing itself and not a form of it, and is it none of what the user called `unlike`?
"""

from dataclasses import dataclass

import numpy as np

from .inputs import Pairs, Sightings
from .settings import JudgeSettings
from .spreading import Kernel, spread

_SMALLEST_CORE = 3
_CORE_MARGINS, _CORE_OVER_THINGS = (-1, 4), (0, 12)
"""The ranges within which the weights of these two leads were fitted."""


@dataclass(frozen=True)
class Testimony:
    """Log odds for each pair, before the class's share of right images is counted. NaN is abstention."""

    subject: np.ndarray
    form: np.ndarray
    unlike: np.ndarray
    merit: np.ndarray
    """From about -1 to 1: how good an example of its class the image is."""

    @property
    def speaks(self) -> np.ndarray:
        return ~np.isnan(self.subject)


def synonyms(leads: np.ndarray, merit: np.ndarray, settings: JudgeSettings) -> np.ndarray:
    """Which cousins win even on the class's best images. A real rival takes the worse ones.

    `leads` is N x R: each cousin's logit less the class's. `merit` ranks the N images.
    """
    count = max(settings.fewest_images, round(settings.synonym_sample * len(merit)))
    best = np.argsort(-merit, kind="stable")[:count]
    return (leads[best] > 0).mean(axis=0) > 0.5


def form_leads(
    worded: np.ndarray, bare: np.ndarray, wanted: np.ndarray, settings: JudgeSettings
) -> np.ndarray:
    """N x F: by how much each form beats the class.

    `worded` is the lead of "a toy dog" over "a photo of a dog", and `bare` that of "a toy" over "a photo".
    Any dog fits the first fairly well, so the second must bear it out. Forms that are `wanted` stand for
    the class, and the others must beat those too.
    """
    worded = worded - worded[:, wanted].max(axis=1, initial=0, keepdims=True)
    bare = bare - bare[:, wanted].max(axis=1, initial=0, keepdims=True)
    return np.where(wanted, -np.inf, worded + np.minimum(bare - settings.form_proof, 0))


def testify(
    pairs: Pairs, sightings: Sightings, looks: np.ndarray, defined: np.ndarray, settings: JudgeSettings
) -> Testimony:
    """`defined` says for each class whether anything but its bare name tells what it is."""
    margin = sightings.fit - sightings.rival_fit
    cores, known = _cores(pairs, sightings, settings), recognised(pairs, sightings, settings)
    heard = _heard(known, pairs.total(sightings.seen) > 0, defined)[pairs.label] & sightings.seen

    def of_core(values: np.ndarray) -> np.ndarray:
        """The best images of a class that the model cannot find are no yardstick. The other classes' are."""
        medians = _medians(values, cores)
        return np.where(known, medians, np.median(medians[known]) if known.any() else 0)

    core_fit, core_margin = of_core(sightings.fit), of_core(margin)
    core_over_things = of_core(sightings.fit - sightings.thing_fit)

    def squashed(*logits: np.ndarray) -> np.ndarray:
        return np.where(heard[:, None], np.tanh(np.column_stack(logits) / settings.logit_unit), np.nan)

    own = squashed(
        margin + settings.rival_slack,
        sightings.fit - core_fit[pairs.label] + settings.fit_slack,
        sightings.fit - sightings.unlike_fit,
    )
    around = spread(Kernel(pairs, looks, 0, settings), own, settings)
    own = np.where(heard[:, None], own, around)
    (own_margin, own_fit, own_unlike), (margin_around, fit_around, unlike_around) = own.T, around.T

    form = squashed(sightings.fit - sightings.form_fit + settings.form_slack)
    form_around = spread(Kernel(pairs, looks, settings.between_classes, settings), form, settings)[:, 0]

    strictness = settings.core_margin * core_margin.clip(*_CORE_MARGINS)
    strictness += settings.core_over_things * core_over_things.clip(*_CORE_OVER_THINGS)
    subject = (
        settings.subject_bias
        + settings.subject_own * own_margin
        + settings.subject_spread * margin_around
        + settings.subject_fit * fit_around
        - strictness[pairs.label]
    )
    has_unlike = pairs.total(np.isfinite(sightings.unlike_fit)) > 0
    unlike = np.where(has_unlike[pairs.label], (own_unlike + unlike_around) / 2, np.nan)
    merit = np.fmin(np.minimum((own_margin + own_fit + margin_around + fit_around) / 4, form_around), unlike)
    # A lone poster has no neighbours to bear it out, so a clear lead of a form counts by itself.
    form_lead = np.nan_to_num(sightings.form_fit - sightings.fit - settings.clear_form).clip(min=0)
    form_odds = settings.form_weight * form_around - settings.form_own * form_lead
    return Testimony(subject, form_odds, settings.unlike_weight * unlike, merit)


def recognised(pairs: Pairs, sightings: Sightings, settings: JudgeSettings) -> np.ndarray:
    """For each class, whether the model finds it at least in its best images."""
    cores = _cores(pairs, sightings, settings)
    stands_out = _medians(sightings.fit - sightings.usual_fit, cores) >= settings.recognised_over_usual
    return stands_out & (_medians(sightings.fit - sightings.rival_fit, cores) >= settings.recognised_from)


def _medians(values: np.ndarray, cores: list[np.ndarray]) -> np.ndarray:
    return np.array([np.median(values[core]) if len(core) else np.nan for core in cores])


def _cores(pairs: Pairs, sightings: Sightings, settings: JudgeSettings) -> list[np.ndarray]:
    """The best third of what was seen of each class; or those that hold their own, if they are fewer."""
    margin, was_seen, cores = sightings.fit - sightings.rival_fit, sightings.seen, []
    for members in pairs.members:
        seen = members[was_seen[members]]
        count = min(len(seen) // 3, (margin[seen] > -settings.rival_slack).sum())
        best_first = seen[np.argsort(-(sightings.fit[seen] + margin[seen]), kind="stable")]
        cores.append(best_first[: max(count, _SMALLEST_CORE)])
    return cores


def _heard(recognised: np.ndarray, seen: np.ndarray, defined: np.ndarray) -> np.ndarray:
    """The classes on which sight speaks.

    A model that knows under half of the classes does not understand the set. If it knows most, then a
    class that it cannot find has no right images, unless all that it had to go by was an unknown name.
    """
    share = recognised.sum() / max(seen.sum(), 1)
    return (recognised & (share >= 0.5)) | (defined & (share > 0.5))
