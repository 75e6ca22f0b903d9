"""From a table of features to a score, a reason and the anchors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from ..shared.anchors import anchor_count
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
        params, is_rest = self.params, table.flag("is_rest")
        odds = self.odds(table, lambda models: models.label, table.columns)
        is_judged = table.flag("by_sight") | ~np.isnan(table["inliers.odds"]) | is_rest
        own = np.where(is_judged, expit(self._calibrated(table, odds)), self.weights.prior)
        # To look like a majority that nothing has checked is weak proof.
        own = np.where(table.flag("by_sight") | table.flag("is_vouched_for"), own, own.clip(max=params.sure))
        score = np.where(table.flag("is_candidate"), is_judged * self._of_candidates(table, odds), own)

        excluded, is_excluded = np.zeros(table.pairs.image.max(initial=0) + 1), table.flag("is_excluded")
        np.maximum.at(excluded, table.pairs.image[is_excluded], score[is_excluded])
        score = np.where(is_rest, 1 - excluded[table.pairs.image], score)

        is_allowed, form = expit(np.nan_to_num(table["not_excluded"], nan=np.inf)), self._clear_form(table)
        objections = {
            # Any term may beat the class on an image of something else, so it is a reason only if needed.
            Objection.LOOK_ALIKE: (is_allowed < 0.5) & (score >= params.masked_from),
            Objection.EXCLUDED_CLASS: is_rest,
            Objection.NONE: ~is_judged,
            Objection.OTHER_FORM: form >= 0,
            Objection.OTHER_SUBJECT: table["text.over_things"] < -params.close,
        }
        objection = np.select(list(objections.values()), list(objections), Objection.UNLIKE_ANCHORS)
        return PairScores(odds, is_allowed * score, objection, form)

    def _of_candidates(self, table: FeatureTable, odds: np.ndarray) -> np.ndarray:
        features = candidate_features(table, odds)
        if table.multi_label:
            return expit(self.odds(table, lambda models: models.missing, features))
        other = self.odds(table, lambda models: models.other_class, features)
        excluded = self.odds(table, lambda models: models.excluded, features)
        return expit(np.where(table.flag("is_excluded"), excluded, other))

    def _calibrated(self, table: FeatureTable, odds: np.ndarray) -> np.ndarray:
        """The scores of a class that the model hardly knows are drawn towards a half. None crosses it."""
        factor = self.odds(table, lambda models: models.confidence, class_features(table, odds))
        return np.where(odds > 0, odds * factor.clip(min=1 / self.params.decisive), odds)

    def anchors(self, table: FeatureTable, scores: PairScores, top_k: int) -> np.ndarray:
        """The best of each class among the labels that are believed, or failing those its likeliest ones."""
        anchor, score = np.zeros(len(table.pairs), bool), scores.score
        is_own = ~table.flag("is_candidate") & ~table.flag("is_rest")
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
    against = {
        name: x
        for name, x in table.columns.items()
        if name.startswith(("rivals.", "visual.", "rest.", "text.class", "text.over_things"))
    }
    fails = np.where(table.flag("is_excluded"), np.nan, log_expit(-best_own[image]))
    others = {"judge.own_label_fails": fails, "captions_agree": table["captions_agree"]}
    return fits | against | others


def class_features(table: FeatureTable, odds: np.ndarray) -> Features:
    pairs, is_own = table.pairs, ~table.flag("is_candidate")
    mean = pairs.total(expit(odds) * is_own) / pairs.total(is_own).clip(min=1)
    signs = {name: values for name, values in table.columns.items() if name.startswith("class.")}
    return signs | {"class.mean_score": mean[pairs.label]}
