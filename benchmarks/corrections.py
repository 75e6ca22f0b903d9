"""The gain from correcting each class's ten most borderline images from the truth."""

import pandas as pd
from common import Benchmark, hardware, parser, print_table

import capro

PER_CLASS = 10


def main() -> None:
    arguments, rows = parser(__doc__, ["lookalikes"]).parse_args(), []
    for name in arguments.sets:
        benchmark = Benchmark(arguments.data / name, arguments.work)
        truth = pd.read_csv(benchmark.folder / "truth.csv", dtype=str, keep_default_na=False).set_index("id")
        arguments.work.mkdir(parents=True, exist_ok=True)
        plain = arguments.work / f"{name}-plain-classes.csv"
        pd.read_csv(benchmark.folder / "classes.csv").drop(columns="unlike").to_csv(plain, index=False)
        cases = {
            "with `unlike`": ("", {}, {}),
            "without": ("-plain", {}, {"classes": plain}),
            "without, but WordNet's rivals": (
                "-wordnet",
                {"prototypes.wordnet_rivals": "both"},
                {"classes": plain},
            ),
        }
        for case, (variant, settings, files) in cases.items():
            before = benchmark.clean(variant, settings, **files)
            pairs = pd.read_parquet(before / "labels.parquet").query(
                "not anchor and reason != 'like_other_class'"
            )
            pairs = pairs.iloc[(pairs["score"] - 0.5).abs().argsort()].groupby("label").head(PER_CLASS)
            right = [row.label in truth["label"][row.id].split("|") for row in pairs.itertuples()]
            file = arguments.work / f"{name}{variant}-corrections.csv"
            pairs[["id", "label"]].assign(action=["keep" if x else "drop" for x in right]).to_csv(
                file, index=False
            )
            (arguments.work / f"{name}{variant}-corrected" / "corrections.csv").unlink(missing_ok=True)
            after = benchmark.clean(f"{variant}-corrected", settings, corrections=file, **files)
            for count, run in ((0, before), (len(pairs), after)):
                found = benchmark.score(run / "manifest.parquet", benchmark.predict(capro.fit(run)))
                rows.append([f"`{name}` {case}", count, found["precision"], found["recall"], found["top1"]])
    print_table(["set", "corrections", "precision", "recall", "top-1"], rows)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
