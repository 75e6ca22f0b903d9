"""Learn the judge's weights from the sets' truth, and measure each set with weights that did not see it."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
from common import BLIND, CLASS_FOLDS, FLICKR, SETS, Benchmark, hardware, parser, print_table

from capro.flows.config import sections
from capro.pipeline import artifacts
from capro.pipeline.run import Run
from capro.pipeline.stage import Context, Job
from capro.stages import evidence
from capro.stages.evidence.gathering import gather
from capro.stages.judge import SHIPPED_WEIGHTS, learning
from capro.stages.judge.combiner import Weights
from capro.stages.judge.inputs import Pairs
from capro.stages.verdict.classes import expected_precision


@dataclass(frozen=True)
class Figures:
    precision: float
    recall: float
    expected: float

    def __str__(self) -> str:
        return f"{self.precision:.3f} / {self.recall:.3f}"


def errors(figures: Iterable[Figures]) -> tuple[float, float]:
    gaps = [0, *(each.precision - each.expected for each in figures)]
    return round(min(gaps), 3), round(max(gaps), 3)


def group_of(name: str) -> str:
    """Sets that share photos are left out together."""
    return "Flickr" if name in FLICKR else name


@dataclass(frozen=True)
class Lessons:
    on_labels: list[learning.Lesson]
    on_missing: list[learning.Lesson]


def lessons_of(benchmark: Benchmark, folder: Path) -> Lessons:
    run = Run.at(folder)
    with TemporaryDirectory() as scratch:
        job = Job(run, run.inputs(), sections(run.settings()))
        gathered = gather(Context(job, evidence.STAGE, Path(scratch), None))
        truth = benchmark.read("truth.csv")
        truth = truth.assign(label=truth["label"].str.split("|")).explode("label")
        pairs = pa.Table.from_pandas(truth[["id", "label"]])
        image, label = artifacts.pair_positions(pairs, gathered.ids, gathered.classes["name"])
        known = (image >= 0) & (label >= 0)
        case, true = gathered.case, Pairs(image[known], label[known], len(gathered.classes))
        return Lessons(list(learning.lessons(case, true)), list(learning.lessons_on_missing(case, true)))


def learn(lessons: Mapping[str, Lessons], without: str | None = None) -> Weights:
    """The sets of a group count as much together as any other set alone."""
    names = [name for name in lessons if group_of(name) != without]
    sizes = Counter(map(group_of, names))
    taught = [
        replace(x, weight=x.weight / sizes[group_of(name)]) for name in names for x in lessons[name].on_labels
    ]
    learned = {"learned_from": names, **learn_missing(lessons)}
    return learning.learn(taught).model_copy(update=learned)


def learn_missing(lessons: Mapping[str, Lessons], without: Sequence[int] = ()) -> dict[str, Any]:
    """Only a tagged set can teach that, so classes are left out. With no such set, capro's own stand."""
    if not any(each.on_missing for each in lessons.values()):
        return Weights.read(SHIPPED_WEIGHTS).model_dump(include={"missing", "missing_without_sight"})
    return learning.learn_missing([x for each in lessons.values() for x in each.on_missing], without)


def write_folds(benchmark: Benchmark, lessons: Mapping[str, Lessons]) -> None:
    """Weights that have seen neither the set nor a fold of its classes, which are numbered by name."""
    weights, classes = Weights.read(benchmark.left_out_weights), len(benchmark.read("classes.csv"))
    for fold in range(CLASS_FOLDS):
        learned = learn_missing(lessons, range(fold, classes, CLASS_FOLDS))
        weights.model_copy(update=learned).write(benchmark.fold_weights(fold))


def measure(benchmark: Benchmark, run: Path) -> Figures:
    found = benchmark.score(run / "manifest.parquet")
    classes: Any = (
        pd.read_parquet(run / "classes.parquet").fillna({"expected_precision": 0}).to_dict("records")
    )
    return Figures(found["precision"], found["recall"], expected_precision(classes) or 0)


def main() -> None:
    options = parser(__doc__, SETS)
    options.add_argument("--to", type=Path, default=SHIPPED_WEIGHTS, help="where the weights go")
    arguments = options.parse_args()
    sets = {name: Benchmark(arguments.data / name, arguments.work) for name in arguments.sets}
    if len(set(map(group_of, sets))) < 2:
        sys.exit("It takes two sets that share no photos, so that one can be left out.")
    lessons = {name: lessons_of(each, each.clean()) for name, each in sets.items()}

    left_out = {}
    for name, each in sets.items():
        learn(lessons, group_of(name)).write(each.left_out_weights)
        if each.is_multi_label:
            write_folds(each, lessons)
        left_out[name] = measure(each, each.clean("", each.left_out))
    blind = {name: measure(each, each.clean("-blind", BLIND)) for name, each in sets.items()}
    weights = learn(lessons)
    weights.errors, weights.errors_without_sight = errors(left_out.values()), errors(blind.values())
    weights.write(arguments.to)

    rows = []
    for name, each in sets.items():
        final = measure(each, each.clean("", {"evidence.weights": str(arguments.to.resolve())}))
        rows.append([f"`{name}`", left_out[name], f"{left_out[name].expected:.3f}", final, blind[name]])
    print_table(["set", "left out", "it expected", "with all sets learned", "without sight"], rows)
    print(f"\nThe weights are in {arguments.to}. {hardware()}")


if __name__ == "__main__":
    main()
