"""Learning the combiner's weights from sets whose truth is known. No cleaning calls this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from . import fitting, guesses
from .case import Case
from .combiner import BIAS, Features, Weights, on
from .inputs import Pairs
from .sight import Sight
from .witnesses.base import Question

_PAIRS_PER_SET = 400
"""Each set counts as this many pairs, whatever its size, since it is sets that differ."""
_PENALTY = 3.0
_VARIANT_WEIGHT = 0.3
_FALSELY_RIGHT, _FALSELY_WRONG = 0.03, 0.005
"""How often the truth is allowed to err, so that its mistakes do not flatten the weights."""


@dataclass(frozen=True)
class Lesson:
    """The features of some pairs, and which of them are right."""

    features: Features
    sighted: np.ndarray
    right: np.ndarray
    weight: float


def lessons(case: Case, truth: Pairs) -> Iterator[Lesson]:
    """From a set as it is, and from the other scrapes that its images could have made."""
    for number, (variant, known) in enumerate(_variants(case, truth)):
        survey = fitting.survey_of(variant)
        is_right = known.find(variant.pairs.image, variant.pairs.label) >= 0
        survey = survey.with_guesses(guesses.candidates(survey, is_right * 1.0))
        features = fitting.features_of(fitting.testimonies(survey))
        right = known.find(survey.pairs.image, survey.pairs.label) >= 0
        yield Lesson(features, survey.sighted, right, _VARIANT_WEIGHT if number else 1)


def _variants(case: Case, truth: Pairs) -> Iterator[tuple[Case, Pairs]]:
    """The set itself, nearly clean, mostly wrong, with some labels swapped, and with classes pooled."""
    pairs, random = case.pairs, np.random.default_rng(0)
    is_right = truth.find(pairs.image, pairs.label) >= 0
    right, wrong = (random.permutation(np.flatnonzero(side)) for side in (is_right, ~is_right))

    def of(*places: np.ndarray) -> Case:
        at = np.sort(np.concatenate(places))
        some = Pairs(pairs.image[at], pairs.label[at], pairs.classes)
        return replace(case, pairs=some, captions=case.captions[at])

    yield case, truth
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
    designs = [np.vstack([_design(lesson, found)[at] for lesson, at in chosen]) for found in names.values()]
    right = np.concatenate([lesson.right[at] for lesson, at in chosen])
    counts = np.concatenate([np.full(len(at), x.weight * _PAIRS_PER_SET / len(x.right)) for x, at in chosen])

    is_bias = np.array([name == BIAS for found in names.values() for name in found])
    found = minimize(
        loss,
        np.where(is_bias, 2, 0.1),
        (designs, right, counts, _PENALTY * ~is_bias),
        "L-BFGS-B",
        jac=True,
        bounds=[(None if free else 0, None) for free in is_bias],
    )
    values = iter(found.x.round(3).tolist())
    return Weights(
        weights={question: {name: next(values) for name in own} for question, own in names.items()}
    )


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
