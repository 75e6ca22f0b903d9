"""From the judge's hearing to the rows of the stage's tables."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import prototypes
from ..judge import doubts, guesses
from ..judge.combiner import Weights
from ..judge.fitting import Hearing
from ..judge.inputs import Pairs
from ..judge.outcomes import Objection
from ..judge.witnesses import WITNESSES, form, unlike
from ..sight.settings import SightSettings
from . import stored
from .gathering import Gathered


class Recorder:
    def __init__(self, context: Context, gathered: Gathered, hearing: Hearing, weights: Weights) -> None:
        self.context, self.hearing, self.weights = context, hearing, weights
        self.case, self.ids, self.nodes = gathered.case, gathered.ids, gathered.nodes
        self.classes = gathered.classes

    def pairs(self) -> pa.Table:
        pairs, sight, hearing = self.case.pairs, self.case.sight, self.hearing
        is_mined = artifacts.rows_for(self.ids, self.context.read(tables.CANDIDATES))["is_mined"]
        by_witness = {
            witness.name: self.weights.chance_by(witness, hearing.features, hearing.survey.sighted)
            for witness in WITNESSES
        }
        columns = {
            **self._named(pairs.image, pairs.label, hearing.score),
            **{name: pa.array(np.float32(chance), from_pandas=True) for name, chance in by_witness.items()},
            **{question.value: np.float32(chance) for question, chance in hearing.chances.items()},
            "objection": stored.OBJECTIONS.take(hearing.objection),
            "words": pa.array(hearing.words, pa.string()),
            "kind": pa.array(form.kinds(pairs, sight) if sight else [None] * len(pairs), pa.string()),
            "anchor": hearing.anchor,
            "own_label": self._own_labels(),
            "is_mined": is_mined.take(pairs.image),
        }
        return pa.table(columns)

    def guesses(self) -> dict[str, Any]:
        found = guesses.guess(self.hearing, self.weights)
        agree = np.zeros(len(found.image), bool)
        if not self.case.multi_label:
            captions = self.context.vectors(tables.CAPTION_VECTORS, self.ids.take(found.image))
            definitions = prototypes.definition_vectors(self.context.read(tables.PROTOTYPES))
            order = artifacts.positions(self.classes["name"], self.context.read(tables.MEANINGS)["name"])
            agree = guesses.captions_agree(found, captions, definitions[order], self.hearing)
        may_be_added = np.full(len(agree), self.case.multi_label)
        named = self._named(found.image, found.label, found.score)
        return {**named, "captions_agree": agree, "by_sight": found.by_sight, "may_be_added": may_be_added}

    def by_class(self) -> pa.Table:
        raised, crowds = doubts.of_witnesses(self.hearing), self.hearing.survey.crowds
        synsets = self.classes["synset"].to_pylist()
        uses = Counter(filter(None, synsets))
        raised["same_as_other"] |= np.array([uses[synset or ""] > 1 for synset in synsets])
        columns = {
            "name": self.classes["name"],
            "multi_label": self.classes["multi_label"],
            "basis": [crowd.basis for crowd in crowds],
            "separation": [crowd.split and crowd.split.groups.separation for crowd in crowds],
            "doubts": [[code for code in raised if raised[code][label]] for label in range(len(synsets))],
        }
        order = artifacts.positions(self.context.read(tables.MEANINGS)["name"], self.classes["name"])
        return pa.table(columns, tables.JUDGED_CLASSES.schema).take(order)

    def class_texts(self) -> Iterator[pa.Table]:
        if sight := self.case.sight:
            side = pa.array([self.context.settings(SightSettings).side] * len(self.classes), pa.int32())
            yield pa.table(
                {"name": self.classes["name"], "vector": artifacts.to_lists(sight.classes), "side": side}
            )

    def looks(self) -> pa.Table:
        order = np.argsort(self.nodes)
        return stored.looks_table(self.ids.take(order), self.case.looks[order])

    def unlike_terms(self) -> dict[str, int]:
        """How many labels each term removed, of the classes in which sight has a say."""
        hearing, subjects = self.hearing, self.case.sight.subjects if self.case.sight else []
        removed = Counter(hearing.words[(hearing.objection == Objection.LOOK_ALIKE) & (hearing.score < 0.5)])
        heard = (subject for label, subject in enumerate(subjects) if hearing.survey.heard[label])
        return {term: removed[unlike.words_for(term)] for subject in heard for term in unlike.terms(subject)}

    def _named(self, image: np.ndarray, label: np.ndarray, score: np.ndarray) -> dict[str, Any]:
        ids, names = self.ids.take(image), self.classes["name"].take(label)
        return {"id": ids, "label": names, "image": self.nodes[image], "score": np.float32(score)}

    def _own_labels(self) -> np.ndarray:
        rows = artifacts.rows_for(self.ids, self.context.read(tables.ROWS, ["id", "labels"]))
        image, labels = artifacts.flatten(rows["labels"])
        brought = Pairs(image, artifacts.positions(labels, self.classes["name"]), len(self.classes))
        return brought.find(self.case.pairs.image, self.case.pairs.label) >= 0
