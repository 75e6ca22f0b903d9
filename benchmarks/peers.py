"""Other ways to choose labels, on the vectors of capro's image-text model."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from cleanlab.filter import find_label_issues
from common import Benchmark
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from capro.pipeline import artifacts, tables
from capro.pipeline.run import Run
from capro.pipeline.runtime import RuntimeSettings
from capro.stages.sight.settings import SightSettings
from capro.stages.sight.viewer import Viewer


class Peers:
    """Labels are N x C, true where an image has a class."""

    def __init__(self, benchmark: Benchmark, run: Path) -> None:
        self.benchmark, self.run = benchmark, Run.at(run)
        self.train, self.multi_label = benchmark.read("train.csv"), benchmark.is_multi_label
        self.names = benchmark.read("classes.csv")["name"].to_numpy(str)
        self.web = self._labels(self.train["label"].str.split("|"))
        places = artifacts.rows_for(pa.array(self.train["id"]), self.run.read(tables.ROWS))
        self.vectors = self.viewer().images(places)

    @cached_property
    def choices(self) -> dict[str, np.ndarray]:
        truth = self.benchmark.read("truth.csv").set_index("id").loc[self.train["id"], "label"]
        found = {"web labels": self.web, "cleanlab": self._by_cleanlab()}
        return found | {"true labels": self._labels(truth.str.split("|"))}

    def viewer(self) -> Viewer:
        return Viewer(SightSettings(), self.run.cache("sight"), RuntimeSettings())

    def manifest(self, labels: np.ndarray) -> Path:
        columns = {
            "id": self.train["id"],
            "web_labels": self.train["label"].str.split("|"),
            "labels": [list(self.names[row]) for row in labels],
            "anchor_for": [[]] * len(labels),
            "verdict": "keep",
            "score": 1.0,
        }
        pd.DataFrame(columns).to_parquet(file := self.run.path / "peer-manifest.parquet")
        return file

    def _labels(self, lists: pd.Series) -> np.ndarray:
        return np.array([np.isin(self.names, list(labels)) for labels in lists])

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
