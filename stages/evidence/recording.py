"""From the stored features, through the judge, to the rows of the stage's tables."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import sight
from ..judge.embeddings import embeddings
from ..judge.extractor import FeatureTable
from ..judge.inputs import Pairs
from ..judge.judge import Judge
from ..judge.outcomes import FAMILIES, Objection
from ..judge.prompts import FORM_WORDS
from ..match import MatchSettings
from ..shared import graphs
from ..sight.settings import SightSettings
from . import stored

_IS_DRAWN, _IS_A_PHOTO = FORM_WORDS["drawing"], "a photo, not a drawing"


class Recorder:
    def __init__(self, context: Context, judge: Judge) -> None:
        self.context, self.judge, self.ids = context, judge, graphs.node_ids(context)
        self.classes, meanings = context.read(tables.CLASS_FEATURES), context.read(tables.MEANINGS)
        self.names, rows = meanings["name"], context.job.run.read(tables.FEATURES)
        pairs = Pairs(
            np.array(rows["image"]), artifacts.positions(rows["label"], self.classes["name"]), len(self.names)
        )
        columns = {
            name: np.array(rows[name]) for name in rows.column_names if name not in tables.FEATURES.columns
        }
        self.table = FeatureTable(pairs, columns, meanings["multi_label"][0].as_py())
        self.scores, self.is_own = judge.score(self.table), ~self.table.flag("is_candidate")

    def pairs(self) -> pa.Table:
        table, scores = self.table, self.scores
        kinds = pa.array(FORM_WORDS.values()).take(pa.array(scores.form, mask=scores.form < 0))
        words = np.array(kinds, object)
        words[scores.objection != Objection.OTHER_FORM] = None
        words = np.where(scores.objection == Objection.LOOK_ALIKE, self._words_for_terms(), words)
        words[scores.objection == Objection.EXCLUDED_CLASS] = "looks like a class that this one excludes"
        is_mined = artifacts.rows_for(self.ids, self.context.read(tables.CANDIDATES))["is_mined"]
        columns = {
            **self._named(),
            "objection": stored.OBJECTIONS.take(scores.objection),
            "words": pa.array(words, pa.string()),
            "kind": kinds,
            "anchor": self.judge.anchors(table, scores, self.context.settings(MatchSettings).top_k),
            "own_label": self._own_labels(),
            "is_mined": is_mined.take(table.pairs.image),
            **{f"{family}_odds": np.float32(odds) for family, odds in self._odds_by_family()},
        }
        return pa.table(columns).filter(self.is_own)

    def guesses(self) -> pa.Table:
        table, score, params = self.table, self.scores.score, self.judge.params
        wanted = ~self.is_own & (score > 0)
        if table.multi_label:  # A doubt is worth keeping only on an image that is learned from.
            has_a_label = np.isin(table.pairs.image, table.pairs.image[self.is_own & (score >= 0.5)])
            wanted &= score >= np.where(has_a_label, params.masked_from, params.added_from)
        flags = {name: table.flag(name) for name in ("captions_agree", "by_sight")}
        may_be_added = np.full(len(score), table.multi_label)
        return pa.table({**self._named(), **flags, "may_be_added": may_be_added}).filter(wanted)

    def by_class(self) -> pa.Table:
        table = self.table
        by_sight, is_vouched_for, has_inliers = (
            table.pairs.total(flags) > 0
            for flags in (
                table.flag("by_sight"),
                table.flag("is_vouched_for"),
                ~np.isnan(table["inliers.odds"]),
            )
        )
        raised = {
            "unjudged": ~(by_sight | is_vouched_for),
            "same_as_other": np.array(self.classes["has_twin"]),
        }
        columns = {
            "name": self.classes["name"],
            "multi_label": [table.multi_label] * len(self.names),
            "basis": np.select([by_sight, has_inliers], ["sight", "outsiders"], "none"),
            "separation": pa.nulls(len(self.names)),
            "medium": self.classes["medium"],
            "doubts": [[code for code in raised if raised[code][label]] for label in range(len(self.names))],
        }
        return pa.table(columns).take(artifacts.positions(self.names, self.classes["name"]))

    def class_texts(self) -> Iterator[pa.Table]:
        if not self.classes["vector"].null_count:
            side = pa.array([self.context.settings(SightSettings).size] * len(self.classes), pa.int32())
            yield self.classes.select(["name", "vector"]).append_column("side", side)

    def embeddings(self) -> pa.Table:
        table = sight.table_of_vectors(self.context.job.run) or tables.IMAGE_VECTORS
        return stored.embeddings_table(self.ids, embeddings(self.context.vectors(table, self.ids)))

    def unlike_terms(self) -> dict[str, int]:
        """How many labels each term removed, of the classes in which sight has a say."""
        counts, terms = Counter(self._terms()[self._is_removed()]), self.classes["terms"].to_pylist()
        seen = np.unique(self.table.pairs.label[self.table.flag("by_sight")])
        return {term: counts[term] for label in seen for term in terms[label]}

    def mostly_removed(self) -> list[str]:
        """The classes that lose most of their images to their `unlike` or their medium."""
        pairs, kept = self.table.pairs, self.is_own & (self.scores.score >= 0.5)
        return self.classes["name"].filter(pairs.total(self._is_removed()) > pairs.total(kept)).to_pylist()

    def errors(self) -> dict[str, list[float]]:
        """How far the precision may lie from the expected one, going by the sets that were left out."""
        weights, score = self.judge.weights, self.scores.score[self.is_own]
        models = (
            weights.with_sight
            if self.table.flag("by_sight")[self.is_own].mean() > 0.5
            else weights.without_sight
        )
        wrong = 1 - score[score >= 0.5].mean() if (score >= 0.5).any() else 0
        fewest, most = models.errors
        return {"lowest": [wrong * (1 - most)], "highest": [wrong * (1 - fewest)]}

    def _odds_by_family(self) -> Iterator[tuple[str, np.ndarray]]:
        table = self.table
        for family in FAMILIES:
            if any(name.startswith(f"{family}.") for name in table.columns):
                yield family, self.judge.odds(table, lambda models: models.label, table.columns, f"{family}.")
        if "not_excluded" in table.columns:
            yield "not_excluded", table["not_excluded"]

    def _is_removed(self) -> np.ndarray:
        return self.is_own & (self.scores.objection == Objection.LOOK_ALIKE)

    def _terms(self) -> np.ndarray:
        """For each pair, the closest term of its `unlike`, or the medium that it lacks, or None."""
        terms = [
            [*row["terms"], _IS_A_PHOTO if row["medium"] == "drawings" else _IS_DRAWN]
            for row in self.classes.select(["terms", "medium"]).to_pylist()
        ]
        place = self.table["term"]
        starts, flat = np.cumsum([0, *map(len, terms)]), np.array([*(x for own in terms for x in own), None])
        return flat[np.where(np.isnan(place), -1, starts[self.table.pairs.label] + place).astype(np.int64)]

    def _words_for_terms(self) -> np.ndarray:
        terms = self._terms()
        words: dict[str | None, str | None] = {
            term: f"looks like '{term}', which the class is unlike" for term in set(terms)
        }
        words |= {None: None, _IS_DRAWN: _IS_DRAWN, _IS_A_PHOTO: _IS_A_PHOTO}
        return np.array([words[term] for term in terms], object)

    def _named(self) -> dict[str, Any]:
        pairs = self.table.pairs
        ids, names = self.ids.take(pairs.image), self.classes["name"].take(pairs.label)
        return {"id": ids, "label": names, "image": pairs.image, "score": np.float32(self.scores.score)}

    def _own_labels(self) -> np.ndarray:
        rows = artifacts.rows_for(self.ids, self.context.read(tables.ROWS))
        image, labels = artifacts.flatten(rows["labels"])
        brought = Pairs(image, artifacts.positions(labels, self.classes["name"]), len(self.classes))
        return brought.find(self.table.pairs.image, self.table.pairs.label) >= 0
