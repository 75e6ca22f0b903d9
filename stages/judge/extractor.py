"""From the vectors of a set to its table of features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..shared.vectors import BLOCK, blocks, sample
from .class_stats import ClassStats
from .features import caption, exclusions, form, missing_tags, rest, rivals, text_fit, visual
from .features.inliers import Inliers, Views
from .inputs import Features, JudgeInputs, Pairs
from .params import PARAMS, Params


@dataclass(frozen=True)
class FeatureTable:
    """The labels that the images came with, followed by candidates: other classes that they may show.

    A column named `family.feature` is weighed, and one named `class.sign` is the same throughout a class.
    """

    pairs: Pairs
    columns: Features
    multi_label: bool

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self.pairs), np.nan, np.float32)

    def flag(self, name: str) -> np.ndarray:
        return self[name] == 1


@dataclass
class _Class:
    places: np.ndarray
    """Its pairs. A sample of them, which stands for the class, comes first."""
    size: int
    """Of that sample."""
    caption_score: np.ndarray
    centre: np.ndarray | None = None
    """By sight, if that has a say."""
    medium: str | None = None
    inliers: Inliers | None = None
    """Where it has none, or there are captions."""


class FeatureExtractor:
    """Each class is measured by its own images and its own words. The others matter only as rivals."""

    def __init__(self, params: Params = PARAMS) -> None:
        self.params = params

    def fit(self, inputs: JudgeInputs) -> "FeatureExtractor":
        self.inputs = inputs
        self.classes = [self._fit_class(label) for label in range(inputs.pairs.classes)]
        return self

    def refit_class(self, label: int) -> Features:
        """The features of one class's own pairs, at the cost of its images alone."""
        self.classes[label] = self._fit_class(label)
        features = self._of_class(label, np.zeros(0, np.int64))
        return {name: values[np.argsort(self.classes[label].places)] for name, values in features.items()}

    def transform(self, advance: Callable[[int], None] = lambda pairs: None) -> FeatureTable:
        own, (candidates, of_tags) = self.inputs.pairs, self._candidates()
        pairs = Pairs(
            np.append(own.image, candidates.image), np.append(own.label, candidates.label), own.classes
        )
        columns = {"is_candidate": (np.arange(len(pairs)) >= len(own)).astype(np.float32)}

        def put(features: Features, at: np.ndarray) -> None:
            for name, values in features.items():
                if name not in columns:
                    columns[name] = np.full(len(pairs), np.nan, np.float32)
                columns[name][at] = values

        put(_named("tags", of_tags), len(own) + np.arange(len(candidates)))
        for label, (found, others) in enumerate(zip(self.classes, candidates.members, strict=True)):
            put(self._of_class(label, candidates.image[others]), np.append(found.places, len(own) + others))
            advance(len(found.places))
        if self.inputs.multi_label:  # Of several things in a photo, some are small or in the background.
            put({"tags.one_of_several": 1 + np.log2(np.bincount(own.image)[own.image])}, np.arange(len(own)))
        for label, excluded in self.inputs.all_but.items():
            is_member = np.isin(pairs.image, own.image[own.label == label])
            put({"is_excluded": np.ones(1)}, np.flatnonzero(is_member & np.isin(pairs.label, excluded)))
            for other in excluded:
                at = len(own) + candidates.members[other]
                if len(at := at[is_member[at]]):
                    put(_named("rest", self._beside_excluded(pairs.image[at], other)), at)
        return FeatureTable(pairs, columns, self.inputs.multi_label)

    def centres(self) -> np.ndarray:
        """C x D: the mean direction of each class's better images, or zeros."""
        mixtures = (found.inliers and found.inliers.mixture for found in self.classes)
        if self.inputs.sight:
            width, centres = self.inputs.sight.vectors.shape[1], [found.centre for found in self.classes]
        else:
            width, centres = self.inputs.vectors.shape[1], [x.direction if x else None for x in mixtures]
        return np.stack([np.zeros(width, np.float32) if centre is None else centre for centre in centres])

    def _fit_class(self, label: int) -> _Class:
        inputs, members = self.inputs, self.inputs.pairs.members[label]
        is_seen = self._is_seen[inputs.pairs.image[members]]
        eligible = np.flatnonzero(is_seen) if is_seen.any() else np.arange(len(members))
        chosen = eligible[sample(len(eligible), self.params.sample)]
        places = members[np.append(chosen, np.setdiff1d(np.arange(len(members)), chosen))]
        found = _Class(places, len(chosen), caption.score(inputs.captions[members], self.params)[chosen])
        if label in inputs.all_but:  # It has no best images.
            return found
        images = inputs.pairs.image[members[chosen]]
        if is_seen.any() and not (stats := self._stats(label, images, found)).is_blind:
            found.centre, found.medium = stats.centre, stats.medium
        if len(members) and (found.centre is None or not np.isnan(found.caption_score).all()):
            everyone = inputs.pairs.image[members]
            found.inliers = Inliers(
                self._views, everyone, images, found.caption_score, inputs.top_k, self.params
            )
            found.inliers.check_against(inputs.captions[members[chosen]])
        return found

    def _of_class(self, label: int, candidates: np.ndarray) -> Features:
        found, inputs = self.classes[label], self.inputs
        if not len(found.places):
            return {}
        images, captions = (
            np.append(inputs.pairs.image[found.places], candidates),
            inputs.captions[found.places],
        )
        if label in inputs.all_but:
            return self._of_rest(label, images)
        of_members = _named("caption", caption.extract(captions, self.params))
        inliers = found.inliers.extract(images[found.size :]) if found.inliers else {}
        odds = inliers.get("odds", np.zeros(len(images)))
        is_vouched_for = caption.vouch_for(captions, odds[: len(captions.fit)] >= 0, self.params)
        if found.centre is None:
            features = _named("inliers", inliers) | {"is_vouched_for": np.full(len(images), is_vouched_for)}
            of_members["not_excluded"] = self._excluded_by_captions(found, odds[: len(captions.fit)])
        else:
            features = self._in_blocks(label, images, self._by_sight)
        # The paper's anchors are right, so likeness to them counts beside sight too.
        if inliers and is_vouched_for:
            features |= _named("caption", {"like_anchors": odds, "vouch_for_anchors": np.ones(len(images))})
        nothing = np.full(len(candidates), np.nan)
        return features | {name: np.append(values, nothing) for name, values in of_members.items()}

    def _of_rest(self, label: int, images: np.ndarray) -> Features:
        """Its members are judged by their candidates. Only an `unlike` or a medium acts on them here."""
        is_seen, everywhere = self._is_seen[images], np.ones(len(images))
        features = {"is_rest": everywhere, "is_vouched_for": everywhere, "by_sight": is_seen}
        if not is_seen.any():
            return features
        return features | self._in_blocks(label, images, lambda stats, *_: exclusions.by_sight(stats))

    def _beside_excluded(self, members: np.ndarray, label: int) -> Features:
        inputs, found = self.inputs, self.classes[label]
        vectors = inputs.sight.vectors if inputs.sight else inputs.vectors
        return rest.extract(
            vectors[members], vectors[inputs.pairs.image[found.places[: found.size]]], self.params
        )

    def _in_blocks(
        self, label: int, images: np.ndarray, extract: Callable[[ClassStats, int, np.ndarray], Features]
    ) -> Features:
        """Each block is measured beside the class's sample."""
        found, parts = self.classes[label], []
        chosen, others = images[: found.size], images[found.size :]
        for start in range(0, max(len(others), 1), BLOCK):
            block = np.append(chosen, others[start : start + BLOCK])
            features = extract(self._stats(label, block, found), label, block)
            parts.append({name: values[found.size if start else 0 :] for name, values in features.items()})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _by_sight(self, stats: ClassStats, label: int, images: np.ndarray) -> Features:
        signs = text_fit.class_signs(stats) | visual.class_signs(stats)
        features = {
            **_named("text", text_fit.extract(stats)),
            **_named("form", form.extract(stats)),
            **_named("visual", visual.extract(stats)),
            **_named("class", {name: np.full(len(images), value) for name, value in signs.items()}),
            **form.clearest(stats),
            **exclusions.by_sight(stats),
            "by_sight": self._is_seen[images],
        }
        if self._rivals:
            fits = np.stack([stats.vectors @ stats.texts.classes[label], visual.to_centre(stats)])
            features |= _named("rivals", self._rivals.extract(images, label, fits, self.params))
        return features

    def _excluded_by_captions(self, found: _Class, odds: np.ndarray) -> np.ndarray:
        """Images that are out already would only distract."""
        likely, result = np.flatnonzero(odds > -1), np.full(len(odds), np.nan)
        if ((captions := self.inputs.captions[found.places[likely]]).names_rival == 1).any():
            vectors = self.inputs.vectors[self.inputs.pairs.image[found.places[likely]]]
            result[likely] = exclusions.by_captions(
                captions, vectors, (likely < found.size).sum(), self.params
            )
        return result

    def _candidates(self) -> tuple[Pairs, Features]:
        """Each image's likeliest other class or, with several labels a photo, its likeliest missing ones."""
        own, count = self.inputs.pairs, len(self.inputs.vectors)
        is_usual = ~np.isin(np.arange(own.classes), list(self.inputs.all_but))
        if self.inputs.multi_label:
            found, features = missing_tags.candidates(self.inputs, self.params)
            wanted = is_usual[found.label]
            return found[wanted], {name: values[wanted] for name, values in features.items()}
        labels = self._rivals.likeliest_other if self._rivals else self._likeliest_by_inliers()
        found = Pairs(np.arange(count), labels, own.classes)
        has_images = np.array([len(members) > 0 for members in own.members])
        return found[(own.find(found.image, labels) < 0) & (has_images & is_usual)[labels]], {}

    def _likeliest_by_inliers(self) -> np.ndarray:
        """A class's fit is the standard score of the cosine to its direction, among that of outliers."""
        (count, width), own = self.inputs.vectors.shape, self.inputs.pairs
        slopes = np.zeros((own.classes, width), np.float32)
        offsets = np.full(own.classes, -np.inf, np.float32)
        for label, found in enumerate(self.classes):
            if mixture := found.inliers and found.inliers.mixture:
                mean, spread = mixture.outlier
                slopes[label], offsets[label] = mixture.direction / spread, -mean / spread
        labels = np.zeros(count, np.int64)
        for block in blocks(count, 2048) if slopes.any() else ():
            fits = self._views.sharp(np.arange(block.start, block.stop)) @ slopes.T + offsets
            labels[block] = rivals.best_other(fits, own, self.inputs.all_but, block)
        return labels

    def _stats(self, label: int, images: np.ndarray, found: _Class) -> ClassStats:
        assert self.inputs.sight
        return ClassStats(self.inputs.sight, label, images, found.caption_score, self.params)

    @cached_property
    def _rivals(self) -> rivals.Rivals | None:
        sight, is_sighted = self.inputs.sight, any(found.centre is not None for found in self.classes)
        if not (sight and is_sighted) or self.inputs.multi_label or len(self.classes) < 2:
            return None
        return rivals.Rivals(
            sight.vectors, sight.texts.classes, self.centres(), self.inputs.pairs, self.inputs.all_but
        )

    @cached_property
    def _views(self) -> Views:
        return Views(self.inputs, self.params)

    @cached_property
    def _is_seen(self) -> np.ndarray:
        sight = self.inputs.sight
        return np.asarray(sight.vectors.any(axis=1)) if sight else np.zeros(len(self.inputs.vectors), bool)


def _named(family: str, features: dict) -> Features:
    return {f"{family}.{name}": values for name, values in features.items()}
