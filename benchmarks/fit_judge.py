"""Learn the judge's weights from the sets' truth, and measure each set with weights that did not see it.

It reads the stored features, so it needs no picture and no model. `--extract` measures the features anew.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import feature_tables
import learning
import numpy as np
from common import CLOSED, RAW_SCRAPES, SETS, Benchmark, hardware, parser, print_table
from feature_tables import STORED, Example
from learning import Figures

from capro.stages.judge import SHIPPED_WEIGHTS
from capro.stages.judge.judge import Judge
from capro.stages.judge.model import Weights
from capro.stages.judge.prompts import FORMS

FAMILIES = ("text", "form", "visual", "rivals", "caption")
SIBLINGS = ("flowers", "teslas", "streetfood", "guitars")

ByName = Mapping[str, Weights]


def measure(examples: Sequence[Example], weights: ByName, variant: str = "given") -> dict[str, Figures]:
    chosen = (x for x in examples if x.variant == variant)
    return {x.name: learning.figures(x, learning.verdicts(x, weights[x.name])) for x in chosen}


def mean(found: Mapping[str, Figures], names: Sequence[str] = RAW_SCRAPES) -> Figures | str:
    rows = [found[name] for name in names if name in found]
    return Figures(*np.mean(rows, axis=0)) if rows else ""


def with_errors(
    weights: Weights, examples: Sequence[Example], left_out: ByName, besides: str = ""
) -> Weights:
    counted = (x for x in examples if x.variant.startswith("given") and x.name != besides)
    return learning.with_errors(
        weights, ((x, learning.figures(x, learning.verdicts(x, left_out[x.name]))) for x in counted)
    )


def printed_range(expected: float, weights: Weights) -> tuple[float, float]:
    fewest, most = weights.with_sight.errors
    return max(1 - most * (1 - expected), 0), 1 - fewest * (1 - expected)


def report_quality(examples: Sequence[Example], left_out: ByName, shipped: Weights) -> None:
    found, as_shipped = measure(examples, left_out), measure(examples, dict.fromkeys(left_out, shipped))
    bare, blind = (
        measure(examples, left_out, "bare"),
        measure(examples, dict.fromkeys(left_out, shipped), "given blind"),
    )
    ranges = {name: printed_range(x.expected, left_out[name]) for name, x in found.items()}
    web = {
        x.name: x.right[x.as_given & ~x.table.flag("is_candidate")].mean()
        for x in examples
        if x.variant == "given"
    }
    rows: list[list[object]] = [
        [
            f"`{x}`",
            f"{web[x]:.2f}",
            y,
            "{:.2f} ({:.2f} to {:.2f})".format(y.expected, *ranges[x]),
            as_shipped[x],
            bare.get(x, ""),
            blind[x],
        ]
        for x, y in found.items()
    ]
    for title, names in {"mean of the raw scrapes": RAW_SCRAPES, "mean of the closed ones": CLOSED}.items():
        if total := mean(found, names):
            labels = np.mean([web[name] for name in names if name in web])
            others = (mean(each, names) for each in (as_shipped, bare, blind))
            rows.append([title, f"{labels:.2f}", total, f"{total[2]:.2f}", *others])
    print_table(
        ["set", "web labels", "left out", "it expected", "shipped weights", "names only", "without sight"],
        rows,
        "quality",
    )
    raw = {name: x for name, x in found.items() if name in RAW_SCRAPES}
    near = sum(abs(x.precision - x.expected) <= 0.08 for x in raw.values())
    held = sum(ranges[name][0] <= x.precision <= ranges[name][1] for name, x in raw.items())
    print(f"\nOf {len(raw)} raw scrapes, {near} are within 0.08 of the expectation, and {held} in the range.")


def report_families(examples: Sequence[Example], left_out: ByName) -> None:
    sighted = [x for x in examples if not x.is_blind]
    others = [name for name in left_out if name not in RAW_SCRAPES or name == "thefts"]
    rows = []
    for family in ("nothing", *FAMILIES):
        found = measure(sighted, left_out if family == "nothing" else learning.left_out(sighted, [family]))
        rows.append([family, mean(found), *(found[name] for name in others)])
    print_table(["left out", "raw scrapes", *(f"`{name}`" for name in others)], rows, "families")


def named_kinds(example: Example, weights: Weights) -> np.ndarray:
    """For each label that is not kept and has a form as its reason, whether the truth agrees."""
    scores = Judge(weights).score(example.table)
    named = np.flatnonzero((scores.form >= 0) & (scores.score < 0.5) & ~example.table.flag("is_candidate"))
    forms = np.array(list(FORMS))[scores.form[named]]
    return np.array(
        [x in learning.SHOWN_AS[form] for x, form in zip(example.shows[named], forms, strict=True)], bool
    )


def report_reasons(examples: Sequence[Example], left_out: ByName) -> None:
    told = [x for x in examples if x.variant == "given" and x.name in RAW_SCRAPES and x.name != "lawns"]
    if told:
        are_right = np.concatenate([named_kinds(x, left_out[x.name]) for x in told])
        print(f"\nOf {len(are_right)} kinds named in the raw scrapes, {are_right.mean():.3f} are right.")


def swaps(example: Example, weights: Weights) -> list[int]:
    """The planted swaps, those rightly suggested or relabelled, all relabellings, and the right ones."""
    table, found = example.table, learning.verdicts(example, weights)
    is_own = ~table.flag("is_candidate")
    swapped = table.pairs.image[is_own & ~example.as_given]
    is_suggested = ~is_own & example.right & np.isin(table.pairs.image, swapped)
    stays = found.pairs.image[: is_own.sum()][found.kept[: is_own.sum()]]
    moved = learning.places(example, found.pairs[is_own.sum() :][found.kept[is_own.sum() :]])
    back = len(np.setdiff1d(table.pairs.image[is_suggested], stays))
    return [len(swapped), back, len(moved), int(example.right[moved].sum())]


def report_siblings(examples: Sequence[Example], left_out: ByName) -> None:
    rows = {
        x.name: swaps(x, left_out[x.name]) for x in examples if x.variant == "swapped" and x.name in SIBLINGS
    }
    header = ["set", "swapped", "relabelled or rightly suggested", "relabelled", "rightly"]
    print_table(
        header,
        [*([f"`{x}`", *y] for x, y in rows.items()), ["all", *np.sum([[0] * 4, *rows.values()], axis=0)]],
        "siblings",
    )


def rest_shares(examples: Sequence[Example], left_out: ByName) -> tuple[float, float]:
    """Of the right members of a class for all the rest, the share that stays; of the others, that goes."""
    members = []
    for x in (x for x in examples if x.name in RAW_SCRAPES):
        stays = Judge(left_out[x.name]).score(x.table).score >= 0.5
        members.append(np.stack([stays, x.right])[:, x.table.flag("is_rest")])
    stays, right = np.concatenate([np.zeros((2, 0), bool), *members], axis=1)
    return stays[right].mean(), 1 - stays[~right].mean()


def report_rest(examples: Sequence[Example], left_out: ByName) -> None:
    variants = {"rest": "with sight", "rest blind": "without"}
    rows = ([y, *rest_shares([x for x in examples if x.variant == v], left_out)] for v, y in variants.items())
    print_table(["a class for the rest", "of its right members stay", "of the excluded go"], rows, "rest")


def report_tags(examples: Sequence[Example], shipped: Weights) -> None:
    """Only one set has several labels a photo, so these are of weights that have seen it."""
    rows = []
    for example in (x for x in examples if x.table.multi_label):
        found = learning.verdicts(example, shipped)
        kept = learning.places(example, found.pairs[found.kept])
        added = kept[example.table.flag("is_candidate")[kept]]
        right = example.right[added].mean() if len(added) else ""
        rows.append(
            [
                example.variant,
                (~example.table.flag("is_candidate")).sum(),
                len(added),
                right,
                example.right[kept].mean(),
            ]
        )
    print_table(["tags", "given", "added", "right of those", "precision of all"], rows)


def main() -> None:
    options = parser(__doc__, SETS)
    options.add_argument(
        "--to", type=Path, default=SHIPPED_WEIGHTS, help="by default the weights that capro ships"
    )
    options.add_argument(
        "--extract", action="store_true", help="measure the features anew, from the pictures"
    )
    options.add_argument("--families", action="store_true", help="also learn without each family of features")
    given = options.parse_args()
    if len({learning.group_of(name) for name in given.sets}) < 2:
        sys.exit("Give at least two sets, so that each can be measured by weights that did not see it.")

    examples = []
    for name in given.sets:
        file = (STORED if name in SETS else given.work / "features") / f"{name}.parquet"
        if given.extract or name not in SETS:
            feature_tables.write(Benchmark(given.data / name, given.work), file)
        examples += feature_tables.read(file)
    plain = learning.left_out(examples)
    left_out = {name: with_errors(weights, examples, plain, besides=name) for name, weights in plain.items()}
    shipped = with_errors(learning.fit(examples), examples, plain)
    shipped.write(given.to)
    given.work.mkdir(parents=True, exist_ok=True)
    for name, weights in left_out.items():
        weights.write(Benchmark(given.data / name, given.work).left_out_weights)

    report_quality(examples, left_out, shipped)
    report_reasons(examples, left_out)
    report_siblings(examples, left_out)
    report_rest(examples, left_out)
    report_tags(examples, shipped)
    if given.families:
        report_families(examples, left_out)
    print(f"\nWrote {given.to}. {hardware()}")


if __name__ == "__main__":
    main()
