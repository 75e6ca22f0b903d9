"""Fetching, reading from a bucket, finding copies, twins and poor pictures, and sorting a pool."""

import asyncio
import io
import json
import logging
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from aiohttp import web
from alterations import are_found, pairs_of, plant, plant_twins
from common import BLIND, ROOT, Benchmark, hardware, parser, print_table
from PIL import Image, ImageEnhance, ImageFilter
from sklearn.metrics import f1_score, roc_auc_score

from capro.data.images import quality
from capro.data.images.decoding import decode
from capro.stages.dedupe.poor import USUAL, flaws

FLICKR = ["homonyms", "lookalikes", "flickr-tags"]
URLS, DELAY = 3000, 0.1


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


def copies(data: Path, work: Path) -> None:
    benchmark = Benchmark(data / "clean", work)
    table, planted = plant(benchmark.rows(), work)
    planted["found"] = are_found(planted, pairs_of(benchmark.clean("-planted", BLIND, data=table)))
    shares = planted.groupby("kind")["found"].mean()
    print_table(["planted copies", "found"], [*shares.items(), ["all", planted["found"].mean()]])
    sets = (Benchmark(data / name, work) for name in [*FLICKR, "breeds", "vegetables"])
    runs = {f"`{each.folder.name}`": each.clean("-blind", BLIND) for each in sets}
    counts = (
        [name, len(pairs_of(run)), len(pd.read_parquet(run / "stages/dedupe/twins.parquet"))]
        for name, run in runs.items()
    )
    print_table(["set", "copies", "pairs of twins"], counts)


def twins(data: Path, work: Path) -> None:
    """Two stretched crops of one photo, under two classes. Pairs of the sets' own photos are listed."""
    lines = []
    for name in ("teslas", "pasta", "trees"):
        benchmark = Benchmark(data / name, work)
        rows = plant_twins(benchmark.rows(), work)
        rows.drop(columns="original").to_parquet(table := work / f"{name}-twins.parquet")
        run = benchmark.clean("-twins", BLIND, until="dedupe", data=table)
        tied = [*pairs_of(run), *map(set, pd.read_parquet(run / "stages/dedupe/twins.parquet").to_numpy())]
        planted = [set(crops) for _, crops in rows.groupby("original")["id"]]
        others = "; ".join(" and ".join(sorted(pair)) for pair in tied if pair not in planted)
        lines.append([f"`{name}`", len(planted), sum(pair in tied for pair in planted), others])
    print_table(["set", "planted pairs", "found", "other pairs"], lines)


def pool(data: Path, work: Path) -> None:
    benchmark = Benchmark(data / "breeds", work)
    rows = benchmark.rows().drop(columns="label")
    rows.to_csv(table := work / "pool.csv", index=False)
    run = benchmark.clean("-pool", {"data.unlabelled": "mine"}, data=table)
    kept = pd.read_parquet(run / "labels.parquet").query("verdict == 'relabel'")
    right, in_a_class = benchmark.are_right(kept), (benchmark.read("truth.csv")["label"] != "").sum()
    print_table(
        ["`breeds` without labels", "precision", "recall"],
        [["mined", right.mean(), right.sum() / in_a_class]],
    )


def poor(data: Path, work: Path) -> None:
    """A sixth of the photos is blurred, and a sixth darkened, each to a random degree."""
    from cleanvision import Imagelab

    shutil.rmtree(folder := work / "poor", ignore_errors=True)
    folder.mkdir(parents=True)
    random, measured = np.random.default_rng(0), []
    photos = [
        data / name / x
        for name in ("sports", "pasta")
        for x in Benchmark(data / name, work).read("train.csv")["image"]
    ]
    for number, photo in enumerate(photos):
        image, flaw = Image.open(photo).convert("RGB"), ["blurred", "dark", "", "", "", ""][number % 6]
        if flaw == "blurred":
            image = image.filter(ImageFilter.GaussianBlur(random.uniform(1.5, 5)))
        image = ImageEnhance.Brightness(image).enhance(random.uniform(0.05, 0.25) if flaw == "dark" else 1)
        image.save(file := folder / f"{number}.jpg", quality=90)
        measures = quality.measure(decode(file.read_bytes(), 128).image)
        measured.append(
            {"file": str(file), "flaw": flaw, "width": image.width, "height": image.height, **measures}
        )
    rows = pd.DataFrame(measured)
    lab = Imagelab(filepaths=list(rows["file"]), verbose=False)
    lab.find_issues({"blurry": {}, "dark": {}}, n_jobs=1, verbose=False)
    ours, theirs = flaws(pa.Table.from_pandas(rows), USUAL), lab.issues.loc[rows["file"]]

    def figures(flaw: str, flagged: np.ndarray, score: np.ndarray) -> str:
        counted = rows["flaw"].isin([flaw, ""]).to_numpy()
        truth = (rows["flaw"] == flaw)[counted]
        f1 = f1_score(truth, np.array(flagged)[counted])
        return f"{f1:.3f} / {roc_auc_score(truth, -np.array(score)[counted]):.3f}"

    lines = [
        [
            flaw,
            figures(flaw, ours[flaw], rows[measure]),
            figures(flaw, theirs[f"is_{x}_issue"], theirs[f"{x}_score"]),
        ]
        for flaw, measure, x in [("blurred", "sharpness", "blurry"), ("dark", "brightness", "dark")]
    ]
    print_table(["F1 / AUROC", "capro", "cleanvision"], lines)


def serve_bucket(listener: socket.socket) -> None:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    store = DomainDispatcherApplication(create_backend_app)
    logging.disable()

    def slowly(environment: Any, start: Any) -> Any:
        time.sleep(0.05)
        return store(environment, start)

    make_server(*listener.getsockname(), slowly, threaded=True, fd=listener.fileno()).serve_forever()


def bucket(data: Path, work: Path) -> None:
    """Whole cleanings of `trees`, from an S3 server on loopback that waits 50 ms before each reply."""
    import fsspec

    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    multiprocessing.get_context("fork").Process(target=serve_bucket, args=[listener], daemon=True).start()
    os.environ |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "no_proxy": "127.0.0.1",
    }
    options = {"endpoint_url": f"http://127.0.0.1:{listener.getsockname()[1]}", "key": "made", "secret": "up"}
    store, trees = fsspec.filesystem("s3", **options), (data / "trees").resolve()
    store.mkdir("scrapes")
    names = ["train.csv", *Benchmark(trees, work).read("train.csv")["image"]]
    store.pipe({f"scrapes/trees/{name}": (trees / name).read_bytes() for name in names})

    def seconds(table: object) -> float:
        shutil.rmtree(run := work / "bucket", ignore_errors=True)
        command = [
            Path(sys.executable).with_name("capro"),
            "clean",
            table,
            "--classes",
            trees / "classes.csv",
            "--run",
            run,
        ]
        environment = os.environ | {
            "FSSPEC_S3": json.dumps(options),
            "CAPRO_CACHE": str(run.resolve() / "shared"),
        }
        started = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)
        return time.perf_counter() - started

    disk, remote = seconds(trees / "train.csv"), seconds("s3://scrapes/trees/train.csv")
    print_table(
        ["from disk", "from the bucket", "ratio"], [[f"{disk:.0f} s", f"{remote:.0f} s", remote / disk]]
    )


PARTS = {part.__name__: part for part in (fetching, bucket, copies, twins, poor, pool)}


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
