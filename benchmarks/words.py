"""What words do: an `unlike` on two classes that are pooled, an edit of one class, and a sentence a class."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import RAW_SCRAPES, Benchmark, hardware, parser, print_table

import capro

CASES = Path(__file__).with_name("words.csv")
"""The phrases were written before any was tried, and the `closed` ones were not used to choose the method."""
WAYS = ("noun", "attribute", "negation")
KEPT = ["keep", "relabel"]
NO_KIND = ("right", "rejected", "unrelated", "sibling", "namesake", "context", "artefact", "healthy")
"""These words of the truth's `shows`, and those that start with `other`, name nothing that can be seen."""
ON_TREES = [
    ("oak tree", {"unlike": "bare, in winter"}),
    ("oak tree", {"unlike": "a bare oak tree"}),
    ("spruce tree", {"unlike": "a Christmas tree"}),
    ("palm tree", {"definition": "a drawing of a palm tree"}),
    ("palm tree", {"definition": "a coconut"}),
]


def labels_of(run: Path) -> pd.Series:
    return pd.read_parquet(run / "manifest.parquet").set_index("id")["labels"].str[0]


def pooled(data: Path, work: Path) -> Iterator[dict[str, object]]:
    """Of the named images, the share that goes. Of the others that were kept, the share that stays."""
    for number, case in enumerate(pd.read_csv(CASES, keep_default_na=False).itertuples()):
        benchmark = Benchmark(data / case.set, work)
        rows = benchmark.rows()[benchmark.are_right(benchmark.rows())]
        rows = rows[rows["label"].isin([case.stays, case.goes])].set_index("id")
        rows[["image"]].assign(label=case.name).to_csv(table := work / f"words-{number}.csv")
        classes = work / f"words-{number}-classes.csv"
        pd.DataFrame({"name": [case.name], "definition": [f"a {case.name}"]}).to_csv(classes, index=False)
        run = benchmark.clean(f"-words-{number}", {"images.size": "default"}, data=table, classes=classes)
        was_kept, is_named = labels_of(run).notna(), rows["label"] == case.goes
        for way in (*WAYS, "absent"):
            capro.describe(run, case.name, unlike=getattr(case, way))
            is_kept = labels_of(run).notna()
            capro.undo(run)
            goes = np.nan if way == "absent" else 1 - is_kept[is_named].mean()
            stays = is_kept[was_kept & (~is_named | (way == "absent"))].mean()
            yield {
                "way": way,
                "closed": bool(case.closed),
                "phrase": getattr(case, way),
                "go": goes,
                "stay": stays,
            }


def report_pooled(data: Path, work: Path) -> None:
    found = pd.DataFrame(pooled(data, work))
    named = found[found["way"] != "absent"]
    groups = {**dict(list(found.groupby("way", sort=False))), "all but absent": named}
    groups["the closed ones of those"] = named[named["closed"]]
    rows = ([name, len(x), x["go"].mean(), (x["stay"] >= 0.9).mean()] for name, x in groups.items())
    print_table(["unlike", "cases", "of the named go", "cases where 90% of the others stay"], rows, "words")
    failed = found[(found["go"] < 0.5) | (found["stay"] < 0.9)]
    print_table(["it fails on", "go", "stay"], failed[["phrase", "go", "stay"]].to_numpy())


def report_trees(data: Path, work: Path) -> None:
    run, rows = Benchmark(data / "trees", work).clean("-edited"), []
    before = pd.read_parquet(run / "manifest.parquet").set_index("id")
    for name, edit in ON_TREES:
        capro.describe(run, name, **edit)
        after = pd.read_parquet(run / "manifest.parquet").set_index("id")
        capro.undo(run)
        is_own, was_kept = before["web_labels"].str[0] == name, before["verdict"].isin(KEPT)
        moved = was_kept != after["verdict"].isin(KEPT)
        strays = moved & ~is_own & (after["suggested_label"] != name)
        rows.append([name, *edit.values(), (was_kept & is_own).sum(), (moved & is_own).sum(), strays.sum()])
    print_table(["class", "edit", "kept before", "moved in it", "in other classes"], rows, "edits")


def report_sentences(data: Path, work: Path) -> None:
    """Each class is told that it is unlike its three commonest wrong kinds."""
    found = []
    for benchmark in (Benchmark(data / name, work) for name in RAW_SCRAPES):
        shows = benchmark.rows().merge(benchmark.read("truth.csv")[["id", "shows"]])
        shows = shows[~shows["shows"].isin(NO_KIND) & ~shows["shows"].str.startswith("other")]
        kinds = shows.groupby("label")["shows"].agg(lambda x: ", ".join(x.value_counts().index[:3]))
        classes = benchmark.read("classes.csv")
        classes["unlike"] = classes["name"].map(kinds.str.replace("_", " "))
        classes.to_csv(table := work / f"{benchmark.folder.name}-told.csv", index=False)
        runs = (
            benchmark.clean("", benchmark.left_out),
            benchmark.clean("-told", benchmark.left_out, classes=table),
        )
        scores = (benchmark.score(run / "manifest.parquet") for run in runs)
        kept = (pd.read_parquet(run / "labels.parquet").query("verdict in @KEPT") for run in runs)
        found.append(
            [[x["precision"], x["recall"], y["score"].mean()] for x, y in zip(scores, kept, strict=True)]
        )
    rows = zip(("as they are", "with a sentence a class"), *np.mean(found, axis=0).T, strict=True)
    print_table(["the raw scrapes", "precision", "recall", "it expected"], rows, "sentences")


def main() -> None:
    reports = {"pooled": report_pooled, "trees": report_trees, "sentences": report_sentences}
    options = parser(__doc__, RAW_SCRAPES)
    options.add_argument("--only", nargs="*", choices=list(reports), default=list(reports))
    given = options.parse_args()
    for name in given.only:
        reports[name](given.data, given.work)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
