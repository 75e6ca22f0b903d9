"""What the report shows of one class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import prototypes
from ..shared import graphs
from ..shared.vectors import evenly, groups, sample
from ..verdict import manifest
from . import themes
from .captions import CaptionSupport

_BINS = 20
_GALLERIES = 3
_GROUP_PICTURES, _TOP_MATCHES = 4, 6
_EXTRAS = 6 * _GROUP_PICTURES + 3 * _TOP_MATCHES
_GROUP_SAMPLE, _MATCH_SAMPLE = 600, 20_000
_PLAINLY_WRONG = 0.005


def allowances(classes: int, gallery: int, budget: int) -> list[int]:
    """The gallery size of each class, the doubted ones first: whole sections for a third of the budget."""
    cost = (_GALLERIES + 1) * gallery + _EXTRAS
    if classes * cost <= budget:
        return [gallery] * classes
    whole = budget // 3 // cost
    share, extra = divmod((budget - whole * cost) // _GALLERIES, classes - whole)
    return [gallery] * whole + [min(share + (n < extra), gallery - 1) for n in range(classes - whole)]


class ClassSections:
    """A pair is a row of `labels`, and a class its place in the classes table."""

    def __init__(self, context: Context, roots: Sequence[Path]) -> None:
        ids = graphs.node_ids(context).combine_chunks()
        self.definitions = prototypes.definition_rows(context.read(tables.PROTOTYPES))
        self.rivals = context.read(tables.RIVALS)
        self.captions = CaptionSupport(context, ids, roots)
        self.vectors = context.vectors(tables.IMAGE_VECTORS, ids)
        self.shown: set[str] = set()
        """The ids whose pictures the page needs."""

        labels = context.read(tables.LABELS)
        self.labels = labels.filter(pc.is_in(labels["id"], value_set=ids)).combine_chunks()
        self.image, label = artifacts.pair_positions(self.labels, ids, self.definitions["label"])
        self.members = groups(label, len(self.definitions))
        self.score = np.array(self.labels["score"])
        self.verdict = artifacts.positions(self.labels["verdict"], pa.array(manifest.VERDICTS))
        self.is_anchor = np.array(self.labels["anchor"])
        self.is_added = np.array(pc.equal(self.labels["reason"], "added"))
        self.is_guess = np.array(pc.is_in(self.labels["reason"], pa.array(manifest.GUESSES)))

    def facts(self, label: int) -> dict[str, Any]:
        """What every class gets, whether or not there is room for its pictures."""
        name, pairs = self.definitions["label"][label].as_py(), self._judged(label)
        bins = (self.score[pairs] * _BINS).astype(int).clip(max=_BINS - 1)
        histogram = np.zeros((_BINS, len(manifest.VERDICTS)), int)
        np.add.at(histogram, (bins, self.verdict[pairs]), 1)
        return {
            "definition": self.definitions["text"][label].as_py(),
            "rivals": self.rivals.filter(pc.equal(self.rivals["label"], name)).to_pylist(),
            "histogram": histogram.tolist(),
        }

    def pictures(self, label: int, size: int, whole: bool) -> dict[str, Any]:
        """Galleries of `size` images. A `whole` section also has its guesses, groups and best matches."""
        galleries = self._galleries(label, size)
        if not whole:
            galleries |= {name: galleries[name][:0] for name in ("suggested", "added")}
        return {
            "galleries": {
                name: [self._card(pair, label) for pair in pairs[evenly(len(pairs), size)]]
                for name, pairs in galleries.items()
            },
            "groups": self._groups(label, _GROUP_PICTURES if whole else 0),
            "top_matches": self._top_matches(label) if whole else {},
        }

    def _judged(self, label: int) -> np.ndarray:
        """The class's pairs, without the guesses."""
        members = self.members[label]
        return members[~self.is_guess[members]]

    def _galleries(self, label: int, size: int) -> dict[str, np.ndarray]:
        members, pairs = self.members[label], self._judged(label)
        pairs = pairs[np.argsort(np.abs(self.score[pairs] - 0.5), kind="stable")]  # the least certain first
        doubtful = pairs[~self.is_anchor[pairs] & (self.score[pairs] > _PLAINLY_WRONG)]
        borderline = doubtful[: min(size, len(pairs) // 6 + 1)]
        others = pairs[~np.isin(pairs, borderline)]
        return {
            "anchors": np.sort(pairs[self.is_anchor[pairs]]),
            "borderline": borderline[np.argsort(-self.score[borderline], kind="stable")],
            "dropped": others[self.verdict[others] == manifest.VERDICTS.index("drop")],
            "added": members[self.is_added[members]],
            "suggested": members[self.is_guess[members]],
        }

    def _picture(self, pair: int) -> dict[str, Any]:
        row = self.labels.slice(pair, 1).to_pylist()[0]
        self.shown.add(row["id"])
        return row | {"caption": self.captions.of(self.image[pair])}

    def _card(self, pair: int, label: int) -> dict[str, Any]:
        return self._picture(pair) | {"supporting": self.captions.supporting(self.image[pair], label)}

    def _groups(self, label: int, pictures: int) -> list[dict[str, Any]]:
        pairs = self._judged(label)
        pairs = pairs[sample(len(pairs), _GROUP_SAMPLE)]
        images, is_kept = self.image[pairs], self.verdict[pairs] <= manifest.VERDICTS.index("relabel")
        members = themes.visual_groups(self.captions.smoothers["reranked"][images] @ self.vectors)
        words = themes.typical_words(self.captions.public_texts(images), members)
        return [
            {
                "share": len(rows) / len(pairs),
                "kept": is_kept[rows].mean(),
                "words": typical,
                "pictures": [self._picture(pair) for pair in pairs[rows[:pictures]]],
            }
            for rows, typical in zip(members, words, strict=True)
        ]

    def _top_matches(self, label: int) -> dict[str, list[dict[str, Any]]]:
        pairs = self._judged(label)
        if not (self.captions.exist and len(pairs)):
            return {}
        pairs = pairs[sample(len(pairs), _MATCH_SAMPLE)]
        return {
            title: [self._picture(pair) for pair in pairs[np.argsort(-fit, kind="stable")[:_TOP_MATCHES]]]
            for title, fit in self.captions.fits(self.image[pairs], label).items()
        }
