"""capro with default settings and with weights that did not see the set, beside its peers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import BLIND, RAW_SCRAPES, SETS, Benchmark, hardware, parser, print_table
from peers import Peers

COLUMNS = ["precision", "recall", "anchor_precision", "calibration_error"]


def variants(benchmark: Benchmark) -> Iterator[tuple[str, Path]]:
    if any(benchmark.read("classes.csv").get("unlike", [])):
        yield (
            "without `unlike`",
            benchmark.clean("-plain", benchmark.left_out, classes=benchmark.without_unlike()),
        )
    yield "without sight", benchmark.clean("-blind", BLIND)
    yield "without captions", benchmark.clean("-no-captions", benchmark.left_out | {"match.text": False})
    yield (
        "approximate search",
        benchmark.clean("-approximate", benchmark.left_out | {"neighbors.search": "approximate"}),
    )


def scores(benchmark: Benchmark, with_variants: bool) -> Iterator[tuple[str, dict[str, float]]]:
    run = benchmark.clean("", benchmark.left_out)
    yield "capro", benchmark.score(run / "manifest.parquet")
    for method, variant in variants(benchmark) if with_variants else ():
        yield f"capro, {method}", benchmark.score(variant / "manifest.parquet")
    peers = Peers(benchmark, run)
    for method in [name for name in peers.choices if name != "true labels"]:
        found = benchmark.score(peers.manifest(peers.choices[method]))
        yield method, {name: found[name] for name in COLUMNS[:2]}


def quick_recipe(benchmarks: list[Benchmark]) -> Iterator[list[object]]:
    for name, variant, settings in (("224 px", "", {}), ("160 px", "-quick", {"sight.size": 160})):
        found = [x.score(x.clean(variant, x.left_out | settings) / "manifest.parquet") for x in benchmarks]
        yield [name, *(np.mean([each[column] for each in found]) for column in COLUMNS[:2])]


def main() -> None:
    options = parser(__doc__, SETS)
    options.add_argument("--variants", action="store_true", help="also clean without each source of evidence")
    options.add_argument(
        "--quick", action="store_true", help="only compare the recipe `quick`, on the raw scrapes"
    )
    arguments = options.parse_args()
    benchmarks = [Benchmark(arguments.data / name, arguments.work) for name in arguments.sets]
    if arguments.quick:
        scrapes = [x for x in benchmarks if x.folder.name in RAW_SCRAPES]
        print_table([f"mean of {len(scrapes)} sets", *COLUMNS[:2]], quick_recipe(scrapes), "quick")
        return
    found = {benchmark.folder.name: dict(scores(benchmark, arguments.variants)) for benchmark in benchmarks}
    for name, by_method in found.items():
        rows = ([method, *(row.get(column, "") for column in COLUMNS)] for method, row in by_method.items())
        print_table([f"`{name}`", *COLUMNS], rows)
    if raw := [found[name] for name in RAW_SCRAPES if name in found]:
        means = ([x, *(np.mean([each[x][y] for each in raw]) for y in COLUMNS[:2])] for x in raw[0])
        print_table(["mean of the raw scrapes", *COLUMNS[:2]], means, "peers")
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
