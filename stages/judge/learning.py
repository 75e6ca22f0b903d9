"""Learning the combiner's weights from sets whose truth is known. No cleaning calls this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..numerics.vectors import unit
from . import fitting, guesses, missing
from .case import Case
from .combiner import BIAS, Features, Weights, on
from .inputs import Pairs
from .sight import Sight
from .witnesses.base import Question

_PAIRS_PER_SET = 400
"""Each set counts as this many pairs, whatever its size, since it is sets that differ."""
_PENALTY = 3.0
_VARIANT_WEIGHT = 0.3
_BLURS = (1.5, 3, 6)
_HIDDEN = (0, 0.1, 0.2, 0.4, 0.6, 0.8)
_FALSELY_RIGHT, _FALSELY_WRONG = 0.03, 0.005
"""How often the truth is allowed to err, so that its mistakes do not flatten the weights."""


@dataclass(frozen=True)
class Lesson:
    """The features of some pairs, and which of them are right."""

    features: Features
    sighted: np.ndarray
    right: np.ndarray
    weight: float
    label: np.ndarray


def lessons(case: Case, truth: Pairs) -> Iterator[Lesson]:
    """From a set as it is, and from the other scrapes that its images could have made."""
    for number, (variant, known) in enumerate(_variants(case, truth)):
        survey = fitting.survey_of(variant)
        is_right = known.find(variant.pairs.image, variant.pairs.label) >= 0
        if not case.multi_label:
            survey = survey.with_guesses(guesses.candidates(survey, is_right * 1.0))
        features = fitting.features_of(fitting.testimonies(survey))
        right = known.find(survey.pairs.image, survey.pairs.label) >= 0
        yield Lesson(features, survey.sighted, right, _VARIANT_WEIGHT if number else 1, survey.pairs.label)


def _variants(case: Case, truth: Pairs) -> Iterator[tuple[Case, Pairs]]:
    """The set itself, and fully tagged, nearly clean, mostly wrong, partly swapped, and pooled."""
    pairs, random = case.pairs, np.random.default_rng(0)
    is_right = truth.find(pairs.image, pairs.label) >= 0
    right, wrong = (random.permutation(np.flatnonzero(side)) for side in (is_right, ~is_right))

    def of(*places: np.ndarray) -> Case:
        at = np.sort(np.concatenate(places))
        return replace(case, pairs=pairs[at], captions=case.captions[at])

    yield case, truth
    if case.multi_label:
        complete = Pairs(
            np.append(truth.image, pairs.image[wrong]),
            np.append(truth.label, pairs.label[wrong]),
            pairs.classes,
        )
        yield replace(case, pairs=complete, captions=case.captions[right[:0]].padded(len(complete))), truth
    if len(wrong) > len(right) // 30:
        yield of(right, wrong[: len(right) // 30]), truth
        yield of(right[: max(len(wrong) // 2, 5 * pairs.classes)], wrong), truth
    if pairs.classes > 1 and not case.multi_label:
        label, swapped = pairs.label.copy(), right[: len(right) // 10]
        label[swapped] = (label[swapped] + random.integers(1, pairs.classes, len(swapped))) % pairs.classes
        yield replace(case, pairs=Pairs(pairs.image, label, pairs.classes)), truth
    if pairs.classes > 3 and case.sight and not case.multi_label:
        yield _pooled(case, case.sight, truth)


def _pooled(case: Case, sight: Sight, truth: Pairs) -> tuple[Case, Pairs]:
    """Every second class is forgotten, and its images are pooled under the class before it."""
    classes, stays = (case.pairs.classes + 1) // 2, truth.label % 2 == 0
    pooled = replace(
        case,
        pairs=Pairs(case.pairs.image, case.pairs.label // 2, classes),
        sight=replace(sight, subjects=sight.subjects[::2]),
    )
    return pooled, Pairs(truth.image[stays], truth.label[stays] // 2, classes)


def learn(taught: Sequence[Lesson]) -> Weights:
    """From the pairs on which sight has a say. No feature may count against itself."""
    chosen = [(lesson, np.flatnonzero(lesson.sighted)) for lesson in taught]
    names = {question: _spoken(question, chosen) for question in (Question.FORM, Question.SUBJECT)}
    names = {question: [BIAS, *found] for question, found in names.items() if found}
    return Weights(weights=dict(zip(names, _fit(chosen, list(names.values())), strict=True)))


def _fit(chosen: Sequence[tuple[Lesson, np.ndarray]], names: list[list[str]]) -> list[dict[str, float]]:
    """The weights of each factor of the product, from these pairs of these lessons."""
    designs = [np.vstack([_design(lesson, found)[at] for lesson, at in chosen]) for found in names]
    right = np.concatenate([lesson.right[at] for lesson, at in chosen])
    counts = np.concatenate([np.full(len(at), x.weight * _PAIRS_PER_SET / len(x.right)) for x, at in chosen])

    is_bias = np.array([name == BIAS for found in names for name in found])
    found = minimize(
        loss,
        np.where(is_bias, 2, 0.1),
        (designs, right, counts, _PENALTY * ~is_bias),
        "L-BFGS-B",
        jac=True,
        bounds=[(None if free else 0, None) for free in is_bias],
    )
    values = iter(found.x.round(3).tolist())
    return [{name: next(values) for name in own} for own in names]


def lessons_on_missing(case: Case, truth: Pairs) -> Iterator[Lesson]:
    """From a multi-label set's own tags, and from its truth with known shares hidden.

    A model that sees badly shows that nothing need be missing where classes blur.
    """
    if not case.multi_label:
        return
    random = np.random.default_rng(0)
    variants = [(case, 3)]
    variants += [(replace(case, pairs=truth[random.random(len(truth)) >= share]), 1) for share in _HIDDEN]
    variants += [(replace(_blurred(case, noise, random), pairs=truth), 1) for noise in _BLURS]
    for variant, weight in variants:
        for seen in (variant, replace(variant, sight=None)):
            listed = missing.shortlist(seen)
            right, label = truth.find(listed.pairs.image, listed.pairs.label) >= 0, listed.pairs.label
            yield Lesson(listed.features, np.ones(len(right), bool), right, weight, label)


def _blurred(case: Case, noise: float, random: np.random.Generator) -> Case:
    def blur(vectors: np.ndarray) -> np.ndarray:
        spread = noise * np.sqrt(vectors.astype(np.float32).var(axis=0).mean())
        return (vectors + spread * random.normal(size=vectors.shape)).astype(np.float32)

    sight = case.sight and replace(case.sight, vectors=blur(case.sight.vectors))
    return replace(case, looks=unit(blur(case.looks)), sight=sight)


def learn_missing(taught: Sequence[Lesson], without: Sequence[int] = ()) -> dict[str, dict[str, float]]:
    """Two fields of `Weights`. `without` has the numbers of some classes, which every lesson leaves out."""
    found = {}
    for field, has_sight in {"missing": True, "missing_without_sight": False}.items():
        own = [x for x in taught if x.features and ("sight" in x.features) == has_sight]
        chosen = [(x, np.flatnonzero(~np.isin(x.label, without))) for x in own]
        found[field] = _fit(chosen, [[BIAS, *own[0].features]])[0]
    return found


def loss(
    weights: np.ndarray,
    designs: Sequence[np.ndarray],
    right: np.ndarray,
    counts: np.ndarray,
    penalty: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The penalised log loss of a product of logistic functions, one for each design, and its gradient."""
    parts = np.split(weights, np.cumsum([design.shape[1] for design in designs])[:-1])
    chances = [expit(design @ part) for design, part in zip(designs, parts, strict=True)]
    passes = (1 - _FALSELY_RIGHT - _FALSELY_WRONG) * np.prod(chances, axis=0)
    likelihood = np.where(right, _FALSELY_RIGHT + passes, 1 - _FALSELY_RIGHT - passes)
    slope = counts * np.where(right, -passes, passes) / likelihood
    gradient = [design.T @ (slope * (1 - chance)) for design, chance in zip(designs, chances, strict=True)]
    return -counts @ np.log(likelihood) + penalty @ weights**2 / 2, np.concatenate(
        gradient
    ) + penalty * weights


def _spoken(question: Question, chosen: Sequence[tuple[Lesson, np.ndarray]]) -> list[str]:
    return sorted(
        {
            name
            for x, at in chosen
            for name, values in on(question, x.features).items()
            if (~np.isnan(values[at])).any()
        }
    )


def _design(lesson: Lesson, names: list[str]) -> np.ndarray:
    count = len(lesson.right)
    columns = {BIAS: np.ones(count), **lesson.features}
    return np.nan_to_num(np.column_stack([columns.get(name, np.zeros(count)) for name in names]))
