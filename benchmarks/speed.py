"""Each kind of work beside its limit, or beside an earlier commit, in one run. For Linux."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pandas as pd
import torch
from common import RAW_SCRAPES, ROOT, Benchmark, hardware, parser, print_table
from madeup import TEXT_MODEL, Scrape
from PIL import Image, ImageOps

from capro.data.fetching import FetchSettings
from capro.data.fetching.downloader import download
from capro.data.images.decoding import decode
from capro.pipeline.encoders.hub import find_model
from capro.pipeline.encoders.image_text import ImageTextEncoder
from capro.pipeline.run import Run
from capro.stages.sight.settings import SightSettings

DATA = ROOT.parent / "shared" / "benchmarks"
PHOTOS, BARE_PHOTOS = 5000, 192
COMMAND = [sys.executable, "-P", "-c", "from capro.flows.cli import main; main()"]
NO_FLOW = "--set=runtime.prefect=false"
SERVER = """
import sys
from aiohttp import web
async def reply(request): return web.Response(body=bytes(30_000))
app = web.Application()
app.router.add_get("/{name}", reply)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=lambda _: print(flush=True))
"""

Row = tuple[str, str, str]
"""The work, capro's figure, and what stands beside it."""


class Cost(NamedTuple):
    seconds: float
    gib: float

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.gib:.1f} GiB"


def capro(work: Path, *arguments: object, commit: str | None = None) -> Cost:
    """A whole command, of this tree or of an earlier commit, with a shared cache of its own."""
    environment = os.environ | {"CAPRO_CACHE": str(work / f"shared-{commit}")}
    if commit:
        (folder := work / commit).mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", "--prefix=capro/", commit], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        environment["PYTHONPATH"] = str(folder)
    started = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], env=environment, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"capro {arguments[0]} failed.")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 2**20)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def stage_seconds(run: Path, *stages: str) -> float:
    return sum(record.seconds for record in map(Run.at(run).record, stages) if record)


def photos(work: Path) -> list[object]:
    """The arguments for a scrape of real photos, enlarged to 500 x 375, with a class for each set."""
    rows = pd.concat(Benchmark(DATA / name, work).rows().assign(label=name) for name in RAW_SCRAPES)[:PHOTOS]
    for number, file in enumerate(rows["image"]):
        ImageOps.fit(Image.open(file).convert("RGB"), (500, 375)).save(work / f"{number}.jpg", quality=90)
    rows[["label"]].assign(image=[f"{n}.jpg" for n in range(PHOTOS)]).to_csv(work / "data.csv", index=False)
    names = rows["label"].unique()
    pd.DataFrame({"name": names, "definition": names}).to_csv(work / "classes.csv", index=False)
    return [work / "data.csv", "--classes", work / "classes.csv"]


def cleaning(work: Path) -> Iterator[Row]:
    """The bare pass is timed on some of the photos, before and after."""
    given, encoder = photos(work), ImageTextEncoder(find_model(SightSettings().model), None, "cpu")
    pixels = torch.randn(32, 3, 224, 224, dtype=encoder.network.dtype)

    @torch.inference_mode()
    def bare() -> float:
        passes = seconds(
            lambda: [encoder.network.get_image_features(pixels) for _ in range(BARE_PHOTOS // 32)]
        )
        return passes * PHOTOS / BARE_PHOTOS

    before, whole, after = bare(), capro(work, "clean", *given, "--run", work / "run").seconds, bare()
    limit = (before + after) / 2
    yield (
        f"a cleaning of {PHOTOS:,} photos of 500 px",
        f"{whole:.0f} s",
        f"{whole / limit:.2f} times the bare pass",
    )


def images(own: Path) -> Iterator[Row]:
    """On the run that `cleaning` has left."""
    work, spent = own.with_name("speed-cleaning"), {}
    encoder = ImageTextEncoder(find_model(SightSettings().model), None, "cpu")
    for workers in (2, 1):
        for stage in ("ingest", "dedupe"):
            shutil.rmtree(work / "run/cache" / stage)
            capro(
                work,
                "stage",
                stage,
                "--force",
                "--run",
                work / "run",
                NO_FLOW,
                f"--set=runtime.workers={workers}",
            )
        spent[workers] = stage_seconds(work / "run", "ingest", "dedupe")
    ratio = f"{spent[1] / spent[2]:.2f} times as fast as one"
    yield "their `ingest` and `dedupe` with two workers", f"{spent[2]:.0f} s", ratio

    def prepare() -> None:
        for number in range(BARE_PHOTOS):
            encoder.pixels([decode((work / f"{number}.jpg").read_bytes(), 2 * encoder.side).image])

    torch.set_num_threads(1)
    each = {x: 1000 * stage_seconds(work / "run", x) / PHOTOS for x in ("ingest", "dedupe")}
    each["decoding for the encoder"] = 1000 * seconds(prepare) / BARE_PHOTOS
    parts = ", ".join(f"{name} {value:.1f}" for name, value in each.items())
    yield "the work on an image beside the model, on one core", f"{sum(each.values()):.1f} ms", parts


def first(work: Path) -> Iterator[Row]:
    given = [DATA / "trees/train.csv", "--classes", DATA / "trees/classes.csv"]

    def both(commit: str | None) -> float:
        run = ["--run", work / f"run-{commit}"]
        return sum(capro(work, *x, *run, commit=commit).seconds for x in (["clean", *given], ["train"]))

    yield (
        "cleaning `trees` and training, every cache empty",
        f"{both(None):.0f} s",
        f"{both('82ce171'):.0f} s at 82ce171",
    )


def made_up(work: Path, scrape: Scrape) -> list[object]:
    scrape.write(work, 1)
    return [
        work / "data.parquet",
        "--classes",
        work / "classes.csv",
        f"--set=captions.model={TEXT_MODEL}",
        NO_FLOW,
    ]


def million(work: Path) -> Iterator[Row]:
    given = made_up(work, Scrape(1_000_000))
    for title, command in (
        ("cleaning a million rows of vectors", ["clean", *given]),
        ("training on them", ["train"]),
    ):
        ours, theirs = (
            capro(work, *command, "--run", work / f"run-{x}", commit=x) for x in (None, "d4d4755")
        )
        yield title, str(ours), f"{theirs} at d4d4755"


def answers(work: Path) -> Iterator[Row]:
    capro(
        work, "clean", *made_up(work, Scrape(100_000, classes=100)), "--run", work / "run", "--until=verdict"
    )
    serving = [*COMMAND, "review", "--run", str(work / "run"), "--port=0"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            app = httpx.Client(base_url=address.partition("?")[0], trust_env=False, timeout=60)
            app.get(address)
            stored, ready = [], []
            for call in range(8):
                started = time.perf_counter()
                asked = app.post("/api/screen", json={"skipped": []}).json()["images"]
                ready.append(time.perf_counter() - started)
                marks = [x | {"action": "keep" if x["id"].startswith("right") else "drop"} for x in asked]
                request = {"answers": marks, "call": f"call-{call}", "is_asked": True}
                stored.append(
                    app.post("/api/screen/answers", json=request).raise_for_status().elapsed.total_seconds()
                )
        finally:
            server.terminate()
    title = "storing and applying a screen of answers, in a run of 100,000"
    yield title, f"{np.median(stored):.2f} s", f"the next screen takes {np.median(ready):.2f} s"


def silent(work: Path) -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        subprocess.Popen([sys.executable, "-c", SERVER, str(port)], stdout=subprocess.PIPE) as server,
        socket.create_server(("127.0.0.1", 0), backlog=1000) as mute,
    ):
        server.stdout.readline()
        good = [f"http://127.0.0.1:{port}/{n}" for n in range(18_000)]
        bad = [f"http://127.0.0.1:{mute.getsockname()[1]}/{n}" for n in range(6000)]
        settings, spent = FetchSettings(allow_private=True, timeout=1), []
        for urls in (good, good + bad):
            shuffled, folder = np.random.default_rng(0).permutation(urls).tolist(), work / str(len(urls))
            started = time.perf_counter()
            download(shuffled, folder, settings, lambda *_: None)
            spent.append(time.perf_counter() - started)
        server.terminate()
    title = "fetching 18,000 URLs beside 6,000 of a silent host, with a time-out of 1 s"
    yield title, f"{spent[1]:.1f} s", f"{spent[1] / spent[0]:.2f} times as long as alone"


PARTS = {part.__name__: part for part in (first, cleaning, images, million, answers, silent)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("parts", nargs="*", default=list(PARTS), help=f"by default {', '.join(PARTS)}")
    given = options.parse_args()
    for name in given.parts:
        shutil.rmtree(work := given.work.resolve() / f"speed-{name}", ignore_errors=True)
        work.mkdir(parents=True)
        print_table(["work", "capro", "beside it"], PARTS[name](work), f"speed-{name}")
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
