"""Each kind of work beside its bare baseline, in one run."""

import copy
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import scale
import torch
from beside_release import Row, agreement, copies, cores, first, loader, photos, setup
from common import hardware, parser, print_table
from madeup import Scrape
from PIL import Image

import capro
from capro.data.spreadsheets import write_csv
from capro.pipeline import artifacts, matrices
from capro.pipeline.encoders.backbones import load_backbone
from capro.pipeline.encoders.hub import DEFAULT_IMAGE_MODEL, find_model
from capro.pipeline.encoders.texts import TextEncoder
from capro.pipeline.runtime import pick_device
from capro.stages.encode_captions import CaptionSettings
from capro.stages.shared import index, reciprocal, search
from capro.stages.shared.vectors import sample, unit
from capro.train.distributed import World
from capro.train.loop.optimizer import PhaseOptimizer
from capro.train.method.step import Batch, Learner
from capro.train.model.network import Heads, Network
from capro.train.settings import Epoch, TrainSettings, make_plan

DEVICE = pick_device("auto")
ON_GPU = DEVICE.startswith("cuda")


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - started


def speeds(work: str, baseline: str, count: int, ours: float, bare: float) -> Row:
    return (
        work,
        baseline,
        f"{count / ours:,.1f}/s",
        f"{count / bare:,.1f}/s",
        f"{bare / ours:.2f} of its speed",
    )


def stage_seconds(folder: Path, rows: list[tuple[str, str]], stage: str) -> float:
    """With the model already loaded, as it is for all but the first shard of a large set."""
    write_csv(folder / "classes.csv", ["name", "definition"], [("thing", "a thing")])
    settings = {"runtime.prefect": False, "images.size": 126}

    def clean(some: list[tuple[str, str]], until: str) -> None:
        write_csv(folder / "data.csv", ["image", "caption", "label"], [(*row, "thing") for row in some])
        capro.clean(
            folder / "data.csv",
            run=folder / "run",
            classes=folder / "classes.csv",
            until=until,
            settings=settings,
        )

    clean(rows[:1], stage)
    shutil.rmtree(folder / "run")
    if stage == "encode-captions":
        clean(rows, "ingest")
    return seconds(lambda: clean(rows, stage))


def draw_photos(folder: Path, count: int) -> list[str]:
    """The names of that many JPEG files of 500 pixels."""
    random = np.random.default_rng(0)
    for number in range(count):
        cells = Image.fromarray(random.integers(0, 256, (30, 40, 3), dtype=np.uint8))
        cells.resize((500, 375)).save(folder / f"{number}.jpg", quality=90)
    return [f"{number}.jpg" for number in range(count)]


def images(work: Path) -> Iterator[Row]:
    count = 8192 if ON_GPU else 1024
    ours = stage_seconds(work, [(name, "") for name in draw_photos(work, count)], "encode-images")
    model, pixels = (
        load_backbone(DEFAULT_IMAGE_MODEL, 126).to(DEVICE),
        torch.randn(32, 3, 126, 126, device=DEVICE),
    )
    with torch.inference_mode():
        model(pixels)
        bare = seconds(lambda: [model(pixels) for _ in range(count // 32)])
    yield speeds(
        "ingest and encode-images, 500 px JPEG files at 126 px",
        "the bare float32 forward pass",
        count,
        ours,
        bare,
    )


def captions(work: Path) -> Iterator[Row]:
    count, random = 6000, np.random.default_rng(0)
    model = TextEncoder(find_model(CaptionSettings().model), DEVICE).model
    words = sorted(word for word in model.tokenizer.get_vocab() if word.isalpha())
    distinct = [", ".join(random.choice(words[:5000], random.integers(2, 14))) for _ in range(count)]
    Image.new("RGB", (16, 16)).save(work / "one.png")
    for name, texts in (("all distinct", distinct), ("each four times", distinct[: count // 4] * 4)):
        ours = stage_seconds(work, [("one.png", text) for text in texts], "encode-captions")
        bare = seconds(partial(model.encode, texts))
        yield speeds(f"encode-captions, {name}", "`SentenceTransformer.encode`", count, ours, bare)


def textbook_rerank(vectors: np.ndarray, nearest: np.ndarray, whole: bool) -> np.ndarray:
    """The definition on dense matrices, a row at a time: against every row, or against its candidates."""
    distance, v = 1 - vectors @ vectors.T, np.zeros((len(vectors),) * 2, np.float32)

    def mutual(i: int, k: int) -> set[int]:
        return {i} | {j for j in nearest[i, :k] if i in nearest[j, :k]}

    def jaccard(row: np.ndarray, others: np.ndarray) -> np.ndarray:
        return 1 - np.minimum(row, others).sum(axis=1) / np.maximum(row, others).sum(axis=1)

    for i in range(len(v)):
        own = mutual(i, 20)
        grown = list(own.union(*(s for j in own if 3 * len((s := mutual(j, 10)) & own) > 2 * len(s))))
        v[i, grown] = np.exp(-distance[i, grown]) / np.exp(-distance[i, grown]).sum()
    v = np.array([v[[i, *nearest[i, :5]]].mean(axis=0) for i in range(len(v))])
    apart = [jaccard(v[i], v)[near] if whole else jaccard(v[i], v[near]) for i, near in enumerate(nearest)]
    return (np.array(apart) + np.take_along_axis(distance, nearest, 1)) / 2


def rerank(work: Path) -> Iterator[Row]:
    count, random = 3000, np.random.default_rng(0)
    vectors = np.float32(unit(random.normal(size=(count, 16)) @ random.normal(size=(16, 384))))
    cosine, nearest = search.nearest_others(search.exact_search(vectors), vectors, np.arange(count), 40)
    sparse = partial(reciprocal.reranked_distance, vectors, nearest, cosine, 20, 6, 0.5)
    np.testing.assert_allclose(sparse(), textbook_rerank(vectors, nearest, whole=False), atol=1e-4)
    ours = float(np.median([seconds(sparse) for _ in range(5)]))
    for name, whole in (("the textbook loop", True), ("that loop over the 40 candidates only", False)):
        bare = seconds(partial(textbook_rerank, vectors, nearest, whole))
        yield (
            f"rerank, {count:,} rows",
            name,
            f"{ours:.2f} s",
            f"{bare:.1f} s",
            f"{bare / ours:.0f} times as fast",
        )


def step(work: Path, tiny: bool = False) -> Iterator[Row]:
    size, steps, side = (2, 1, 32) if tiny else (128, 20, 224) if ON_GPU else (16, 9, 224)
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
    yield speeds(
        f"a fine-tuning step, ResNet-50, batch {size}", "a bare step with both encoders", size, *times
    )


def bare_ivf(vectors: np.ndarray, found: dict[str, Any]) -> None:
    """The index that capro chose, at the breadth that it chose, and faiss's own refinement."""
    refined = faiss.IndexRefineFlat(codes := index.trained_index(vectors))
    faiss.extract_index_ivf(codes).nprobe = found["probes"]
    refined.k_factor = found["shortlist"] / (found["each"] + 1)
    refined.add(vectors)
    refined.search(vectors, found["each"] + 1)


def hnsw_seconds(vectors: np.ndarray, found: dict[str, Any]) -> float:
    """Finding the breadth that gives capro's recall is not counted."""
    graph, k = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT), found["each"]
    building, trial = seconds(lambda: graph.add(vectors)), sample(len(vectors), 1000)
    bar = search.nearest_others(search.exact_search(vectors), vectors, trial, k)[0][:, -1:] - 1e-6
    graph.hnsw.efSearch = k + 1
    while (search.nearest_others(graph.search, vectors, trial, k)[0] >= bar).mean() < found["recall"]:
        graph.hnsw.efSearch += 2
    return building + seconds(lambda: graph.search(vectors, k + 1))


def rows(work: Path) -> Iterator[Row]:
    small, large = (scale.clean(work / str(count), Scrape(count)) for count in (30_000, 300_000))
    (short, _), (long, peak) = scale.total(small), scale.total(large)
    costs = f"{long:.0f} s, {peak:.1f} GiB", f"{short:.0f} s", f"{long / short:.1f} times its time"
    yield "300,000 rows from vectors", "30,000 rows", *costs

    found, names = scale.neighbor_counts(work / "300000"), list(large)
    if found["search"] == "exact":  # as on a GPU
        return
    ours = sum(large[name].seconds for name in names[names.index("neighbors") : names.index("report")])
    stored = work / "300000/run/stages/encode-images/vectors.parquet"
    vectors = np.array(matrices.read_vectors(stored, artifacts.read_table(stored, ["id"])["id"], work))
    title = f"neighbors to manifest, 300,000 rows, recall {found['recall']}"
    for name, bare in (
        ("faiss HNSW32, built and searched", hnsw_seconds(vectors, found)),
        ("the faiss index that capro uses", seconds(lambda: bare_ivf(vectors, found))),
    ):
        yield title, name, f"{ours:.0f} s", f"{bare:.0f} s", f"{ours / bare:.2f} times its time"


def training(work: Path, scrape: Scrape) -> Iterator[Row]:
    cleaning = scale.total(scale.clean(work, scrape)).seconds
    cost, measured = scale.train(work)
    title = (
        f"default training, {scrape.rows:,} rows in {scrape.classes:,} classes (top-1 {measured['top1']:.3f})"
    )
    ratio = f"{cost.seconds / cleaning:.2f} times its time"
    yield title, "their cleaning", f"{cost.seconds:.0f} s", f"{cleaning:.0f} s", ratio


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    part.__name__: part
    for part in (first, agreement, setup, cores, loader, copies, photos, images, captions, rerank, step, rows)
}
PARTS["training"] = partial(training, scrape=Scrape(200_000, classes=200))
PARTS["classes"] = partial(training, scrape=Scrape(150_000, classes=5000))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("parts", nargs="*", default=list(PARTS), help=f"by default {', '.join(PARTS)}")
    arguments = options.parse_args()

    def measured() -> Iterator[Row]:
        for name in arguments.parts:
            work = arguments.work / f"speed-{name}"
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir(parents=True)
            yield from PARTS[name](work)

    print_table(["work", "baseline", "capro", "the baseline", "ratio"], measured())
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
