"""From a table of features to a score, a reason and the anchors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from ..numerics.anchors import anchor_count
from .extractor import FeatureTable
from .inputs import Features
from .model import Linear, Models, Weights
from .outcomes import Objection
from .params import PARAMS, Params
from .prompts import FORMS


@dataclass(frozen=True)
class PairScores:
    """Each has one entry for each row of the table."""

    odds: np.ndarray
    """The log odds by the weights alone, as if the image had come with this label."""
    score: np.ndarray
    objection: np.ndarray
    """The `Objection` that weighs most against the pair, whether or not it prevails."""
    form: np.ndarray
    """The place among `FORMS` of the form that the image clearly has, or -1."""


class Judge:
    def __init__(self, weights: Weights, params: Params = PARAMS) -> None:
        self.weights, self.params = weights, params

    def score(self, table: FeatureTable) -> PairScores:
        params, is_candidate = self.params, table.flag("is_candidate")
        odds = self.odds(table, lambda models: models.label, table.columns)
        is_judged = table.flag("by_sight") | ~np.isnan(table["inliers.odds"])
        own = np.where(is_judged, expit(self._calibrated(table, odds)), params.prior)
        # To look like a majority that nothing has checked is weak proof.
        own = np.where(table.flag("by_sight") | table.flag("is_vouched_for"), own, own.clip(max=params.sure))

        def of_candidates(models: Models) -> Linear:
            return models.missing if table.multi_label else models.other_class

        other = is_judged * expit(self.odds(table, of_candidates, candidate_features(table, odds)))
        is_allowed = expit(np.nan_to_num(table["not_excluded"], nan=np.inf))
        form = self._clear_form(table)
        objections = {
            Objection.LOOK_ALIKE: is_allowed < 0.5,
            Objection.NONE: ~is_judged,
            Objection.OTHER_FORM: form >= 0,
            Objection.OTHER_SUBJECT: table["text.over_things"] < -params.close,
        }
        objection = np.select(list(objections.values()), list(objections), Objection.UNLIKE_ANCHORS)
        return PairScores(odds, is_allowed * np.where(is_candidate, other, own), objection, form)

    def _calibrated(self, table: FeatureTable, odds: np.ndarray) -> np.ndarray:
        """The scores of a class that the model hardly knows are drawn towards a half. None crosses it."""
        factor = self.odds(table, lambda models: models.confidence, class_features(table, odds))
        return np.where(odds > 0, odds * factor.clip(min=1 / self.params.decisive), odds)

    def anchors(self, table: FeatureTable, scores: PairScores, top_k: int) -> np.ndarray:
        """The best of each class among the labels that are believed, or failing those its likeliest ones."""
        anchor, is_own, score = np.zeros(len(table.pairs), bool), ~table.flag("is_candidate"), scores.score
        for members in table.pairs.members:
            if len(at := members[is_own[members]]):
                of_seeds = np.quantile(score[at], 1 - self.params.seed_share)
                believed = at[score[at] >= min(self.params.anchor_from, of_seeds)]
                order = np.argsort(-scores.odds[believed], kind="stable")
                anchor[believed[order[: anchor_count(len(at), top_k)]]] = True
        return anchor

    def odds(
        self, table: FeatureTable, chosen: Callable[[Models], Linear], features: Features, family: str = ""
    ) -> np.ndarray:
        """By the model with sight or the one without, whichever fits each pair."""
        both = (self.weights.with_sight, self.weights.without_sight)
        either = (chosen(models).odds(features, len(table.pairs), family) for models in both)
        return np.where(table.flag("by_sight"), *either)

    def _clear_form(self, table: FeatureTable) -> np.ndarray:
        features, named = kind_features(table), np.full(len(table.pairs), -1)
        for form, model in self.weights.kinds.items():
            place, chance = list(FORMS).index(form), expit(model.odds(features, len(named)))
            named[(table["form"] == place) & (chance >= self.params.named_precision)] = place
        return named


def kind_features(table: FeatureTable) -> Features:
    """Those of the forms, turned so that they are higher where the image has the form."""
    margins = {name: -values for name, values in table.columns.items() if name.startswith("form.")}
    return margins | {"form.clearest": table["form_evidence"]}


def candidate_features(table: FeatureTable, odds: np.ndarray) -> Features:
    """A candidate passes the same judge as any pair. Its odds are then weighed against the prior."""
    image, is_own = table.pairs.image, ~table.flag("is_candidate")
    best_own = np.full(image.max(initial=0) + 1, -PARAMS.decisive, np.float64)
    np.maximum.at(best_own, image[is_own], odds[is_own])
    fits = {"judge.fits": log_expit(odds), "judge.odds": odds.clip(max=PARAMS.decisive)}
    if table.multi_label:
        return fits | {name: x for name, x in table.columns.items() if name.startswith("tags.")}
    against = {name: x for name, x in table.columns.items() if name.startswith(("rivals.", "visual."))}
    others = {"judge.own_label_fails": log_expit(-best_own[image]), "captions_agree": table["captions_agree"]}
    return fits | against | others


def class_features(table: FeatureTable, odds: np.ndarray) -> Features:
    pairs, is_own = table.pairs, ~table.flag("is_candidate")
    mean = pairs.total(expit(odds) * is_own) / pairs.total(is_own).clip(min=1)
    signs = {name: values for name, values in table.columns.items() if name.startswith("class.")}
    return signs | {"class.mean_score": mean[pairs.label]}
