"""Other ways to choose labels, on capro's own vectors, each with a logistic probe as its classifier."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from common import Benchmark
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import capro
from capro.data.classes.vocabulary import FORMS, SCENES
from capro.data.settings import DataSettings
from capro.pipeline.artifacts import read_table
from capro.pipeline.runtime import RuntimeSettings
from capro.stages.numerics.vectors import unit
from capro.stages.sight.settings import SightSettings
from capro.stages.sight.viewer import Viewer
from capro.train.model.heldout import HeldOut


class Peers:
    """Labels are N x C, true where an image has a class. Without a `model` there is no test set."""

    def __init__(self, benchmark: Benchmark, run: Path, model: Path | None) -> None:
        self.benchmark, self.run, self.model = benchmark, run, model
        self.train = benchmark.read("train.csv")
        self.names = benchmark.read("classes.csv")["name"].to_numpy(str)
        self.web = self._labels(self.train)
        self.multi_label = self.web.sum(axis=1).max() > 1
        stored = pd.read_parquet(run / "stages/encode-images/vectors.parquet").set_index("id")
        self.vectors = np.stack(stored.loc[self.train["id"], "vector"])

    def scores(self) -> Iterator[tuple[str, dict[str, float]]]:
        truth = self.benchmark.read("truth.csv").set_index("id").loc[self.train["id"]]
        choices = {"web labels": self.web, "cleanlab": self._by_cleanlab()}
        if not self.multi_label:
            choices["SigLIP alone"] = self._by_siglip()
        choices["true labels"] = self._labels(truth)
        test = self._test_vectors(self.model) if self.model else None
        for method, labels in choices.items():
            predictions = None if test is None else self._predictions(labels, test)
            found = self.benchmark.score(self._manifest(labels), predictions)
            yield (
                method,
                {name: found[name] for name in found.keys() - {"anchor_precision", "calibration_error"}},
            )

    def _labels(self, table: pd.DataFrame) -> np.ndarray:
        return np.array([np.isin(self.names, cell.split("|")) for cell in table["label"]])

    def _probe(self) -> LogisticRegression | OneVsRestClassifier:
        model = LogisticRegression(C=1 if self.multi_label else 10, max_iter=2000)
        return OneVsRestClassifier(model) if self.multi_label else model

    def _target(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.multi_label else labels.argmax(axis=1)

    def _by_cleanlab(self) -> np.ndarray:
        folds, target = KFold(5, shuffle=True, random_state=0), self._target(self.web)
        chances = cross_val_predict(self._probe(), self.vectors, target, cv=folds, method="predict_proba")
        labels = [np.flatnonzero(row).tolist() for row in self.web] if self.multi_label else target
        return self.web & ~find_label_issues(labels, chances, multi_label=self.multi_label, n_jobs=1)[:, None]

    def _by_siglip(self) -> np.ndarray:
        """A label stays if its class beats the other classes and capro's own negative prompts.

        The text of a class is its definition, or else its name.
        """
        viewer = Viewer(SightSettings(), self.run / "cache/sight", RuntimeSettings())
        classes = pd.read_parquet(self.run / "stages/ingest/classes.parquet")
        texts = viewer.texts([f"a photo of {text}" for text in classes["definition"].fillna(classes["name"])])
        images = viewer.images(read_table(self.run / "stages/ingest/rows.parquet"))
        logits, wordings = images @ texts.T, [*SCENES, *(text for form in FORMS for text in form.of_class)]
        wins = np.eye(len(self.names), dtype=bool)[logits.argmax(axis=1)]
        for label, (name, unlike) in enumerate(zip(classes["name"], classes["unlike"], strict=True)):
            negatives = [
                *(wording.format(name) for wording in wordings),
                *(f"a photo of {x}" for x in unlike),
            ]
            wins[:, label] &= logits[:, label] > (images @ viewer.texts(negatives).T).max(axis=1)
        return self.web & wins

    def _test_vectors(self, model: Path) -> np.ndarray:
        test = HeldOut.read(self.benchmark.folder / "test.csv", DataSettings())
        parts = test.vectors(capro.load_model(model).backbone, 0, RuntimeSettings())
        return unit(np.concatenate([part for part, _ in parts]))

    def _manifest(self, labels: np.ndarray) -> Path:
        columns = {
            "id": self.train["id"],
            "web_labels": self.train["label"].str.split("|"),
            "labels": [list(self.names[row]) for row in labels],
            "anchor_for": [[]] * len(labels),
            "verdict": "keep",
            "score": 1.0,
        }
        pd.DataFrame(columns).to_parquet(file := self.run / "peer-manifest.parquet")
        return file

    def _predictions(self, labels: np.ndarray, test: np.ndarray) -> Path:
        kept = labels.any(axis=1)
        scores = self._probe().fit(self.vectors[kept], self._target(labels[kept])).predict_proba(test)
        columns = {
            "id": self.benchmark.read("test.csv")["id"],
            "scores": list(scores),
            "known": scores.max(axis=1),
        }
        pd.DataFrame(columns).to_parquet(file := self.run / "peer-predictions.parquet")
        return file
