"""Each stage's time and memory on a large made-up scrape, and then those of training on it. For Linux."""

import multiprocessing
import re
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from unittest import mock

import capro
from capro.pipeline.records import Record
from capro.pipeline.run import Run
from capro.pipeline.runner import Pipeline

if TYPE_CHECKING:
    from madeup import Scrape

TEST_ROWS = 50_000
T = TypeVar("T")


class Cost(NamedTuple):
    seconds: float
    gib: float
    """The resident peak, with the pages of mapped files."""


Costs = dict[str, Cost]


class Meter:
    def __init__(self) -> None:
        self.costs: Costs = {}
        self._reset()

    def lap(self, name: str) -> None:
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        self.costs[name] = Cost(time.perf_counter() - self.since, int(peak) / 2**20)
        self._reset()

    def _reset(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")
        self.since = time.perf_counter()


def apart(work: Callable[[], T]) -> T:
    """In a new process, which pays for its own imports and holds nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


def _clean(folder: Path, text_model: str) -> Costs:
    meter, execute = Meter(), Pipeline.execute

    def measured(pipeline: Pipeline, stage: Any, force: bool) -> Record:
        record = execute(pipeline, stage, force)
        meter.lap(stage.name)
        return record

    settings = {"runtime.prefect": False, "captions.model": text_model}
    with mock.patch.object(Pipeline, "execute", measured):
        capro.clean(
            folder / "data.parquet", classes=folder / "classes.csv", run=folder / "run", settings=settings
        )
    return meter.costs


def _train(folder: Path, epochs: int | None) -> tuple[Cost, dict[str, float]]:
    meter = Meter()
    model = capro.fit(folder / "run", settings={"train.epochs": epochs})
    meter.lap("train")
    return meter.costs["train"], capro.evaluate(folder / "test.parquet", model=model)


def train(folder: Path, epochs: int | None = None) -> tuple[Cost, dict[str, float]]:
    """Its cost, and the model's metrics on new rows."""
    return apart(partial(_train, folder, epochs))


def clean(folder: Path, scrape: "Scrape") -> Costs:
    from madeup import TEXT_MODEL

    shutil.rmtree(folder, ignore_errors=True)
    scrape.write(folder, TEST_ROWS)
    return apart(partial(_clean, folder, TEXT_MODEL))


def total(costs: Costs) -> Cost:
    return Cost(sum(cost.seconds for cost in costs.values()), max(cost.gib for cost in costs.values()))


def neighbor_counts(folder: Path) -> dict[str, Any]:
    record = Run.at(folder / "run").record("neighbors")
    assert record
    return record.counts


def main() -> None:
    # Not at the top, where the measured processes would get torch without paying for it.
    from common import hardware, parser, print_table
    from madeup import Scrape, precision_and_recall

    def show(costs: Costs) -> None:
        rows = ((name, f"{cost.seconds:.0f}", f"{cost.gib:.1f}") for name, cost in costs.items())
        print_table(["stage", "seconds", "peak GiB"], rows)

    options = parser(__doc__)
    options.add_argument("rows", type=int, nargs="?", default=1_000_000)
    options.add_argument("--classes", type=int, default=1000)
    options.add_argument("--largest", type=int, default=0, help="the rows of the first class")
    options.add_argument("--labels", type=int, default=1, help="of each row")
    options.add_argument("--epochs", type=int, help="of frozen training, if not the default; 0 for none")
    given = options.parse_args()
    scrape = Scrape(given.rows, given.classes, given.largest, given.labels)
    folder = given.work / f"scale-{scrape.rows}"
    costs = clean(folder, scrape)
    show(costs | {"all": total(costs)})
    print(f"\n{scrape}, {hardware()}\nneighbors: {neighbor_counts(folder)}", flush=True)
    if scrape.labels == 1:
        print(
            "precision {:.3f}, recall {:.3f}".format(*precision_and_recall(folder / "run/manifest.parquet"))
        )
    if given.epochs != 0:
        cost, measured = train(folder, given.epochs)
        show({"train": cost})
        print(measured)


if __name__ == "__main__":
    main()
