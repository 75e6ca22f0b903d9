"""Small scrapes cut from `homonyms`; and on all sets, whether classes that come out badly are doubted."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import BLIND, SETS, Benchmark, hardware, parser, print_table

CUT_CLASSES = 30


def by_class(benchmark: Benchmark, run: Path) -> pd.DataFrame:
    """`precision`, `recall` and `doubted`, for each class that kept a label."""
    rows = pd.read_parquet(run / "manifest.parquet")
    kept, given = (
        rows[["id", column]].explode(column).dropna().set_axis(["id", "label"], axis=1)
        for column in ("labels", "web_labels")
    )
    kept["right"] = benchmark.are_right(kept)
    right = given[benchmark.are_right(given)]
    doubts = pd.read_parquet(run / "classes.parquet").set_index("name")["doubts"]
    columns = {
        "precision": kept.groupby("label")["right"].mean(),
        "recall": right.merge(kept).groupby("label").size() / right.groupby("label").size(),
        "doubted": doubts.map(len) > 0,
    }
    return pd.DataFrame(columns).fillna({"recall": 0}).dropna()


def cuts(benchmark: Benchmark, seed: int) -> Iterator[tuple[Path, list[str]]]:
    """Tables of 1 to 4 classes with 45 to 100 rows each, until they hold `CUT_CLASSES` classes."""
    random, train, left = np.random.default_rng(seed), benchmark.read("train.csv"), CUT_CLASSES
    train["image"] = [str(benchmark.folder.resolve() / image) for image in train["image"]]
    while left:
        names = random.choice(train["label"].unique(), min(left, random.integers(1, 5)), replace=False)
        parts = [train[train["label"] == name].sample(frac=1, random_state=random) for name in names]
        file = benchmark.work / f"cut-{seed}-{left}.csv"
        pd.concat([part[: random.integers(45, 101)] for part in parts]).to_csv(file, index=False)
        yield file, list(names)
        left -= len(names)


def small_scrapes(benchmark: Benchmark, seed: int, sight: bool) -> pd.DataFrame:
    classes, found = pd.read_csv(benchmark.classes(sight)), []
    for data, names in cuts(benchmark, seed):
        classes[classes["name"].isin(names)].to_csv(table := data.with_suffix(".classes.csv"), index=False)
        variant, settings = ("-cut", benchmark.left_out) if sight else ("-cut-blind", BLIND)
        found.append(by_class(benchmark, benchmark.clean(variant, settings, data=data, classes=table)))
    return pd.concat(found)


def main() -> None:
    options = parser(__doc__, SETS)
    options.add_argument("--seed", type=int, default=0, help="of the cuts")
    arguments = options.parse_args()
    benchmarks = [Benchmark(arguments.data / name, arguments.work) for name in arguments.sets]
    runs = [
        (each, run)
        for each in benchmarks
        for run in (each.clean("", each.left_out), each.clean("-blind", BLIND))
    ]
    classes = pd.concat([by_class(benchmark, run) for benchmark, run in runs])
    bad, good = classes.query("precision < 0.7")["doubted"], classes.query("precision > 0.95")["doubted"]
    rows = [["under 0.7", len(bad), bad.mean()], ["over 0.95", len(good), good.mean()]]
    print_table(["precision", "classes", "share that is doubted"], rows)

    def line(sight: bool) -> list[object]:
        found = small_scrapes(Benchmark(arguments.data / "homonyms", arguments.work), arguments.seed, sight)
        precise = f"{(found['precision'] >= 0.85).sum()} of {CUT_CLASSES}"
        name = "with sight" if sight else "without"
        return [name, precise, found["precision"].min(), found["recall"].mean()]

    print_table(
        ["cuts", "classes at least 0.85 precise", "the worst", "mean recall"], map(line, (True, False))
    )
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
