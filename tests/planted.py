"""Sets for the judge, as arrays: right images, look-alikes, dishes and strays, and a made-up model."""

import re
import zlib
from dataclasses import dataclass, replace

import numpy as np

from capro.data.classes import rivals
from capro.stages.judge import SHIPPED_WEIGHTS
from capro.stages.judge.decide import Scored
from capro.stages.judge.embeddings import embeddings
from capro.stages.judge.extractor import FeatureExtractor
from capro.stages.judge.inputs import Captions, JudgeInputs, Pairs, Sight
from capro.stages.judge.judge import Judge
from capro.stages.judge.model import Weights
from capro.stages.judge.prompts import Texts, Wording
from capro.stages.shared import smoothing
from capro.stages.shared.vectors import unit

WEIGHTS = Weights.read(SHIPPED_WEIGHTS)
WIDTH, SEEN_WIDTH = 48, 1024
IMAGE = np.eye(SEEN_WIDTH, dtype=np.float32)[0]
"""What all images have in common, and no text has."""
MIXED = {"right": 70, "cousin": 25, "dish": 30, "stray": 40}
SHOWN = {
    "dish": "{} cooked dish",
    "stray": "truck",
    "drawn": "{} drawing clip art",
    "unwanted": "{} gadget gadget",
}


def meaning(text):
    """The made-up model has a direction for each word."""
    words = [word for word in re.findall(r"\w+", text.lower()) if len(word) > 2]
    directions = (np.random.default_rng(zlib.crc32(x.encode())).normal(size=SEEN_WIDTH) for x in words)
    return unit(sum(directions) * (1 - IMAGE))


def encode(texts):
    return 100 * np.array([meaning(text) for text in texts], np.float32)


@dataclass
class Planted:
    kind: np.ndarray
    label: np.ndarray
    vectors: np.ndarray
    captions: Captions
    seen: np.ndarray

    @property
    def right(self):
        return self.kind == "right"

    def inputs(self):
        """Without sight."""
        cosine = self.vectors @ self.vectors.T - 9 * np.eye(len(self.label), dtype=np.float32)
        nearest = np.argsort(-cosine, axis=1)[:, :5]
        smoother = smoothing.smoother(nearest, np.take_along_axis(cosine, nearest, 1).clip(0))
        pairs = Pairs(np.arange(len(self.label)), self.label, self.label.max() + 1)
        return JudgeInputs(pairs, self.captions, self.vectors, smoother, None, top_k=20)

    def sighted(self, medium="auto", unlike=()):
        terms = tuple(term for text in unlike for term in rivals.terms(text))
        wordings = [Wording(f"zorb{n}", f"a real zorb{n}", terms) for n in range(self.label.max() + 1)]
        return replace(self.inputs(), sight=Sight(self.seen, Texts(wordings, encode), medium))

    def scored(self):
        table, scores = judged(self.inputs())
        own = slice(len(self.label))
        return plain(scores.score[own], table.pairs[own], embeddings=embeddings(self.vectors))


def judged(inputs):
    table = FeatureExtractor().fit(inputs).transform()
    return table, Judge(WEIGHTS).score(table)


def plain(scores, pairs=None, **fields):
    """Stored scores with nothing special about them."""
    count, none = len(scores), np.zeros(0, int)
    pairs, no = pairs or Pairs(np.arange(count), np.zeros(count, int), 2), np.zeros(count, bool)
    guesses = Pairs(none, none, pairs.classes), np.zeros(0), no[:0], no[:0]
    usual = (np.ones(count, int), no, ~no, no, no, no, *guesses, False, np.eye(count))
    return replace(Scored(pairs, np.array(scores), *usual), **fields)


def plant(classes, seed=0, captioned=False):
    """`classes` has the count of each kind of image for each class. Captions tell only strays apart."""
    random = np.random.default_rng(seed)
    dish, rows = random.normal(size=WIDTH), []
    for label, counts in enumerate(classes):
        own, near, far = random.normal(size=(3, WIDTH))
        centres = {"cousin": own + 0.6 * near, "stray": far, "dish": own + 0.7 * dish}
        rows += [
            (kind, label, centres.get(kind, own)) for kind, count in counts.items() for _ in range(count)
        ]
    kind, label, centres = map(np.array, zip(*rows, strict=True))
    vectors = unit(centres + 0.9 * random.normal(size=centres.shape)).astype(np.float32)

    # As in a real model, images are far more like each other than like any text.
    shown = [SHOWN.get(name, "photo {}").format(f"real zorb{n}") for name, n in zip(kind, label, strict=True)]
    noise = np.random.default_rng(seed).normal(size=(len(rows), SEEN_WIDTH)) / 120
    seen = unit(IMAGE + encode(shown) / 400 + noise).astype(np.float32)

    nothing = np.full(len(rows), np.nan)
    text = (
        np.where(kind == "stray", 0.0, 0.3) + 0.08 * random.normal(size=len(rows)) if captioned else nothing
    )
    captions = Captions(text.copy(), text.copy(), text.copy(), nothing.copy(), nothing.copy(), nothing.copy())
    return Planted(kind, label, vectors, captions, seen)
