"""capro with default settings, beside three baselines on the same image vectors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from common import Benchmark, hardware, parser, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import capro
from capro.data.settings import DataSettings
from capro.pipeline.runtime import RuntimeSettings
from capro.train.heldout import HeldOut

COLUMNS = ["anchor_precision", "precision", "recall", "top1", "open_auroc", "map", "c_f1", "o_f1"]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def probe(multi_label: bool) -> LogisticRegression | OneVsRestClassifier:
    model = LogisticRegression(C=1 if multi_label else 10, max_iter=2000)
    return OneVsRestClassifier(model) if multi_label else model


def cleanlab_labels(vectors: np.ndarray, web: np.ndarray, multi_label: bool) -> np.ndarray:
    folds, target = KFold(5, shuffle=True, random_state=0), web if multi_label else web.argmax(1)
    chances = cross_val_predict(probe(multi_label), vectors, target, cv=folds, method="predict_proba")
    labels = [np.flatnonzero(row).tolist() for row in web] if multi_label else target
    return web & ~find_label_issues(labels, chances, multi_label=multi_label, n_jobs=1)[:, None]


def baselines(benchmark: Benchmark, run: Path, model: Path) -> Iterator[tuple[str, dict[str, float]]]:
    """A logistic probe on the rows that each baseline keeps."""
    train, test = (
        read(benchmark.folder / "train.csv"),
        HeldOut.read(benchmark.folder / "test.csv", DataSettings()),
    )
    trained = capro.load_model(model)
    names = np.array(trained.classes)
    stored = pd.read_parquet(run / "stages/encode-images/vectors.parquet").set_index("id")
    vectors = np.stack(stored.loc[train["id"], "vector"])
    unseen = np.concatenate([part for part, _ in test.vectors(trained.backbone, 0, RuntimeSettings())])
    unseen /= np.linalg.norm(unseen, axis=1, keepdims=True)

    truth = read(benchmark.folder / "truth.csv").set_index("id").loc[train["id"]]
    web, human = (np.array([np.isin(names, row.split("|")) for row in t["label"]]) for t in (train, truth))
    multi_label = trained.card.multi_label
    choices = {
        "web labels": web,
        "cleanlab": cleanlab_labels(vectors, web, multi_label),
        "human labels": human,
    }
    manifest, predictions = run / "baseline-manifest.parquet", run / "baseline-predictions.parquet"
    for method, labels in choices.items():
        kept = labels.any(axis=1)
        fitted = probe(multi_label).fit(
            vectors[kept], labels[kept] if multi_label else labels[kept].argmax(1)
        )
        scores = fitted.predict_proba(unseen)
        rows = {
            "id": train["id"],
            "labels": [list(names[row]) for row in labels],
            "anchor_for": [[]] * len(train),
        }
        pd.DataFrame(rows).to_parquet(manifest)
        rows = {
            "id": test.listing.rows["id"].to_pylist(),
            "scores": list(scores),
            "known": scores.max(axis=1),
        }
        pd.DataFrame(rows).to_parquet(predictions)
        yield method, benchmark.score(manifest, predictions) | {"anchor_precision": None}


def rows(benchmark: Benchmark) -> Iterator[list[object]]:
    run = benchmark.clean()
    model = capro.fit(run)
    ours = benchmark.score(run / "manifest.parquet", benchmark.predict(model))
    indexed = benchmark.clean("-approximate", {"neighbors.search": "approximate"}) / "manifest.parquet"
    methods = {"**capro**": ours, "capro, approximate search": benchmark.score(indexed)}
    for method, scores in [*methods.items(), *baselines(benchmark, run, model)]:
        yield [f"`{benchmark.folder.name}`", method, *(scores.get(column) or "" for column in COLUMNS)]


def main() -> None:
    arguments = parser(__doc__, ["homonyms", "clean", "lookalikes", "flickr-tags"]).parse_args()
    found = [row for name in arguments.sets for row in rows(Benchmark(arguments.data / name, arguments.work))]
    print_table(["set", "method", *COLUMNS], found)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
