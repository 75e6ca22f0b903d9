"""Hard sets for the judge, as arrays: look-alikes, forms and strays, seen by a model that errs."""

import re
from dataclasses import dataclass, field

import numpy as np

from capro.data.classes.specs import ClassSpec
from capro.stages.judge import SHIPPED_WEIGHTS, guesses
from capro.stages.judge.case import Case
from capro.stages.judge.combiner import Weights
from capro.stages.judge.fitting import hear, survey_of
from capro.stages.judge.inputs import Captions, Pairs
from capro.stages.judge.looks import looks
from capro.stages.judge.settings import SETTINGS
from capro.stages.judge.sight import Sight
from capro.stages.judge.subjects import subjects_of
from capro.stages.judge.verdicts import Judge
from capro.stages.judge.views import Views
from capro.stages.numerics import graph
from capro.stages.numerics.vectors import unit

WEIGHTS = Weights.read(SHIPPED_WEIGHTS)
WIDTH = 48
MIXED = {"right": 70, "cousin": 25, "dish": 30, "stray": 40}
CONCEPTS = ["(photo|snapshot) of", "dish|recipe", "a truck", "gadget", *(f"zorb{n}" for n in range(8))]
"""The made-up model has one dimension for each. A text has those that it names."""
LOGITS = {
    # for a photo, a dish, a truck, a gadget, and the class
    "right": (6, 0, 3, 3, 13),
    "cousin": (6, 0, 10, 3, 8),
    "dish": (6, 12, 3, 3, 12),
    "stray": (6, 0, 12, 0, 1),
    "unwanted": (6, 0, 3, 17, 12),
}


def encode(texts):
    return np.array([[bool(re.search(concept, text)) for concept in CONCEPTS] for text in texts], np.float32)


@dataclass
class Planted:
    kind: np.ndarray
    label: np.ndarray
    vectors: np.ndarray
    captions: Captions
    logits: np.ndarray
    seen: np.ndarray
    definitions: dict = field(default_factory=dict)

    @property
    def right(self):
        return self.kind == "right"

    def case(self, defined=True):
        classes = self.label.max() + 1
        cosine = self.vectors @ self.vectors.T - 9 * np.eye(len(self.label), dtype=np.float32)
        nearest = np.argsort(-cosine, axis=1)[:, :5]
        smoother = graph.smoother(nearest, np.take_along_axis(cosine, nearest, 1).clip(0))
        unlike = self.label[self.kind == "unwanted"]
        specs = [
            ClassSpec(
                f"zorb{n}",
                None,
                self.definitions.get(n, f"a real zorb{n}") if defined else None,
                ["gadget"] * (n in unlike),
            )
            for n in range(classes)
        ]
        row = np.where(self.seen, np.cumsum(self.seen) - 1, -1)
        sight = Sight(subjects_of(specs, encode), encode, self.logits[self.seen], row, most_kin=8)
        sight = sight if self.seen.any() else None
        pairs = Pairs(np.arange(len(self.label)), self.label, classes)
        views = Views(self.vectors, smoother, SETTINGS.whitening_shrinkage)
        return Case(pairs, self.captions, views, looks(self.vectors, sight), sight, top_k=20)

    def hearing(self, **options):
        return hear(survey_of(self.case(**options)), WEIGHTS)

    def judge(self, with_guesses=False):
        hearing, own = self.hearing(), np.ones(len(self.label), bool)
        case, found = hearing.survey.case, guesses.guess(hearing, WEIGHTS)
        some = slice(None if with_guesses else 0)
        return Judge(
            case.pairs,
            hearing.score,
            hearing.objection,
            hearing.anchor,
            own,
            ~own,
            ~own,
            ~own,
            Pairs(found.image[some], found.label[some], case.pairs.classes),
            found.score[some],
            np.zeros(len(found.score), bool)[some],
            found.by_sight[some],
            False,
            case.looks,
            np.full(len(own), -1),
        )

    def blind(self, where=slice(None)):
        self.seen[where] = False
        return self


def plant(classes, seed=0, captioned=False):
    """`classes` has the count of each kind of image for each class. Captions tell only strays apart."""
    random = np.random.default_rng(seed)
    dish, rows = random.normal(size=WIDTH), []
    for label, counts in enumerate(classes):
        own, near, other, far = random.normal(size=(4, WIDTH))
        centres = {"right": own, "cousin": own + 0.6 * near, "unwanted": own + 0.6 * other, "stray": far}
        centres["dish"] = own + 0.7 * dish
        rows += [(kind, label, centres[kind]) for kind, count in counts.items() for _ in range(count)]
    kind, label, centres = map(np.array, zip(*rows, strict=True))
    count = len(rows)
    vectors = unit(centres + 0.9 * random.normal(size=centres.shape)).astype(np.float32)

    logits = random.normal(size=(count, len(CONCEPTS))).astype(np.float32)
    means = np.array([LOGITS[name] for name in kind])
    logits[:, :4] += means[:, :4]
    logits[np.arange(count), 4 + label] += means[:, 4]

    text = np.where(kind == "stray", 0.0, 0.3) + 0.08 * random.normal(size=count)
    text = text if captioned else np.full(count, np.nan)
    nothing = np.full(count, np.nan)
    captions = Captions(text, text.copy(), text.copy(), nothing, nothing.copy(), np.zeros(count, bool))
    return Planted(kind, label, vectors, captions, logits, np.ones(count, bool))
