"""capro with default settings and with weights that did not see the set, beside its peers."""

from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from common import BLIND, SETS, Benchmark, hardware, parser, print_table
from peers import Peers

import capro
from capro.stages.judge import crowd

COLUMNS = ["precision", "recall", "anchor_precision", "calibration_error", "top1", "open_auroc"]
MULTI_LABEL_COLUMNS = ["precision", "recall", "anchor_precision", "map", "c_f1", "o_f1"]


def variants(benchmark: Benchmark) -> Iterator[tuple[str, Path]]:
    if any(benchmark.read("classes.csv").get("unlike", [])):
        yield (
            "without `unlike`",
            benchmark.clean("-plain", benchmark.left_out, classes=benchmark.without_unlike()),
        )
    yield "without sight", benchmark.clean("-blind", BLIND)
    yield "without captions", benchmark.clean("-no-captions", benchmark.left_out | {"match.text": False})
    with mock.patch.object(crowd.Crowd, "testify", return_value=crowd.Testimony()):
        run = benchmark.clean("-no-crowd", benchmark.left_out)
    yield "without the crowd", run
    yield (
        "approximate search",
        benchmark.clean("-approximate", benchmark.left_out | {"neighbors.search": "approximate"}),
    )


def scores(benchmark: Benchmark, with_variants: bool) -> Iterator[tuple[str, dict[str, float]]]:
    run = benchmark.clean("", benchmark.left_out)
    model = capro.fit(run) if (benchmark.folder / "test.csv").exists() else None
    yield "**capro**", benchmark.score(run / "manifest.parquet", model and benchmark.predict(model))
    for method, variant in variants(benchmark) if with_variants else ():
        yield f"capro, {method}", benchmark.score(variant / "manifest.parquet")
    yield from Peers(benchmark, run, model).scores()


def main() -> None:
    options = parser(__doc__, SETS)
    options.add_argument("--variants", action="store_true", help="also clean without each source of evidence")
    arguments = options.parse_args()
    for name in arguments.sets:
        found = dict(scores(Benchmark(arguments.data / name, arguments.work), arguments.variants))
        ours = found["**capro**"]
        columns = [column for column in (MULTI_LABEL_COLUMNS if "map" in ours else COLUMNS) if column in ours]
        rows = ([method, *(row.get(column, "") for column in columns)] for method, row in found.items())
        print_table([f"`{name}`", *columns], rows)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
