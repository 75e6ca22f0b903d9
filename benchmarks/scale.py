"""Cleaning a large made-up scrape that brings its own vectors, with each stage's time and memory.

python benchmarks/scale.py 1000000 [--classes 1000]
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import hardware, parser, print_table

from capro.data.spreadsheets import write_csv
from capro.pipeline.artifacts import to_lists
from capro.pipeline.encoders import TextEncoder
from capro.pipeline.hub import find_model
from capro.stages import STAGES
from capro.stages.encode_captions import CaptionSettings
from capro.stages.numerics.vectors import blocks, unit

WIDTH, LATENT = 384, 48
CHILD = """
import json, sys, time, capro
from capro.pipeline.runner import Pipeline

def measured(pipeline, stage, force=False, execute=Pipeline.execute):
    open("/proc/self/clear_refs", "w").write("5")  # resets the peak
    record = execute(pipeline, stage, force)
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    costs[stage.name] = time.perf_counter() - costs.pop("since"), int(peak.split()[1]) / 2**20
    costs["since"] = time.perf_counter()
    return record

folder, costs, Pipeline.execute = sys.argv[1], {"since": time.perf_counter()}, measured
settings = {"runtime.prefect": False, "captions.model": sys.argv[2], "neighbors.search": "approximate"}
capro.clean(f"{folder}/data.parquet", classes=f"{folder}/classes.csv", run=f"{folder}/run", settings=settings)
json.dump(costs, open(f"{folder}/costs.json", "w"))
"""


class Cost(NamedTuple):
    seconds: float
    gib: float


def write_scrape(folder: Path, rows: int, classes: int) -> None:
    """Each keyword has a right and a wrong sense: wide clusters of few dimensions, as images form."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    names = ["".join(random.choice(list("aeioubdklmnprstz"), 8)) for _ in range(2 * classes)]
    write_csv(folder / "classes.csv", ["name", "definition"], [(name, name) for name in names[:classes]])
    texts = TextEncoder(find_model(CaptionSettings().model), "cpu").encode(names)
    centres, basis = random.normal(size=(2 * classes, LATENT)), random.normal(size=(LATENT, WIDTH))

    def part(block: slice) -> pa.Table:
        count = block.stop - block.start
        label = random.integers(classes, size=count)
        sense = label + classes * (random.random(count) < 0.4)
        images = unit((centres[sense] + random.normal(size=(count, LATENT))) @ basis)
        return pa.table(
            {
                "id": [f"{number:08d}" for number in range(block.start, block.stop)],
                "label": pa.array(names).take(label),
                "image_embedding": to_lists(np.float32(images + random.normal(0, 0.02, images.shape))),
                "text_embedding": to_lists(np.float32(texts[sense] + random.normal(0, 0.1, images.shape))),
            }
        )

    with pq.ParquetWriter(folder / "data.parquet", part(slice(0, 1)).schema, use_dictionary=False) as writer:
        for block in blocks(rows):
            writer.write_table(part(block))


def clean(folder: Path, rows: int, classes: int) -> dict[str, Cost]:
    """In a process of its own, on Linux. Memory is the resident peak, mapped files included."""
    shutil.rmtree(folder, ignore_errors=True)
    write_scrape(folder, rows, classes)
    if os.spawnl(os.P_WAIT, sys.executable, sys.executable, "-c", CHILD, folder, CaptionSettings().model):
        sys.exit("The cleaning failed.")
    costs = json.loads((folder / "costs.json").read_text())
    return {stage.name: Cost(*costs[stage.name]) for stage in STAGES}


def total(costs: dict[str, Cost]) -> Cost:
    return Cost(sum(cost.seconds for cost in costs.values()), max(cost.gib for cost in costs.values()))


def print_costs(costs: dict[str, Cost]) -> None:
    rows = [(name, f"{c.seconds:.0f}", f"{c.gib:.1f}") for name, c in (costs | {"all": total(costs)}).items()]
    print_table(["stage", "seconds", "peak GiB"], rows)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("rows", type=int)
    options.add_argument("--classes", type=int, default=1000)
    arguments = options.parse_args()
    print_costs(clean(arguments.work / f"scale-{arguments.rows}", arguments.rows, arguments.classes))
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
