"""Hard sets for the judge, as arrays: look-alikes, forms and strays, seen by a model that errs."""

from dataclasses import dataclass, fields

import numpy as np

from capro.stages.judge import spreading
from capro.stages.judge.fitting import Case, fit
from capro.stages.judge.inputs import Captions, Pairs, Sightings
from capro.stages.judge.settings import JudgeSettings
from capro.stages.judge.verdicts import Judge
from capro.stages.judge.views import Views
from capro.stages.numerics import graph
from capro.stages.numerics.vectors import unit

SETTINGS = JudgeSettings()
WIDTH = 48
MIXED = {"right": 70, "cousin": 25, "dish": 30, "stray": 40}
LOGITS = {
    # for the class, the best other subject, the best form, and the user's `unlike`
    "right": (13, 11, 4, 6),
    "cousin": (9.5, 14, 3, 6),
    "dish": (11, 10, 15, 6),
    "stray": (2, 10, -3, 2),
    "unwanted": (13, 11, 4, 16),
}


@dataclass
class Planted:
    kind: np.ndarray
    label: np.ndarray
    vectors: np.ndarray
    captions: Captions
    sightings: Sightings

    @property
    def right(self):
        return self.kind == "right"

    def case(self, defined=True):
        classes = self.label.max() + 1
        cosine = self.vectors @ self.vectors.T - 9 * np.eye(len(self.label), dtype=np.float32)
        nearest = np.argsort(-cosine, axis=1)[:, :5]
        smoother = graph.smoother(nearest, np.take_along_axis(cosine, nearest, 1).clip(0))
        return Case(
            Pairs(np.arange(len(self.label)), self.label, classes),
            Views(self.vectors, smoother, SETTINGS.whitening_shrinkage),
            spreading.looks(self.vectors, SETTINGS),
            self.captions,
            self.sightings,
            np.full(classes, defined),
            top_k=20,
        )

    def hearing(self, **options):
        return fit(self.case(**options), SETTINGS)

    def judge(self):
        case, hearing, none = self.case(), self.hearing(), np.zeros(0, int)
        own = np.ones(len(self.label), bool)
        guesses = Pairs(none, none, case.pairs.classes), np.zeros(0), np.zeros(0, bool)
        return Judge(
            case.pairs,
            hearing.chances.score,
            hearing.objection,
            hearing.anchor,
            own,
            ~own,
            *guesses,
            False,
            case.looks,
        )

    def blind(self, where=slice(None)):
        for field in fields(Sightings):
            getattr(self.sightings, field.name)[where] = np.nan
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

    fit, rival, form, unlike = (
        np.array([LOGITS[name] for name in kind]) + 1.5 * random.normal(size=(count, 4))
    ).T
    unlike = np.where(np.isin(label, label[kind == "unwanted"]), unlike, -np.inf)
    sightings = Sightings(fit, np.zeros(count), np.where(kind == "stray", rival, 3), rival, form, unlike)

    text = np.where(kind == "stray", 0.0, 0.3) + 0.08 * random.normal(size=count)
    text = text if captioned else np.full(count, np.nan)
    nothing = np.full(count, np.nan)
    captions = Captions(text, text.copy(), text.copy(), nothing, nothing.copy(), np.zeros(count, bool))
    return Planted(kind, label, vectors, captions, sightings)
