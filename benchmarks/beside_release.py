"""A newcomer's waits, beside those of the last release, and per-image work on one and two cores."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from alterations import are_found, pairs_of, plant
from common import ROOT, Benchmark
from PIL import Image, ImageOps

RELEASE = "82ce171"
DATA = ROOT.parent / "shared" / "benchmarks"
MOSAICS, PLANTED = 20_000, 200

Row = tuple[str, str, str, str, str]
"""The work, its baseline, capro's figure, the baseline's, and their ratio."""

_COMMAND = """
from capro.flows.cli import main
main()
"""
_LOADER = """
import sys, time, numpy as np, pyarrow as pa, torch
from capro.pipeline.encoders.feeding import IMAGENET_MEAN, IMAGENET_STD, Transform
from capro.train.loop.feeds import ImageFeed
torch.set_num_threads(1)
files = [f"{sys.argv[1]}/{number}.jpg" for number in range(256)]
rows = pa.table({"file": files, **dict.fromkeys(["member", "offset", "length"], [None] * 256)})
transform, batches = Transform(224, IMAGENET_MEAN, IMAGENET_STD), list(np.arange(256).reshape(-1, 32))
feed = ImageFeed(rows, transform, 1, torch.device("cpu"))
list(feed.batches(batches[:1], 0, True))
started = time.process_time()
host_only = (feed.views(rows, 0, True) for rows in batches)
for batch in host_only if sys.argv[2] == "host" else feed.batches(batches, 0, True):
    pass
print((time.process_time() - started) / 256)
"""


def checked_out(commit: str, work: Path) -> Path:
    """A folder that holds that commit as `capro`."""
    (folder := work.resolve() / commit).mkdir(exist_ok=True)
    archive = subprocess.run(
        ["git", "archive", "--prefix=capro/", commit], cwd=ROOT, capture_output=True, check=True
    )
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def python(script: str, *arguments: object, work: Path, old: bool) -> bytes:
    """What the script prints, run on this tree or on the release."""
    environment = os.environ | {"CAPRO_CACHE": str(work.resolve() / "shared")}
    environment |= {"PYTHONPATH": str(checked_out(RELEASE, work))} if old else {}
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True)
    if done.returncode:
        sys.exit(f"{RELEASE if old else 'capro'} ended with {done.returncode}:\n{done.stderr.decode()}")
    return done.stdout


def cleaning(work: Path, name: str, *arguments: object, old: bool = False) -> float:
    """The seconds of a whole `capro clean`."""
    started = time.perf_counter()
    python(_COMMAND, "clean", "--run", work / name, *arguments, work=work, old=old)
    return time.perf_counter() - started


def faster(work: str, baseline: str, ours: float, theirs: float, unit: str = "s") -> Row:
    return work, baseline, f"{ours:.1f} {unit}", f"{theirs:.1f} {unit}", f"{theirs / ours:.2f} times as fast"


def stage_seconds(run: Path, stage: str) -> float:
    return float(json.loads((run / "stages" / stage / "record.json").read_text())["seconds"])


def inputs(name: str) -> list[object]:
    return [DATA / name / "train.csv", "--classes", DATA / name / "classes.csv"]


def first(work: Path) -> Iterator[Row]:
    def seconds(name: str, old: bool) -> float:
        started = time.perf_counter()
        cleaning(work, f"{name}-{old}", *inputs(name), old=old)
        python(_COMMAND, "train", "--run", work / f"{name}-{old}", work=work, old=old)
        return time.perf_counter() - started

    for name, cache in (("trees", "every cache empty"), ("guitars", "the shared cache warm")):
        ours, theirs = (seconds(name, old) for old in (False, True))
        yield faster(f"the default cleaning and training of `{name}`, {cache}", RELEASE, ours, theirs)


def agreement(work: Path) -> Iterator[Row]:
    def verdicts(name: str, half_precision: str) -> pd.Series:
        run = f"{name}-{half_precision}"
        cleaning(work, run, *inputs(name), f"--set=runtime.half_precision={half_precision}")
        return pd.read_parquet(work / run / "manifest.parquet")["verdict"]

    for name in ("trees", "lawns"):
        share = (verdicts(name, "true") == verdicts(name, "false")).mean()
        yield f"the verdicts of `{name}`", "float32", "", "", f"{share:.1%} agree"


def setup(work: Path) -> Iterator[Row]:
    def seconds(commit: str) -> float:
        caches = {
            name: str(work.resolve() / f"{name}-{commit}") for name in ("UV_CACHE_DIR", "PIP_CACHE_DIR")
        }
        folder, started = checked_out(commit, work) / "capro", time.perf_counter()
        subprocess.run(
            ["make", "setup"], cwd=folder, env=os.environ | caches, capture_output=True, check=True
        )
        spent = time.perf_counter() - started
        shutil.rmtree(folder)
        return spent

    yield faster("`make setup`, the package caches empty", RELEASE, seconds("HEAD"), seconds(RELEASE))


def mosaics(work: Path, count: int, side: int) -> list[object]:
    """Four photos each, with vectors by which all are near. The last are cropped mirror images."""
    random, half = np.random.default_rng(0), side // 2
    tiles = [
        np.asarray(Image.open(file).convert("RGB").resize((half, half)))
        for file in Benchmark(DATA / "sports", work).rows()["image"]
    ]
    files = [work.resolve() / f"{number}.jpg" for number in range(count)]
    for file in files[:-PLANTED]:
        corners = [tiles[number] for number in random.integers(len(tiles), size=4)]
        Image.fromarray(np.vstack([np.hstack(corners[:2]), np.hstack(corners[2:])])).save(file, quality=90)
    for original, file in zip(files, files[-PLANTED:], strict=False):
        ImageOps.mirror(ImageOps.crop(Image.open(original), side // 30)).save(file, quality=80)
    vectors = 2 + random.normal(size=(count, 64))
    vectors[-PLANTED:] = vectors[:PLANTED] + 0.1 * random.normal(size=(PLANTED, 64))
    rows = {
        "id": list(map(str, range(count))),
        "image": list(map(str, files)),
        "image_embedding": list(vectors),
    }
    pd.DataFrame(rows).assign(label="thing").to_parquet(work / "data.parquet")
    return until_dedupe(work / "data.parquet")


def until_dedupe(table: Path) -> list[object]:
    """The arguments for a table whose only label is `thing`."""
    classes = table.with_name("classes.csv")
    pd.DataFrame({"name": ["thing"], "definition": "a thing"}).to_csv(classes, index=False)
    return [table, "--classes", classes, "--until=dedupe", "--set=runtime.prefect=false"]


def copies(work: Path) -> Iterator[Row]:
    given, found = mosaics(work, MOSAICS, 128), []
    for name, old in (("ours", False), ("theirs", True)):
        cleaning(work, name, *given, old=old)
        pairs = pairs_of(work / name)
        found.append(sum({str(at), str(MOSAICS - PLANTED + at)} in pairs for at in range(PLANTED)))
    title = f"`dedupe` on {MOSAICS:,} mosaics, finding {found[0]} of {PLANTED} copies"
    yield faster(
        title,
        f"{RELEASE}, finding {found[1]}",
        *(stage_seconds(work / name, "dedupe") for name in ("ours", "theirs")),
    )


def photos(work: Path) -> Iterator[Row]:
    """capro's time is without the image vectors, which a cleaning needs anyway."""
    from imagededup.methods import PHash

    rows = pd.concat(Benchmark(DATA / name, work).rows() for name in ("flickr-tags", "vegetables", "sports"))
    rows = rows.drop_duplicates("image").assign(label="thing").reset_index(drop=True)
    table, planted = plant(rows.assign(id=rows.index.map("photo-{}".format)), work)
    cleaning(work, "run", *until_dedupe(table), "--set=images.size=126")
    spent = {stage: stage_seconds(work / "run", stage) for stage in ("ingest", "dedupe", "encode-images")}

    (folder := work / "flat").mkdir()
    for row in pd.read_csv(table).itertuples():
        shutil.copyfile(row.image, folder / f"{row.id}.jpg")
    started, near = time.perf_counter(), PHash(verbose=False).find_duplicates(str(folder))
    theirs = time.perf_counter() - started
    pairs = [{Path(one).stem, Path(other).stem} for one, others in near.items() for other in others]
    found = [sum(are_found(planted, each)) for each in (pairs_of(work / "run"), pairs)]
    title = f"`ingest` and `dedupe` on {len(near):,} photos, finding {found[0]} of {len(planted)} copies"
    baseline = f"imagededup's perceptual hash, finding {found[1]}"
    yield faster(title, baseline, spent["ingest"] + spent["dedupe"], theirs)
    yield faster("the same, with the image vectors at 126 px", "that hash", sum(spent.values()), theirs)


def cores(work: Path) -> Iterator[Row]:
    count, spent = 6000, {}
    given = mosaics(work, count, 500)
    for workers in (2, 1):
        cleaning(work, str(workers), *given, f"--set=runtime.workers={workers}")
        spent[workers] = sum(stage_seconds(work / str(workers), stage) for stage in ("ingest", "dedupe"))
    yield faster(
        f"`ingest` and `dedupe`, {count:,} JPEG files of 500 px, 2 workers", "1 worker", spent[2], spent[1]
    )


def loader(work: Path) -> Iterator[Row]:
    mosaics(work, 500, 500)
    host, whole, theirs = (
        1000 * float(python(_LOADER, work, x, work=work, old=x == "old")) for x in ("host", "whole", "old")
    )
    yield faster(
        "the fine-tuning loader, two views of a 500 px file, on one core", RELEASE, host, theirs, "ms"
    )
    yield faster("the same, with the device's share done on that core too", RELEASE, whole, theirs, "ms")
