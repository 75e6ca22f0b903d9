"""What answers from the truth gain, chosen or random; whether audits hold; and how long an answer takes."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scale
from common import Benchmark, hardware, parser, print_table
from madeup import Scrape

import capro

AT_A_TIME, SHOWN = 10, (0, 20, 50, 100, 150, 200)
AUDITS, AUDIT_SIZE = 30, 100

Ask = Callable[[Path, int], pd.DataFrame]
"""From a run and the number of answers so far to the next questions."""


def chosen(run: Path, answered: int) -> pd.DataFrame:
    return capro.questions(run, AT_A_TIME)


def at_random(run: Path, answered: int) -> pd.DataFrame:
    pairs = pd.read_parquet(run / "stages/evidence/pairs.parquet", columns=["id", "label"])
    return pairs.sample(frac=1, random_state=0)[answered : answered + AT_A_TIME]


def from_the_truth(benchmark: Benchmark, pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.assign(action=np.where(benchmark.are_right(pairs), "keep", "drop"))


def unanswered(benchmark: Benchmark) -> Path:
    (benchmark.work / f"{benchmark.folder.name}-answers" / "corrections.csv").unlink(missing_ok=True)
    has_unlike = benchmark.read("classes.csv")["unlike"].any()
    return benchmark.clean(
        "-answers", classes=benchmark.without_unlike() if has_unlike else benchmark.classes()
    )


def timed_correct(run: Path, answers: pd.DataFrame) -> float:
    started = time.perf_counter()
    capro.correct(run, answers)
    return time.perf_counter() - started


def curve(benchmark: Benchmark, ask: Ask) -> list[str]:
    """Precision and recall after each number of answers, and then the slowest call."""
    run, cells, seconds = unanswered(benchmark), [], []
    for answered in range(0, SHOWN[-1] + 1, AT_A_TIME):
        if answered in SHOWN:
            cells.append("{precision:.3f} / {recall:.3f}".format(**benchmark.score(run / "manifest.parquet")))
        seconds.append(timed_correct(run, from_the_truth(benchmark, ask(run, answered))))
    return [*cells, f"{max(seconds):.2f} s"]


def audits(benchmark: Benchmark) -> list[object]:
    run = unanswered(benchmark)
    shutil.rmtree(run / "audits", ignore_errors=True)
    true = benchmark.score(run / "manifest.parquet")["precision"]
    samples = (capro.audit(run, AUDIT_SIZE, seed) for seed in range(AUDITS))
    found = pd.DataFrame([capro.estimate(run, from_the_truth(benchmark, sample)) for sample in samples])
    low, high = found["precision_low"], found["precision_high"]
    holds = ((low <= true) & (true <= high)).sum()
    return [f"`{benchmark.folder.name}`", true, f"{holds} of {AUDITS}", (high - low).mean()]


def large_run(folder: Path, rows: int) -> Iterator[list[object]]:
    if not (folder / "run/manifest.parquet").exists():
        scale.clean(folder, Scrape(rows, classes=200))
    (folder / "run/corrections.csv").unlink(missing_ok=True)
    for call in range(1, 11):
        started = time.perf_counter()
        asked = capro.questions(folder / "run", AT_A_TIME)
        asking = time.perf_counter() - started
        actions = np.where(asked["id"].str.startswith("right"), "keep", "drop")
        answering = timed_correct(folder / "run", asked.assign(action=actions))
        if call in (1, 10):
            yield [call * AT_A_TIME, f"{asking:.1f} s", f"{answering:.1f} s"]


def main() -> None:
    options = parser(__doc__, ["vegetables", "breeds", "lookalikes"])
    options.add_argument("--rows", type=int, default=200_000, help="of the made-up run; 0 for none")
    given = options.parse_args()
    benchmarks = [Benchmark(given.data / name, given.work) for name in given.sets]
    curves = (
        [f"`{benchmark.folder.name}`", name, *curve(benchmark, ask)]
        for benchmark in benchmarks
        for name, ask in (("chosen", chosen), ("random", at_random))
    )
    print_table(["set", "questions", *map(str, SHOWN), "slowest `correct`"], curves)
    print_table(["set", "true precision", "intervals that hold it", "mean width"], map(audits, benchmarks))
    if given.rows:
        header = [f"answers on {given.rows:,} rows", "`questions`", "`correct`"]
        print_table(header, large_run(given.work / f"scale-{given.rows}", given.rows))
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
