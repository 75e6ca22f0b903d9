"""What the benchmarks share: the sets, their runs, the scorer, and Markdown tables."""

import argparse
import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import results
import torch

import capro
from capro.pipeline.devices import pick_device
from capro.pipeline.encoders.number_format import fastest_format

ROOT = Path(__file__).resolve().parents[1]
SETTINGS = {"runtime.prefect": False, "evidence.weights": "default"}
SMALL_IMAGES = {"images.size": 126}
BLIND = {"sight.model": "none"}
CLOSED = ["rocks", "fish", "desk", "thefts"]
"""No feature, wording or number was chosen with these in view."""
RAW_SCRAPES = [
    *("trees", "sports", "pasta", "snacks", "lawns", "nutrients", "teslas", "logos", "clouds", "streetfood"),
    *("flowers", "pharaohs", "space", "shapes", "aliens", *CLOSED),
]
FLICKR = ["homonyms", "clean", "lookalikes", "flickr-tags"]
SMALL_SETS = ["vegetables", "breeds", *FLICKR]
"""Their images have 128 pixels."""
SETS = [*RAW_SCRAPES, "guitars", *SMALL_SETS]


def parser(description: str | None, sets: Sequence[str] = ()) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    found.add_argument("--work", type=Path, default=ROOT / "runs" / "benchmarks", help="where the runs go")
    found.add_argument("--publish", action="store_true", help="store the results, and renew the docs' tables")
    if sets:
        found.add_argument("sets", nargs="*", default=list(sets), help=f"by default {', '.join(sets)}")
        found.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "benchmarks")
    return found


@dataclass(frozen=True)
class Benchmark:
    """A folder with train.csv, classes.csv, test.csv and truth.csv, and score.py beside it."""

    folder: Path
    work: Path

    def clean(
        self,
        variant: str = "",
        settings: Mapping[str, Any] | None = None,
        until: str = "verdict",
        **files: Path,
    ) -> Path:
        """Bring one of this set's runs up to date. All runs share their vectors."""
        if not self.folder.is_dir():
            sys.exit(f"{self.folder} is missing. docs/benchmarks.md says what the benchmarks need.")
        run, cache = self.work / f"{self.folder.name}{variant}", self.work / "cache"
        classes = self.classes(sight=(settings or {}).get("sight.model") != "none")
        inputs = {"data": self.folder / "train.csv", "classes": classes, **files}
        size = SMALL_IMAGES if self.folder.name in SMALL_SETS else {}
        options: dict[str, Any] = {"run": run, "settings": {**SETTINGS, **size, **(settings or {})}, **inputs}
        if not (run / "cache").is_symlink():
            capro.clean(until="ingest", **options)
            cache.mkdir(exist_ok=True)
            (run / "cache").rename(run / ".own-cache")
            (run / "cache").symlink_to(cache.resolve())
        capro.clean(until=until, **options)
        return run

    @property
    def left_out_weights(self) -> Path:
        """Those that `make fit-judge` learned without this set."""
        return (self.work / f"without-{self.folder.name}.json").resolve()

    @property
    def is_multi_label(self) -> bool:
        return bool(self.read("train.csv")["label"].str.contains("|", regex=False).any())

    @property
    def left_out(self) -> dict[str, Any]:
        """The setting that takes those weights."""
        if not self.left_out_weights.exists():
            sys.exit("Run `make fit-judge` first, for weights that have not seen the set.")
        return {"evidence.weights": str(self.left_out_weights)}

    def classes(self, sight: bool = True) -> Path:
        """Where any bird counts as a crane, a model that sees must be told so."""
        broad = self.folder / "classes-broad.csv"
        return broad if sight and broad.exists() else self.folder / "classes.csv"

    def without_unlike(self) -> Path:
        file = self.work / f"{self.folder.name}-plain-classes.csv"
        self.work.mkdir(parents=True, exist_ok=True)
        pd.read_csv(self.classes()).drop(columns="unlike").to_csv(file, index=False)
        return file

    def read(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.folder / name, dtype=str, keep_default_na=False)

    def rows(self) -> pd.DataFrame:
        """Those of train.csv, with paths that hold from any folder."""
        rows = self.read("train.csv")
        return rows.assign(image=[str(self.folder.resolve() / image) for image in rows["image"]])

    def are_right(self, pairs: pd.DataFrame) -> np.ndarray:
        """By the truth, for each row's `id` and `label`."""
        truth = self.read("truth.csv").set_index("id")["label"].str.split("|").to_dict()
        return np.array([row.label in truth[row.id] for row in pairs.itertuples()], bool)

    def predict(self, model: Path) -> Path:
        predictions = model / "test.parquet"
        if not predictions.exists():
            capro.predict(self.folder / "test.csv", model=model, to=predictions)
        return predictions

    def score(self, manifest: Path | None = None, predictions: Path | None = None) -> dict[str, float]:
        command = [sys.executable, self.folder.parent / "score.py", self.folder.resolve()]
        command += ["--manifest", manifest] if manifest else []
        command += ["--predictions", predictions] if predictions else []
        return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], name: str | None = None) -> None:
    """With `--publish`, a table that has a `name` replaces that one of the docs."""
    cells = [[_shown(cell) for cell in row] for row in rows]
    print(f"\n{results.markdown(header, cells)}", end="", flush=True)
    if name and "--publish" in sys.argv:
        results.publish(name, header, cells, hardware())


def _shown(cell: Any) -> str:
    return ("" if np.isnan(cell) else f"{cell:.3f}") if isinstance(cell, float | np.floating) else str(cell)


def hardware() -> str:
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    number_format = fastest_format(torch.device(pick_device("auto")))
    return f"{os.cpu_count()} cores ({platform.machine()}, {number_format}), {gpu}, torch {torch.__version__}"
