"""From the judge's hearing to the rows of the stage's tables."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, ndtr

from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import prototypes
from ..judge import doubts, guesses, spreading
from ..judge.fitting import Case, Hearing
from ..judge.inputs import Pairs
from ..judge.outcomes import Objection
from ..judge.settings import JudgeSettings
from . import gathering, stored


class Recorder:
    def __init__(
        self, context: Context, ids: pa.ChunkedArray, case: Case, hearing: Hearing, settings: JudgeSettings
    ) -> None:
        self.context, self.ids, self.settings = context, ids, settings
        self.case, self.hearing = case, hearing
        self.classes = context.read(tables.CLASSES)

    def pairs(self) -> dict[str, Any]:
        pairs, hearing, seen = self.case.pairs, self.hearing, self.hearing.sight
        witnesses = {
            "caption": np.where(np.isnan(hearing.veto), ndtr(hearing.ranking), expit(hearing.veto)),
            "crowd": expit(hearing.crowd_odds),
            "sight": expit(np.fmin(np.minimum(seen.subject, seen.form), seen.unlike)),
        }
        return {
            **self._named(pairs.image, pairs.label, hearing.chances.score),
            **{name: pa.array(np.float32(chance), from_pandas=True) for name, chance in witnesses.items()},
            **{name: np.float32(getattr(hearing.chances, name)) for name in stored.CHANCES},
            "objection": stored.OBJECTIONS.take(hearing.objection),
            "rival": self._rivals(),
            "anchor": hearing.anchor,
            "own_label": self._own_labels(),
            "is_mined": artifacts.rows_for(self.ids, self.context.read(tables.CANDIDATES))["is_mined"].take(
                pairs.image
            ),
        }

    def guesses(self) -> dict[str, Any]:
        if self.case.multi_label:
            found = guesses.missing_labels(self.case, self.hearing, self.settings)
            agree = np.zeros(len(found.image), bool)
        else:
            found = guesses.other_classes(self.case, self.hearing, self.settings)
            captions = self.context.vectors(tables.CAPTION_VECTORS, self.ids.take(found.image))
            definitions = prototypes.definition_vectors(self.context.read(tables.PROTOTYPES))
            agree = guesses.captions_agree(found, captions, definitions, self.case, self.hearing)
        return {**self._named(found.image, found.label, found.score), "captions_agree": agree}

    def by_class(self) -> dict[str, Any]:
        raised = doubts.of_witnesses(self.case, self.hearing, self.settings)
        synsets = self.classes["synset"].to_pylist()
        uses = Counter(filter(None, synsets))
        raised["same_as_other"] |= np.array([uses[synset or ""] > 1 for synset in synsets])
        return {
            "name": self.classes["name"],
            "multi_label": self.classes["multi_label"],
            "basis": [crowd.basis for crowd in self.hearing.crowds],
            "separation": [crowd.split and crowd.split.groups.separation for crowd in self.hearing.crowds],
            "doubts": [[code for code in raised if raised[code][label]] for label in range(len(synsets))],
        }

    def _named(self, image: np.ndarray, label: np.ndarray, score: np.ndarray) -> dict[str, Any]:
        names = self.classes["name"].take(label)
        return {"id": self.ids.take(image), "label": names, "image": image, "score": np.float32(score)}

    def _own_labels(self) -> np.ndarray:
        rows = artifacts.rows_for(self.ids, self.context.read(tables.ROWS))
        image, labels = artifacts.flatten(rows["labels"])
        brought = Pairs(image, artifacts.positions(labels, self.classes["name"]), len(self.classes))
        return brought.find(self.case.pairs.image, self.case.pairs.label) >= 0

    def _rivals(self) -> pa.ChunkedArray:
        """The rival behind each pair's objection. An image that was not seen takes that of the likest."""
        pairs, objection = self.case.pairs, self.hearing.objection
        places, sightings = gathering.placed_sightings(self.context, pairs, self.ids)
        row_of = np.full(len(pairs), -1)
        row_of[places] = np.arange(len(places))
        kernel = spreading.Kernel(pairs, self.case.looks, 0, self.settings)
        rows = row_of[
            spreading.nearest_seen(kernel, row_of >= 0, self.hearing.chances.score < 0.5, self.settings)
        ]
        seen = sightings.select(["rival", "form", "unlike"]).take(pa.array(rows, mask=rows < 0))
        rival = pc.if_else(objection == Objection.OTHER_SUBJECT, seen["rival"], None)
        rival = pc.if_else(objection == Objection.OTHER_FORM, seen["form"], rival)
        return pc.if_else(objection == Objection.LOOK_ALIKE, seen["unlike"], rival)
