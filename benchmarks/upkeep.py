"""Keeping a data set: a merge and a split, label errors beside cleanlab's, and trusted photos."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from classifiers import vectors_of
from cleanlab.filter import find_label_issues
from common import Benchmark, hardware, parser, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import capro
from capro.pipeline.run import Run

PAIRS = {"flowers": ["rose", "tulip"], "teslas": ["Tesla Model 3", "Tesla Model S"]}
OTHER_LOOKS = {"trees": ["drawing", "artefact"], "fish": ["drawing", "replica"]}
TRUSTED = 3


def fresh(benchmark: Benchmark, variant: str, **files: Path) -> Path:
    shutil.rmtree(benchmark.work / f"{benchmark.folder.name}{variant}", ignore_errors=True)
    return benchmark.clean(variant, benchmark.left_out, **files)


def labels_of(run: Path) -> pd.Series:
    return pd.read_parquet(run / "manifest.parquet").set_index("id")["labels"].str[0]


def regrouping(benchmark: Benchmark, names: list[str]) -> list[object]:
    run, rows = fresh(benchmark, "-regrouped"), benchmark.rows()
    true = rows[benchmark.are_right(rows) & rows["label"].isin(names)].set_index("id")["label"]
    kept = [labels_of(run)[true.index].notna().sum()]
    capro.merge(run, names, into="both")
    kept.append(labels_of(run)[true.index].notna().sum())
    capro.split(run, "both", benchmark.read("classes.csv").set_index("name")["definition"][names].to_dict())
    parts = (
        pd.read_parquet(run / "labels.parquet").query("reason != 'like_other_class'").drop_duplicates("id")
    )
    placed = parts.set_index("id")["label"].reindex(true.index) == true
    return [" and ".join(names), len(true), *kept, placed.mean(), (labels_of(run)[true.index] == true).mean()]


def found_first(are_right: pd.Series) -> int:
    """How many are right in the longest start of a list of which nine in ten are."""
    hits = are_right.cumsum().to_numpy()
    return int(hits[hits >= 0.9 * np.arange(1, len(hits) + 1)].max(initial=0))


def label_errors(benchmark: Benchmark, swapped: bool) -> list[object]:
    rows, random = benchmark.rows(), np.random.default_rng(0)
    names, true = np.unique(rows["label"]), benchmark.read("truth.csv").set_index("id")["label"]
    moved = swapped & benchmark.are_right(rows) & (random.random(len(rows)) < 0.1)
    number = (
        np.searchsorted(names, rows["label"]) + moved * random.integers(1, len(names), len(rows))
    ) % len(names)
    (rows := rows.assign(label=names[number])).to_csv(table := benchmark.work / "swapped.csv", index=False)
    run = fresh(benchmark, "-swapped", data=table)
    capro.fit(run)
    ours = capro.suggestions(run)

    vectors, folds = vectors_of(Run.at(run), rows["id"]), KFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(
        LogisticRegression(C=10, max_iter=2000), vectors, number, cv=folds, method="predict_proba"
    )
    order = find_label_issues(number, chances, return_indices_ranked_by="normalized_margin", n_jobs=1)
    theirs = pd.DataFrame(
        {"id": rows["id"].to_numpy()[order], "suggested": names[chances[order].argmax(axis=1)]}
    )
    errors = (true[rows["id"]].to_numpy() != rows["label"]) & (true[rows["id"]].to_numpy() != "")
    found = (found_first(x["suggested"] == true[x["id"]].to_numpy()) for x in (ours, theirs))
    return [f"`{benchmark.folder.name}`" + ", with swaps" * swapped, errors.sum(), *found]


def trusted(benchmark: Benchmark, kinds: list[str]) -> Iterator[list[object]]:
    rows = benchmark.rows().merge(benchmark.read("truth.csv")[["id", "shows"]])
    others = rows[rows["shows"].isin(kinds)]
    own = others.groupby("label").head(TRUSTED)
    rows.drop(others.index).to_csv(scrape := benchmark.work / "without-others.csv", index=False)
    own.to_csv(photos := benchmark.work / "own.csv", index=False)
    test = others.drop(own.index)
    vectors = vectors_of(Run.at(benchmark.clean("", benchmark.left_out)), test["id"])
    for name, more in {"no": {}, "yes": {"trusted": photos}}.items():
        model = capro.load_model(capro.fit(fresh(benchmark, "-trusting", data=scrape, **more)))
        found, true = model.decide(vectors), test["label"].map(model.classes.index).to_numpy()
        right = (found.scores.argmax(axis=1) == true).mean(), found.chosen[np.arange(len(true)), true].mean()
        yield [f"`{benchmark.folder.name}`", name, len(test), *right]


def main() -> None:
    given = parser(__doc__, ["teslas"]).parse_args()

    def named(name: str) -> Benchmark:
        return Benchmark(given.data / name, given.work)

    header = ["classes", "images", "kept", "kept once merged", "placed rightly once split", "and kept there"]
    print_table(header, (regrouping(named(name), names) for name, names in PAIRS.items()), "regrouping")
    cases = [("flowers", True), ("streetfood", True), ("teslas", True), ("teslas", False), ("clouds", False)]
    print_table(
        ["set", "label errors", "capro", "cleanlab"],
        (label_errors(named(x), y) for x, y in cases),
        "suggestions",
    )
    rows = (row for name, kinds in OTHER_LOOKS.items() for row in trusted(named(name), kinds))
    print_table(["set", "trusted", "tested on", "top-1", "get their label"], rows, "trusted")
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
