"""The labels that capro adds to tagged photos, by the shipped weights, which have seen this set."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import BLIND, Benchmark, hardware, parser, print_table

HIDDEN = (0, 0.2, 0.5, 0.8)


def pairs_of(table: pd.DataFrame, column: str) -> set[tuple[str, str]]:
    return {(id_, label) for id_, labels in table[["id", column]].to_numpy() for label in labels if label}


def split(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(label=table["label"].str.split("|"))


def figures(found: set[tuple[str, str]], true: set[tuple[str, str]]) -> list[float]:
    right = len(found & true)
    return [right / len(found), right / len(true), 2 * right / (len(found) + len(true))]


def cleaned(benchmark: Benchmark, tags: pd.DataFrame, settings: dict[str, object]) -> set[tuple[str, str]]:
    file = benchmark.work / f"{benchmark.folder.name}-tags.csv"
    images = [str((benchmark.folder / image).resolve()) for image in tags["image"]]
    tags.assign(image=images, label=tags["label"].map("|".join)).to_csv(file, index=False)
    run = benchmark.clean("-tags", {"sight.model": "default", **settings}, data=file)
    return pairs_of(pd.read_parquet(run / "manifest.parquet"), "labels")


def rows(benchmark: Benchmark) -> Iterator[list[object]]:
    given, truth = split(benchmark.read("train.csv")), split(benchmark.read("truth.csv"))
    human, random = given.drop(columns="label").merge(truth[["id", "label"]]), np.random.default_rng(1)
    trials = [("the uploaders' tags", given, {}), ("the same, without sight", given, BLIND)]
    for share in HIDDEN:
        shown = [
            [label for label in labels if label and random.random() >= share] for labels in human["label"]
        ]
        trials.append((f"the human labels, {share:.0%} hidden", human.assign(label=shown), {}))
    for name, tags, settings in trials:
        tags = tags[tags["label"].map(len) > 0]
        true = pairs_of(truth[truth["id"].isin(tags["id"])], "label")
        before, after = (
            pairs_of(tags, "label"),
            cleaned(benchmark, tags, {"data.multi_label": True, **settings}),
        )
        yield [name, figures(before, true)[2], len(after - before), *figures(after, true)]


def main() -> None:
    arguments = parser(__doc__, ["flickr-tags"]).parse_args()
    for name in arguments.sets:
        header = [f"`{name}`", "F1 as given", "added", "precision", "recall", "F1"]
        print_table(header, rows(Benchmark(arguments.data / name, arguments.work)), "tags")
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
