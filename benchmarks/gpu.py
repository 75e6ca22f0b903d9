"""What a GPU does for a large scrape, and the time that this projects for 2.4 million images."""

import copy
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import hardware, parser, print_table
from PIL import Image

import capro
from capro.data.spreadsheets import write_csv
from capro.pipeline.devices import pick_device
from capro.pipeline.encoders.backbones import load_backbone
from capro.pipeline.encoders.hub import find_model
from capro.pipeline.encoders.images import load_image_encoder
from capro.pipeline.encoders.number_format import products_in
from capro.pipeline.run import Run
from capro.pipeline.runtime import RuntimeSettings
from capro.stages.shared import search
from capro.stages.shared.vectors import blocks
from capro.stages.sight.settings import SightSettings
from capro.train.distributed import World
from capro.train.loop.optimizer import PhaseOptimizer
from capro.train.method.step import Batch, Learner
from capro.train.model.network import Heads, Network
from capro.train.settings import Epoch, TrainSettings, make_plan

DEVICE = pick_device("auto")
ON_GPU = DEVICE.startswith("cuda")
SCRAPE = 2_400_000
IMAGES, ROWS, BATCH = (12_000, SCRAPE, RuntimeSettings().batch_size) if ON_GPU else (8, 500, 4)
QUERIES = min(ROWS, 100_000)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - started


def draw_photos(folder: Path, count: int) -> list[str]:
    """The names of that many JPEG files of 500 pixels."""
    random = np.random.default_rng(0)
    for number in range(count):
        cells = Image.fromarray(random.integers(0, 256, (30, 40, 3), dtype=np.uint8))
        cells.resize((500, 375)).save(folder / f"{number}.jpg", quality=90)
    return [f"{number}.jpg" for number in range(count)]


def step_speeds(tiny: bool) -> list[str]:
    size, steps, side = (2, 1, 32) if tiny else (128, 20, 224)
    settings, backbone = (
        TrainSettings(mode="finetune", optimizer="sgd", queue_size=8192),
        load_backbone("resnet50", side, False),
    )
    network = Network(backbone.to(memory_format=torch.channels_last), Heads(2048, 1000, False, frozen=False))
    plan, world = make_plan(settings, 10**6, 1000), World(torch.device(DEVICE))
    learner = Learner(network, torch.ones(1, 1000), settings, plan, world).to(DEVICE)
    learner.dictionary.pushed = 8192
    epoch = Epoch("capro", 0, 1, uses_prototypes=True, updates_prototypes=True, removes_noise=True)
    learner.enter(epoch)
    pixels = torch.randn(size, 3, side, side, device=DEVICE).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(1000, (size, 1), device=DEVICE)
    optimizer = PhaseOptimizer(network, settings, epoch, 100)
    query, key = copy.deepcopy(backbone), copy.deepcopy(backbone).eval()
    bare_model = torch.nn.Sequential(query, torch.nn.Linear(2048, 1000)).to(DEVICE)
    bare_optimizer = torch.optim.SGD(bare_model.parameters(), 1e-3, momentum=0.9)

    def full() -> None:
        result = learner.step(network, Batch(pixels, pixels, labels, labels >= 0), epoch)
        optimizer.step(torch.stack(list(result.losses.values())).sum(), epoch, 0)
        learner.remember(result, epoch)

    def bare() -> None:
        with torch.no_grad():
            key(pixels)
        bare_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(bare_model(pixels), labels[:, 0]).backward()
        bare_optimizer.step()

    warm_up = 3  # The first steps of either kind spend their time on growing the heap.
    times = np.median([(seconds(full), seconds(bare)) for _ in range(warm_up + steps)][warm_up:], axis=0)
    return ["a fine-tuning step, ResNet-50", "{:,.0f} images/s, and a bare one {:,.0f}".format(*size / times)]


def stage_speeds(work: Path, sight_model: str) -> dict[str, float]:
    """Images a second, in a default cleaning of files as large as real photos, after one of a few."""
    names = draw_photos(work, BATCH + IMAGES)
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
    yield step_speeds(tiny=not ON_GPU)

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
