"""Each ablation of the paper, on frozen features, as mean and spread over three seeds.

Every row is the paper's method alone, without verdicts, with one thing changed.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import BLIND, Benchmark, hardware, parser, print_table

import capro
from capro.train.model.folder import ModelFolder

SEEDS = range(3)
PAPER = {"train.use_verdicts": False}
VARIANTS: dict[str, dict[str, Any]] = {
    "the paper's method": {},
    "vanilla": {"train.method": "vanilla"},
    "text encoder: GPT-Neo 125M": {"captions.model": "EleutherAI/gpt-neo-125m"},
    "no text": {"match.text": False},
    "no enhancement": {"enhance.graph": "none"},
    "plain k-NN": {"enhance.graph": "knn"},
    "matching by d*": {"match.distance": "reranked"},
    "K = 10": {"match.top_k": 10},
    **{
        f"reference: {name}": {"train.reference": name}
        for name in ("none", "bootstrap", "smoothing", "scc", "ncr")
    },
    "reference weight 1": {"train.reference_weight": 1},
    "mixup": {"train.mixup": "always"},
    "gamma 0.9": {"train.gamma": 0.9},
    "prototypes from the anchors alone": {"train.prototype_update_every": 0},
    "MoPro's policy": {"train.noise_policy": "mopro"},
    "no noise removal": {"train.noise_policy": "none"},
}


def measure(run: Path, test: Path, name: str, settings: dict[str, Any]) -> dict[str, float]:
    """The model's own validation, whose metrics equal score.py's. The test set shapes nothing."""
    torch.set_num_threads(1)
    if settings.get("train.mode") == "finetune":  # Validating would encode the test set after every epoch.
        return capro.evaluate(test, model=capro.fit(run, name=name, settings=settings))
    model = capro.fit(run, name=name, val=test, settings=settings)
    (model / "encoder.safetensors").unlink(missing_ok=True)  # 90 MB that nothing here reads
    return ModelFolder(model).finished_card().validation


def mean_and_spread(figures: Sequence[float]) -> str:
    return f"{np.mean(figures):.3f} ± {np.std(figures, ddof=1):.3f}"


def cells(benchmark: Benchmark, pool: ProcessPoolExecutor) -> tuple[list[str], list[list[Any]]]:
    pending = []
    for number, variant in enumerate(VARIANTS.values()):
        cleaning = {key: value for key, value in variant.items() if not key.startswith("train.")}
        run = benchmark.clean(f"-ablation{number if cleaning else ''}", BLIND | cleaning)
        settings = PAPER | {key: value for key, value in variant.items() if key not in cleaning}
        test = benchmark.folder / "test.csv"
        seeds = [
            pool.submit(measure, run, test, f"v{number}-{s}", settings | {"train.seed": s}) for s in SEEDS
        ]
        pending.append((anchor_precision(benchmark, run), seeds))
    names = ["top1"] if "top1" in pending[0][1][0].result() else ["map", "c_f1"]
    rows = []
    for precision, seeds in pending:
        found = np.array([[seed.result()[name] for name in names] for seed in seeds])
        rows.append([precision, *map(mean_and_spread, found.T)])
    return [f"`{benchmark.folder.name}` anchors", *names], rows


def anchor_precision(benchmark: Benchmark, run: Path) -> float:
    """Of the anchors as matched, which the paper's method uses: the manifest's have passed a verdict."""
    manifest, matches = (
        pd.read_parquet(run / f) for f in ("manifest.parquet", "stages/match/matches.parquet")
    )
    anchors = matches[matches["anchor"]].groupby("id")["label"].agg(list)
    manifest.assign(anchor_for=[anchors.get(name, []) for name in manifest["id"]]).to_parquet(
        run / "matched.parquet"
    )
    return benchmark.score(run / "matched.parquet")["anchor_precision"]


def main() -> None:
    arguments = parser(__doc__, ["homonyms", "flickr-tags"]).parse_args()
    header, rows = ["variant"], [[name] for name in VARIANTS]
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        for name in arguments.sets:
            names, found = cells(Benchmark(arguments.data / name, arguments.work), pool)
            header, rows = header + names, [row + more for row, more in zip(rows, found, strict=True)]
    print_table(header, rows)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
