"""Fetching beside img2dataset, the search for altered copies, and the sorting of an unlabelled pool."""

import asyncio
import io
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from aiohttp import web
from common import BLIND, ROOT, Benchmark, hardware, parser, print_table
from PIL import Image, ImageDraw, ImageFont, ImageOps

FLICKR = ["homonyms", "lookalikes", "flickr-tags"]
URLS, DELAY = 3000, 0.1
PLANTED = 60
"""Copies of each kind."""

Alteration = Callable[[Image.Image, np.random.Generator], Image.Image]


def serve(listener: socket.socket) -> None:
    cells = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
    Image.fromarray(cells).resize((500, 375)).save(photo := io.BytesIO(), "JPEG", quality=90)

    async def reply(request: web.Request) -> web.Response:
        await asyncio.sleep(DELAY)
        return web.Response(body=photo.getvalue(), content_type="image/jpeg")

    app = web.Application()
    app.router.add_get("/{name}", reply)
    web.run_app(app, sock=listener, backlog=1024, print=None)


def fetching(data: Path, work: Path) -> None:
    """Whole commands, with their start-up, from one host on loopback."""
    shutil.rmtree(work := work / "fetching", ignore_errors=True)
    work.mkdir(parents=True)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    server = multiprocessing.get_context("fork").Process(target=serve, args=[listener], daemon=True)
    server.start()
    urls = [f"http://127.0.0.1:{listener.getsockname()[1]}/{number}.jpg" for number in range(URLS)]
    pd.DataFrame({"url": urls, "label": "thing"}).to_csv(work / "urls.csv", index=False)
    pd.DataFrame({"name": ["thing"], "definition": "a thing"}).to_csv(work / "classes.csv", index=False)
    ours = [
        Path(sys.executable).with_name("capro"),
        "clean",
        "urls.csv",
        "--classes=classes.csv",
        "--run=run",
        "--until=fetch",
    ]
    theirs = [ROOT / ".venv/img2dataset/bin/img2dataset", "urls.csv", "--input_format=csv"]
    commands = {
        "capro": [*ours, "--set=fetch.allow_private=true", "--set=runtime.prefect=false"],
        "img2dataset, its defaults": [*theirs, "--output_folder=resized"],
        "img2dataset, bytes unchanged": [*theirs, "--output_folder=raw", "--disable_all_reencoding=True"],
    }

    def speed(name: str) -> list[object]:
        started, quiet = time.perf_counter(), os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1"}
        subprocess.run(commands[name], cwd=work, check=True, capture_output=True, env=quiet)
        return [name, f"{URLS / (time.perf_counter() - started):.0f}"]

    print_table([f"{URLS:,} URLs", "images a second"], map(speed, commands))
    assert sum(1 for _ in work.glob("run/downloads/*/*")) == URLS
    server.terminate()


def mirrored(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return ImageOps.mirror(image)


def cropped(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """By up to a tenth on each side."""
    return ImageOps.crop(image, tuple((random.uniform(0, 0.1, 4) * (2 * image.size)).astype(int).tolist()))


def framed(image: Image.Image, random: np.random.Generator) -> Image.Image:
    width = round(random.uniform(0.03, 0.15) * min(image.size))
    return ImageOps.expand(image, width, str(random.choice(["white", "black", "tan"])))


def watermarked(image: Image.Image, random: np.random.Generator) -> Image.Image:
    marked, font = image.copy(), ImageFont.load_default(image.width // 7)
    place = image.width * random.uniform(0.05, 0.2), image.height * random.uniform(0.1, 0.8)
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).text(place, "stock photo", int(random.integers(120, 256)), font)
    marked.paste("white", mask=mask)
    return marked


def copies(data: Path, work: Path) -> None:
    benchmark, random = Benchmark(data / "clean", work), np.random.default_rng(0)
    rows = benchmark.read("train.csv")[["id", "image", "label"]]
    rows["image"] = [str(benchmark.folder.resolve() / image) for image in rows["image"]]
    kinds: list[Alteration] = [mirrored, cropped, framed, watermarked]
    planted = rows.sample(PLANTED * len(kinds), random_state=0).assign(alter=kinds * PLANTED)
    planted["copy"] = [f"{row.alter.__name__}-{row.id}" for row in planted.itertuples()]
    (work / "planted").mkdir(parents=True, exist_ok=True)
    files = [work.resolve() / "planted" / f"{name}.jpg" for name in planted["copy"]]
    for row, file in zip(planted.itertuples(), files, strict=True):
        row.alter(Image.open(row.image).convert("RGB"), random).save(file, quality=80)
    added = pd.DataFrame({"id": planted["copy"], "image": files, "label": planted["label"]})
    pd.concat([rows, added]).to_csv(table := work / "planted.csv", index=False)

    found = pairs_of(benchmark.clean("-planted", BLIND, data=table))
    planted["found"] = [{row.id, row.copy} in found for row in planted.itertuples()]
    shares = planted.groupby(planted["copy"].str.split("-").str[0])["found"].mean()
    print_table(["planted copies", "found"], [*shares.items(), ["all", planted["found"].mean()]])
    sets = (Benchmark(data / name, work) for name in [*FLICKR, "breeds", "vegetables"])
    runs = {f"`{each.folder.name}`": each.clean("-blind", BLIND) for each in sets}
    counts = (
        [name, len(pairs_of(run)), len(pd.read_parquet(run / "stages/dedupe/twins.parquet"))]
        for name, run in runs.items()
    )
    print_table(["set", "copies", "pairs of twins"], counts)


def pairs_of(run: Path) -> list[set[str]]:
    dropped = pd.read_parquet(run / "stages/dedupe/dropped.parquet")
    return [{row.id, row.duplicate_of} for row in dropped.itertuples()]


def pool(data: Path, work: Path) -> None:
    benchmark = Benchmark(data / "breeds", work)
    rows = benchmark.read("train.csv").drop(columns="label")
    rows["image"] = [str(benchmark.folder.resolve() / image) for image in rows["image"]]
    rows.to_csv(table := work / "pool.csv", index=False)
    run = benchmark.clean("-pool", {"data.unlabelled": "mine"}, data=table)
    kept = pd.read_parquet(run / "labels.parquet").query("verdict == 'relabel'")
    right, in_a_class = benchmark.are_right(kept), (benchmark.read("truth.csv")["label"] != "").sum()
    print_table(
        ["`breeds` without labels", "precision", "recall"],
        [["mined", right.mean(), right.sum() / in_a_class]],
    )


PARTS = {part.__name__: part for part in (fetching, copies, pool)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("parts", nargs="*", default=list(PARTS), help=f"by default {', '.join(PARTS)}")
    options.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "benchmarks")
    arguments = options.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.data, arguments.work)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
