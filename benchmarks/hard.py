"""Hard cases: `unlike` for a medium, several scrapes in one run, a broad class, and one class again."""

import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import Benchmark, hardware, parser, print_table
from scipy import sparse

from capro.stages.judge.extractor import FeatureExtractor
from capro.stages.judge.inputs import Captions, JudgeInputs, Pairs, Sight
from capro.stages.judge.prompts import Texts, Wording
from capro.stages.shared.vectors import unit

MEDIA = "drawing|clip art|painting|figurine|screenshot"
TOGETHER = ("trees", "aliens", "logos", "streetfood")
BROAD = {"trees": "tree", "guitars": "musical instrument", "snacks": "food", "breeds": "animal"}


def figures(benchmark: Benchmark, variant: str, settings: dict[str, object]) -> list[object]:
    found = benchmark.score(benchmark.clean(variant, settings | benchmark.left_out) / "manifest.parquet")
    return [found["precision"], found["recall"]]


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


def together(data: Path, work: Path) -> Iterator[list[object]]:
    """Four scrapes in one run, and the share of each one's verdicts that are as it has them alone."""
    sets = [Benchmark(data / name, work) for name in TOGETHER]
    rows = [each.rows().assign(id=lambda rows, at=each.folder.name: at + rows["id"]) for each in sets]
    pd.concat(rows).to_csv(table := work / "together.csv", index=False)
    pd.concat(each.read("classes.csv") for each in sets).to_csv(
        classes := work / "together-classes.csv", index=False
    )
    joint = verdicts(sets[0].clean("-together", data=table, classes=classes))
    for each in sets:
        alone = verdicts(each.clean())
        yield [f"`{each.folder.name}`", (joint[each.folder.name + alone.index] == alone.to_numpy()).mean()]


def verdicts(run: Path) -> pd.Series:
    return pd.read_parquet(run / "manifest.parquet").set_index("id")["verdict"]


def one_class_again(images: int = 200_000, classes: int = 200) -> float:
    """The seconds to measure one class anew, among random vectors around each class's text."""
    random, width = np.random.default_rng(0), 768
    wordings = [Wording(f"class {label}", f"class {label}") for label in range(classes)]

    @cache
    def vector(text: str) -> np.ndarray:
        return 100 * unit(random.standard_normal(width, np.float32))

    texts = Texts(wordings, lambda texts: np.stack(list(map(vector, texts))))
    pairs = Pairs(np.arange(images), np.arange(images) % classes, classes)
    vectors = unit(texts.classes[pairs.label] + 4 * random.standard_normal((images, width), np.float32))
    graph, sight = sparse.eye_array(images, format="csr"), Sight(vectors, texts, "auto")
    extractor = FeatureExtractor().fit(
        JudgeInputs(pairs, Captions.none(images), vectors, graph, sight, 50, False)
    )
    extractor.transform()
    started = time.perf_counter()
    extractor.refit_class(0)
    return time.perf_counter() - started


def main() -> None:
    given = parser(__doc__, ["trees"]).parse_args()
    trees = Benchmark(given.data / "trees", given.work)
    any_medium: dict[str, object] = {"sight.medium": "any"}
    cases = {"-any": any_medium, "-unlike": any_medium | {"classes.unlike": MEDIA}}
    rows = ([variant[1:], *figures(trees, variant, cases[variant])] for variant in cases)
    print_table(["`trees`", "precision", "recall"], rows, "medium")
    print_table(["in one run", "verdicts as alone"], together(given.data, given.work), "together")
    print_table(["broad class", "share kept"], broad_classes(given.data, given.work), "broad")
    print(f"\nOne class of 1,000 in a set of 200,000 is measured again in {one_class_again():.2f} s.")
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
