"""Hard cases: swapped labels, `unlike` for a medium, sight on a third of the images, and a broad class."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import RAW_SCRAPES, Benchmark, hardware, parser, print_table

SWAPPED_SHARE = 0.1
MEDIA = "drawing|clip art|painting|figurine|screenshot"
OTHER_SIGHT: dict[str, dict[str, object]] = {
    "-siglip2": {"sight.model": "google/siglip2-base-patch16-224", "sight.size": 160},
    "-224": {"sight.size": 224},
}
BROAD = {"trees": "tree", "guitars": "musical instrument", "snacks": "food", "breeds": "animal"}


def swaps(benchmark: Benchmark) -> list[object]:
    """A tenth of the right images get the next class's label."""
    rows, names = benchmark.rows(), list(benchmark.read("classes.csv")["name"])
    swapped = rows[benchmark.are_right(rows)].sample(frac=SWAPPED_SHARE, random_state=1)
    rows.loc[swapped.index, "label"] = swapped["label"].map(dict(zip(names, np.roll(names, 1), strict=True)))
    rows.to_csv(file := benchmark.work / f"{benchmark.folder.name}-swapped.csv", index=False)
    run = benchmark.clean("-swapped", benchmark.left_out, data=file)
    found = pd.read_parquet(run / "manifest.parquet").set_index("id")
    moved = (
        found.query("verdict == 'relabel'")
        .explode("labels")
        .reset_index()
        .rename(columns={"labels": "label"})
    )
    back = moved["id"][benchmark.are_right(moved)].isin(swapped["id"]).sum()
    stayed = (found.loc[swapped["id"], "verdict"] == "keep").sum()
    return [f"`{benchmark.folder.name}`", len(swapped), back, stayed, (~benchmark.are_right(moved)).sum()]


def figures(benchmark: Benchmark, variant: str, settings: dict[str, object]) -> list[object]:
    found = benchmark.score(benchmark.clean(variant, settings | benchmark.left_out) / "manifest.parquet")
    return [f"`{benchmark.folder.name}`", found["precision"], found["recall"]]


def broad_classes(data: Path, work: Path) -> Iterator[list[object]]:
    """The right images of each of four sets as one class, which has many kinds."""
    sets = {noun: Benchmark(data / name, work) for name, noun in BROAD.items()}
    parts = [
        each.rows()[each.are_right(each.read("train.csv"))].sample(150, random_state=0)
        for each in sets.values()
    ]
    rows = pd.concat([part[["image"]].assign(label=noun) for noun, part in zip(sets, parts, strict=True)])
    rows.to_csv(table := work / "broad.csv", index=False)
    synsets = [f"{noun.replace(' ', '_')}.n.01" for noun in sets]
    pd.DataFrame({"name": list(sets), "synset": synsets}).to_csv(
        classes := work / "broad-classes.csv", index=False
    )
    run = sets["tree"].clean("-broad", data=table, classes=classes)
    for row in pd.read_parquet(run / "classes.parquet").itertuples():
        yield [row.name, row.keep / row.images]


def hard_cases(sets: dict[str, Benchmark], data: Path, work: Path) -> None:
    header = ["set", "swapped", "moved back", "kept under the wrong label", "moved wrongly"]
    print_table(header, (swaps(sets[name]) for name in ("guitars", "pasta") if name in sets))
    if "trees" in sets:
        any_medium: dict[str, object] = {"sight.medium": "any"}
        cases = {"-any": any_medium, "-unlike": any_medium | {"classes.unlike": MEDIA}}
        rows = ([variant[1:], *figures(sets["trees"], variant, cases[variant])[1:]] for variant in cases)
        print_table(["`trees`", "precision", "recall"], rows)
    thirds = (
        figures(each, "-third", {"sight.images": len(each.read("train.csv")) // 3}) for each in sets.values()
    )
    print_table(["a third seen", "precision", "recall"], thirds)
    print_table(["broad class", "share kept"], broad_classes(data, work))


def main() -> None:
    options = parser(__doc__, RAW_SCRAPES)
    options.add_argument("--models", action="store_true", help="try SigLIP 2 and 224 px instead")
    arguments = options.parse_args()
    sets = {name: Benchmark(arguments.data / name, arguments.work) for name in arguments.sets}
    for variant, settings in OTHER_SIGHT.items() if arguments.models else ():
        rows = (figures(each, variant, settings) for each in sets.values())
        print_table([variant[1:], "precision", "recall"], rows)
    if not arguments.models:
        hard_cases(sets, arguments.data, arguments.work)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
