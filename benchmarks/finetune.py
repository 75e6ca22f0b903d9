"""Fine-tuning, at sizes that two cores can run: the paper's parts, and the defaults beside frozen ones."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from ablation import PAPER, SEEDS, mean_and_spread, measure
from common import BLIND, Benchmark, hardware, parser, print_table

import capro

RESNET = {"train.mode": "finetune", "train.backbone": "timm/resnet18.a1_in1k", "train.image_size": 64}
VARIANTS: dict[str, dict[str, Any]] = {
    "the paper's method": {},
    "no collective bootstrapping": {"train.reference": "none"},
    "prototypes from the anchors alone": {"train.prototype_update_every": 0},
    "no noise removal": {"train.noise_policy": "none"},
}
CLEAN_ROWS, CLEAN_SIZE = 300, 70


def cleaned_sample(benchmark: Benchmark, count: int, settings: dict[str, Any]) -> Path:
    """The run of that many random rows of the set."""
    rows = benchmark.rows().sample(count, random_state=0)
    benchmark.work.mkdir(parents=True, exist_ok=True)
    rows.to_csv(table := benchmark.work / f"{benchmark.folder.name}-{count}.csv", index=False)
    return benchmark.clean(f"-{count}", BLIND | settings, data=table)


def parts(benchmark: Benchmark, rows: int, epochs: int) -> None:
    """Each row is the paper's method on the web labels, with one part left out."""
    run, test = cleaned_sample(benchmark, rows, {}), benchmark.folder / "test.csv"
    common = PAPER | RESNET | {"train.epochs": epochs}
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        pending = {
            name: [
                pool.submit(measure, run, test, f"v{number}-{seed}", common | variant | {"train.seed": seed})
                for seed in SEEDS
            ]
            for number, (name, variant) in enumerate(VARIANTS.items())
        }
        found = (
            [name, mean_and_spread([seed.result()["top1"] for seed in seeds])]
            for name, seeds in pending.items()
        )
        print_table([f"{rows:,} rows of `homonyms`, {epochs} epochs", "top-1"], found)


def defaults(benchmark: Benchmark) -> None:
    run = cleaned_sample(benchmark, CLEAN_ROWS, {"images.size": CLEAN_SIZE})

    def top1(mode: str) -> list[object]:
        model = capro.fit(run, name=mode, settings={"train.mode": mode})
        return [mode, benchmark.score(predictions=benchmark.predict(model))["top1"]]

    print_table([f"{CLEAN_ROWS} rows of `clean`", "top-1"], map(top1, ["frozen", "finetune"]))


def main() -> None:
    options = parser(__doc__, ["homonyms", "clean"])
    options.add_argument("--rows", type=int, default=800, help="of `homonyms`")
    options.add_argument("--epochs", type=int, default=20, help="on `homonyms`")
    given = options.parse_args()
    if "homonyms" in given.sets:
        parts(Benchmark(given.data / "homonyms", given.work), given.rows, given.epochs)
    if "clean" in given.sets:
        defaults(Benchmark(given.data / "clean", given.work))
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
