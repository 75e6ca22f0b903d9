"""Fitting the judge's weights to tables of features whose truth is known, and measuring them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from common import FLICKR
from feature_tables import Example
from scipy.optimize import minimize
from scipy.special import expit

from capro.stages.judge.decide import Answers, Scored, Verdicts, decide
from capro.stages.judge.inputs import Features, Pairs
from capro.stages.judge.judge import Judge, candidate_features, class_features, kind_features
from capro.stages.judge.model import Linear, Models, Weights
from capro.stages.judge.params import PARAMS
from capro.stages.judge.prompts import FORMS
from capro.stages.judge.settings import VerdictSettings

_SCRAPE = 300
"""The weight of a set, with all its variants."""
_EITHER_SIGN = ("class.", "text.has_no_genus", "tags.one_of_several")
"""Any other feature is higher where the label is likelier, so its weight cannot be negative."""
_GRAPHIC = {"graphic", "text", "diagram", "map", "screen", "advert"}
SHOWN_AS = {
    "drawing": {"drawing"},
    "poster": _GRAPHIC,
    "screen": _GRAPHIC,
    "word": _GRAPHIC,
    "advert": {"advert"},
    "collage": {"collage", "montage"},
    "package": {"package", "product"},
    "toy": {"toy", "artefact", "replica"},
    "dish": {"dish"},
    "place": {"context"},
}
"""The words in the truth's `shows` that each form's name is right for."""


class Rows(NamedTuple):
    features: Features
    right: np.ndarray
    counted: np.ndarray
    weight: float


class Figures(NamedTuple):
    precision: float
    recall: float
    expected: float

    def __str__(self) -> str:
        return f"{self.precision:.3f} / {self.recall:.3f}"


def group_of(name: str) -> str:
    """Sets that share photos are left out together."""
    return "Flickr" if name in FLICKR else name


def fit(examples: Sequence[Example], without: Collection[str] = ()) -> Weights:
    """`without` names families of features that get no weight. The errors are left at 1."""
    models = [_fit_models([x for x in examples if x.is_blind == blind], without) for blind in (False, True)]
    seen = [x for x in examples if x.variant == "given"]
    names = sorted({x.name for x in examples})
    return Weights(
        with_sight=models[0],
        without_sight=models[1],
        kinds=_fit_kinds(seen, models[0].label),
        prior=round(float(np.mean([x.right[~x.table.flag("is_candidate")].mean() for x in seen])), 2),
        learned_from=names,
    )


def left_out(examples: Sequence[Example], without: Collection[str] = ()) -> dict[str, Weights]:
    """For each set, the weights that were learned without its group."""
    groups = {group_of(x.name) for x in examples}
    by_group = {g: fit([x for x in examples if group_of(x.name) != g], without) for g in sorted(groups)}
    return {x.name: by_group[group_of(x.name)] for x in examples}


def with_errors(weights: Weights, measured: Iterable[tuple[Example, Figures]]) -> Weights:
    """From the figures of sets, each by weights that did not see it."""
    ratios: dict[bool, list[float]] = {False: [1], True: [1]}
    for example, found in measured:
        ratios[example.is_blind].append((1 - found.precision) / (1 - found.expected))
    sighted, blind = ((round(min(x), 2), round(float(np.quantile(x, 0.9)), 2)) for x in ratios.values())
    return weights.model_copy(
        update={
            "with_sight": weights.with_sight.model_copy(update={"errors": sighted}),
            "without_sight": weights.without_sight.model_copy(update={"errors": blind}),
        }
    )


def scored(example: Example, weights: Weights) -> Scored:
    """As a run would store it, without the vectors."""
    table, scores = example.table, Judge(weights).score(example.table)
    is_candidate = table.flag("is_candidate")
    own, guessed = ~is_candidate | table.multi_label, is_candidate & (not table.multi_label)
    no = np.zeros(own.sum(), bool)
    return Scored(
        table.pairs[own],
        scores.score[own],
        scores.objection[own],
        anchor=no,
        own_label=example.as_given[own] | ~is_candidate[own] & (example.variant != "given"),
        is_mined=no,
        is_untagged=is_candidate[own],
        may_be_added=is_candidate[own],
        guesses=table.pairs[guessed],
        guess_score=scores.score[guessed],
        captions_agree=table.flag("captions_agree")[guessed],
        guessed_by_sight=table.flag("by_sight")[guessed],
        multi_label=table.multi_label,
        embeddings=np.zeros((0, 0)),
    )


def verdicts(example: Example, weights: Weights) -> Verdicts:
    found = scored(example, weights)
    return decide(found, found.score, Answers.none(), VerdictSettings())


def figures(example: Example, found: Verdicts) -> Figures:
    """As score.py has them."""
    kept = places(example, found.pairs[found.kept])
    right, expected = example.right[kept], float(found.score[found.kept].mean())
    return Figures(
        float(right.mean()), (right & example.as_given[kept]).sum() / example.right_as_given, expected
    )


def places(example: Example, pairs: Pairs) -> np.ndarray:
    return example.table.pairs.find(pairs.image, pairs.label)


def _fit_models(examples: Sequence[Example], without: Collection[str]) -> Models:
    shares = Counter(group_of(x.name) for x in examples)

    def learned(
        features: Callable[[Example], Features], counted: Callable[[Example], np.ndarray], is_rare: bool
    ) -> Linear:
        rows = [Rows(features(x), x.right, counted(x), _SCRAPE / shares[group_of(x.name)]) for x in examples]
        return logistic([row for row in rows if row.counted.any()], is_rare=is_rare)

    def weighed(example: Example) -> Features:
        unweighed = ("class", *without)
        return {
            x: y for x, y in example.table.columns.items() if "." in x and x.split(".")[0] not in unweighed
        }

    def is_judged(x: Example) -> np.ndarray:
        can_tell = x.table.flag("by_sight") | ~np.isnan(x.table["inliers.odds"])
        return can_tell & ~(x.table["not_excluded"] < 0)

    def is_own(x: Example) -> np.ndarray:
        return (
            is_judged(x) & ~x.table.flag("is_candidate") & x.variant.startswith(("given", "bare", "swapped"))
        )

    label = learned(weighed, is_own, is_rare=False)
    odds = {id(x): label.odds(x.table.columns, len(x.right)) for x in examples}

    def of_candidates(is_wanted: Callable[[Example], bool]) -> Linear:
        return learned(
            lambda x: candidate_features(x.table, odds[id(x)]),
            lambda x: is_judged(x) & x.table.flag("is_candidate") & is_wanted(x),
            is_rare=True,
        )

    signs = [
        Rows(
            class_features(x.table, odds[id(x)]),
            x.right,
            is_own(x) & (odds[id(x)] > 0),
            _SCRAPE / shares[group_of(x.name)],
        )
        for x in examples
    ]
    confidence = logistic(signs, factors=[odds[id(x)] for x in examples])
    return Models(
        label=label,
        other_class=of_candidates(lambda x: not (x.table.multi_label or x.variant.startswith("rest"))),
        excluded=of_candidates(lambda x: x.variant.startswith("rest")),
        missing=of_candidates(lambda x: x.table.multi_label),
        confidence=confidence,
        errors=(1, 1),
    )


def logistic(
    parts: Sequence[Rows], factors: Sequence[np.ndarray] | None = None, is_rare: bool = False
) -> Linear:
    """By penalised likelihood. With `factors`, the log odds are those times the linear function.

    Where a right row `is_rare`, as among candidates, the penalty shrinks with their share.
    """
    if not parts:
        return Linear(bias=-PARAMS.decisive, weights={})
    names = sorted(
        {x for part in parts for x, y in part.features.items() if not np.isnan(y[part.counted]).all()}
    )

    def matrix(part: Rows) -> np.ndarray:
        columns = (part.features.get(name, np.zeros(len(part.right))) for name in names)
        return np.nan_to_num(np.column_stack([*columns, np.ones(len(part.right))]))[part.counted]

    x, y = np.vstack(list(map(matrix, parts))), np.concatenate([p.right[p.counted] for p in parts])
    weight = np.concatenate([np.full(p.counted.sum(), p.weight / max(p.counted.sum(), 1)) for p in parts])
    mean = np.append(np.average(x[:, :-1], 0, weight), 0)
    # A feature that hardly varies in these sets must not get a huge weight for the next one.
    spread = np.sqrt(np.average((x - mean) ** 2, 0, weight)).clip(min=PARAMS.noise)
    x = (x - mean) / spread
    if factors is not None:
        x *= np.concatenate([factor[part.counted] for factor, part in zip(factors, parts, strict=True)])[
            :, None
        ]
    rarity = min(4 * np.average(y, weights=weight), 1) if is_rare else 1
    penalty = np.append(np.full(len(names), PARAMS.penalty * weight.sum() / _SCRAPE * rarity), 0)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds = x @ w
        value = weight @ (np.logaddexp(0, odds) - y * odds) + w @ (penalty * w) / 2
        return value, x.T @ (weight * (expit(odds) - y)) + penalty * w

    bounds = [*((None if name.startswith(_EITHER_SIGN) else 0, None) for name in names), (None, None)]
    found = minimize(loss, np.zeros(x.shape[1]), jac=True, bounds=bounds, options={"ftol": 1e-7}).x / spread
    weights = {name: float(f"{value:.4g}") for name, value in zip(names, found, strict=False) if value}
    return Linear(bias=round(float(found[-1] - found @ mean), 4), weights=weights)


def _fit_kinds(examples: Sequence[Example], label: Linear) -> dict[str, Linear]:
    """From the labels that would not be kept, of the sets whose truth says what an image shows."""
    told = [x for x in examples if set(x.shows) & set().union(*SHOWN_AS.values())]
    fails = [~x.table.flag("is_candidate") & (label.odds(x.table.columns, len(x.right)) < 0) for x in told]
    models = {}
    for place, form in enumerate(FORMS):
        parts = []
        for x, counted in zip(told, fails, strict=True):
            features = {
                name: y for name, y in kind_features(x.table).items() if name.endswith((form, "clearest"))
            }
            if (counted := counted & (x.table["form"] == place)).any():
                parts.append(Rows(features, np.isin(x.shows, list(SHOWN_AS[form])), counted, counted.sum()))
        if sum(part.right[part.counted].sum() for part in parts) >= PARAMS.fewest:
            models[form] = logistic(parts)
    return models
