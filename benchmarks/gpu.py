"""What a GPU does for a large scrape, and the time that this projects for 2.4 million images."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import speed
import torch
from common import hardware, parser, print_table
from speed import DEVICE, ON_GPU, seconds

import capro
from capro.data.spreadsheets import write_csv
from capro.pipeline.encoders.hub import find_model
from capro.pipeline.encoders.images import load_image_encoder
from capro.pipeline.encoders.number_format import products_in
from capro.pipeline.run import Run
from capro.pipeline.runtime import RuntimeSettings
from capro.stages.shared import search
from capro.stages.shared.vectors import blocks
from capro.stages.sight.settings import SightSettings

SCRAPE = 2_400_000
IMAGES, ROWS, BATCH = (12_000, SCRAPE, RuntimeSettings().batch_size) if ON_GPU else (8, 500, 4)
QUERIES = min(ROWS, 100_000)


def stage_speeds(work: Path, sight_model: str) -> dict[str, float]:
    """Images a second, in a default cleaning of files as large as real photos, after one of a few."""
    names = speed.draw_photos(work, BATCH + IMAGES)
    write_csv(work / "classes.csv", ["name", "definition"], [("zorb", "a zorb")])
    settings = {
        "runtime.prefect": False,
        "sight.model": sight_model,
        "verdict.keep_above": 0,
        "verdict.drop_below": 0,
    }
    for count in (BATCH, len(names)):
        write_csv(work / "data.csv", ["image", "label"], [(name, "zorb") for name in names[:count]])
        capro.clean(
            work / "data.csv",
            run=work / "run",
            classes=work / "classes.csv",
            settings=settings,
        )
    records = {name: Run.at(work / "run").record(name) for name in ("ingest", "encode-images", "dedupe")}
    return {name: IMAGES / max(record.seconds, 0.01) for name, record in records.items() if record}


def bare_speed(model: str) -> float:
    encoder = load_image_encoder(find_model(model), None, DEVICE, half_precision=True)
    pixels = torch.randn(BATCH, 3, 224, 224, device=DEVICE)
    with torch.inference_mode(), products_in(encoder.number_format, encoder.device):
        encoder.backbone(pixels)
        return IMAGES / seconds(lambda: [encoder.backbone(pixels) for _ in range(IMAGES // BATCH)])


def search_seconds(with_faiss: bool) -> float:
    """For all the rows, from the time that some of them take."""
    vectors = torch.nn.functional.normalize(torch.randn(ROWS, 768)).numpy()
    with mock.patch.object(search, "has_faiss", return_value=with_faiss):
        find = search.exact_search(vectors, DEVICE)
    batches = [np.arange(QUERIES)[block] for block in blocks(QUERIES)]
    return (
        seconds(lambda: [search.nearest_others(find, vectors, rows, 40) for rows in batches]) * ROWS / QUERIES
    )


def faiss_can_run() -> bool:
    if not search.has_faiss():
        return False
    import faiss

    return not ON_GPU or faiss.get_num_gpus() > 0


def measured(work: Path, sight_model: str) -> Iterator[list[str]]:
    speeds = stage_speeds(work, sight_model)
    yield from ([f"`{name}`", f"{value:,.0f} images/s"] for name, value in speeds.items())
    yield ["the default training on them", f"{seconds(lambda: capro.fit(work / 'run')):.0f} s"]
    yield ["the image encoder's bare forward pass", f"{bare_speed(sight_model):,.0f} images/s"]
    searches = {name: search_seconds(name == "faiss") for name in ["torch", *["faiss"] * faiss_can_run()]}
    yield from (
        [f"exact search in {name}, {ROWS:,} rows", f"{value:.1f} s"] for name, value in searches.items()
    )
    for work_name, baseline, ours, theirs, _ in speed.step(work, tiny=not ON_GPU):
        yield [work_name, f"{ours}, beside {theirs} for {baseline}"]

    searching = 2 * min(searches.values()) * (SCRAPE / ROWS) ** 2  # once for copies, once for the graph
    total = sum(SCRAPE / each for each in speeds.values()) + searching
    yield [
        f"projected for {SCRAPE:,} images, without the stages that only use the CPU",
        f"{total / 60:,.0f} minutes",
    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sight-model", default=SightSettings().model)
    arguments = options.parse_args()
    if not ON_GPU:
        print("There is no GPU, so this runs at a tiny size, and its figures mean nothing.")
    shutil.rmtree(work := arguments.work / "gpu", ignore_errors=True)
    work.mkdir(parents=True)
    print_table(["work", "speed"], measured(work, arguments.sight_model))
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
