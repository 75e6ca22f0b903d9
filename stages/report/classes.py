"""What the report shows of one class."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts
from ...pipeline.stage import Context
from .. import graphs, prototypes
from ..numerics.vectors import evenly, groups, sample, unit
from ..verdict import manifest
from . import themes

_BINS = 20
_GALLERIES = 3
_GROUP_PICTURES, _TOP_MATCHES = 4, 6
_EXTRAS = 6 * _GROUP_PICTURES + 3 * _TOP_MATCHES
_GROUP_SAMPLE, _MATCH_SAMPLE = 600, 20_000
_PLAINLY_WRONG = 0.005
_VOICES = 3
_CAPTION, _VOICE = 400, 100
_GRAPHS: dict[str, graphs.GraphName] = {
    "Own caption only": "none",
    "Plain k-NN": "knn",
    "Reranked": "reranked",
}


def allowances(classes: int, gallery: int, budget: int) -> list[int]:
    """The gallery size of each class, the neediest first: whole sections for a third of the budget."""
    cost = (_GALLERIES + 1) * gallery + _EXTRAS
    if classes * cost <= budget:
        return [gallery] * classes
    whole = budget // 3 // cost
    share, extra = divmod((budget - whole * cost) // _GALLERIES, classes - whole)
    return [gallery] * whole + [min(share + (n < extra), gallery - 1) for n in range(classes - whole)]


class ClassSections:
    def __init__(self, context: Context) -> None:
        self.ids = graphs.node_ids(context).combine_chunks()
        self.shown: set[str] = set()
        """The ids whose pictures the page needs."""
        self.definitions = prototypes.definition_rows(context.read("prototypes/prototypes"))
        self.prototypes = artifacts.to_matrix(self.definitions["vector"])
        names = self.definitions["label"]

        labels = context.read("verdict/labels")
        self.labels = labels.filter(pc.is_in(labels["id"], value_set=self.ids)).combine_chunks()
        self.node = artifacts.positions(self.labels["id"], self.ids)
        self.score = np.array(self.labels["score"])
        self.verdict = artifacts.positions(self.labels["verdict"], pa.array(manifest.VERDICTS))
        self.anchor = np.array(self.labels["anchor"])
        self.guessed = np.array(pc.is_in(self.labels["reason"], pa.array(manifest.GUESSES)))
        self.members = groups(artifacts.positions(self.labels["label"], names), len(names))

        self.rivals = context.read("match/rivals")
        rows = context.read("ingest/rows", ["id", "caption"])
        self.captions = artifacts.texts_for(self.ids, rows, "caption")
        self.images = context.vectors("encode-images/vectors", self.ids)
        self.texts = context.vectors("encode-captions/vectors", self.ids)
        self.smoothers = {name: graphs.smoother(context, name, self.ids) for name in _GRAPHS.values()}

    def facts(self, label: int) -> dict[str, Any]:
        name, at = self.definitions["label"][label].as_py(), self._own(label)
        histogram = np.zeros((_BINS, len(manifest.VERDICTS)), int)
        np.add.at(histogram, ((self.score[at] * _BINS).astype(int).clip(max=_BINS - 1), self.verdict[at]), 1)
        return {
            "definition": self.definitions["text"][label].as_py(),
            "rivals": self.rivals.filter(pc.equal(self.rivals["label"], name)).to_pylist(),
            "histogram": histogram.tolist(),
        }

    def pictures(self, label: int, size: int, whole: bool) -> dict[str, Any]:
        at, everyone = self._own(label), self.members[label]
        at = at[np.argsort(np.abs(self.score[at] - 0.5), kind="stable")]
        doubtful = at[~self.anchor[at] & (self.score[at] > _PLAINLY_WRONG)]
        borderline = doubtful[: min(size, len(at) // 6 + 1)]
        rest = at[~np.isin(at, borderline)]
        chosen = {
            "anchors": np.sort(at[self.anchor[at]]),
            "borderline": borderline[np.argsort(-self.score[borderline], kind="stable")],
            "dropped": rest[self.verdict[rest] == manifest.VERDICTS.index("drop")],
            "suggested": everyone[self.guessed[everyone] & whole],
        }
        return {
            "galleries": {
                name: [self._card(pair, label) for pair in pairs[evenly(len(pairs), size)]]
                for name, pairs in chosen.items()
            },
            "groups": self._groups(label, _GROUP_PICTURES if whole else 0),
            "top_matches": self._top_matches(label) if whole and self.texts.shape[1] and len(at) else {},
        }

    def _own(self, label: int) -> np.ndarray:
        return self.members[label][~self.guessed[self.members[label]]]

    def _picture(self, pair: int) -> dict[str, Any]:
        row = self.labels.slice(pair, 1).to_pylist()[0]
        self.shown.add(row["id"])
        return row | {"caption": _cut(self.captions[self.node[pair]].as_py(), _CAPTION)}

    def _card(self, pair: int, label: int) -> dict[str, Any]:
        """With the neighbours' captions that added most to the image's match with the class."""
        voices: list[str] = []
        if self.texts.shape[1]:
            graph, node = self.smoothers["reranked"], self.node[pair]
            span = slice(graph.indptr[node], graph.indptr[node + 1])
            others = graph.indices[span]
            support = graph.data[span] * (self.texts[others] @ self.prototypes[label]) * (others != node)
            best = np.argsort(-support, kind="stable")[:_VOICES]
            voices = self.captions.take(others[best[support[best] > 0]]).drop_null().to_pylist()
        return self._picture(pair) | {"voices": [_cut(voice, _VOICE) for voice in voices]}

    def _groups(self, label: int, pictures: int) -> list[dict[str, Any]]:
        at = self._own(label)
        at = at[sample(len(at), _GROUP_SAMPLE)]
        members = themes.visual_groups(self.smoothers["reranked"][self.node[at]] @ self.images)
        words = themes.typical_words(self.captions.take(self.node[at]).to_pylist(), members)
        return [
            {
                "share": len(rows) / len(at),
                "kept": np.mean(self.verdict[at[rows]] <= manifest.VERDICTS.index("relabel")),
                "words": typical,
                "pictures": [self._picture(pair) for pair in at[rows[:pictures]]],
            }
            for rows, typical in zip(members, words, strict=True)
        ]

    def _top_matches(self, label: int) -> dict[str, list[dict[str, Any]]]:
        at, found = self._own(label), {}
        at = at[sample(len(at), _MATCH_SAMPLE)]
        for title, name in _GRAPHS.items():
            fit = unit(self.smoothers[name][self.node[at]] @ self.texts) @ self.prototypes[label]
            found[title] = [
                self._picture(pair) for pair in at[np.argsort(-fit, kind="stable")[:_TOP_MATCHES]]
            ]
        return found


def _cut(text: str | None, limit: int) -> str:
    return f"{text[:limit]}…" if text and len(text) > limit else text or ""
