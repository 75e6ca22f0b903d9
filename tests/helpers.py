"""Small scrapes and pictures that the tests make for themselves."""

import contextlib
import csv
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from typer.testing import CliRunner

import capro
from capro.flows.cli import app

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
QUICK = {
    "images.model": "timm/resnet18.a1_in1k",
    "images.size": 64,
    "sight.model": "none",
    "runtime.prefect": False,
    "runtime.half_precision": False,  # whose rounding may depend on a batch's other images
}
WORDS = {
    "bird": "bird marsh feathers wading beak wetland",
    "machine": "construction steel tower lifting site hook",
    "dog": "dog puppy pet leash bark kennel",
    "fighter": "ring gloves punch champion fight knockout",
    "flower": "flower petals bloom garden blossom purple",
}
CLASSES = {
    "crane": "crane: a large wading bird of marshes",
    "boxer": "boxer: a breed of dog",
    "iris": "iris: a plant with showy flowers",
}


def picture(seed, size=(96, 96)):
    """A smooth picture that is like no other seed's."""
    cells = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def encoded(image, form="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def write_table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_classes(folder, classes=CLASSES, unlike=None):
    rows = [(name, text, (unlike or {}).get(name, "")) for name, text in classes.items()]
    return write_table(folder / "classes.csv", ["name", "definition", "unlike"], rows)


def vector_rows(groups, seed=0, near=None):
    """Rows with an `image_embedding`, from (label, subject, count). An id starts with its subject.

    `near` makes one subject a look-alike of another.
    """
    random, rows = np.random.default_rng(seed), []

    def centre(subject):
        own = np.random.default_rng(list(subject.encode())).normal(size=48)
        return 0.85 * centre(near[subject]) + 0.55 * own if subject in (near or {}) else own

    for label, subject, count in groups:
        shown = subject.split("+")
        words = " ".join(WORDS.get(part, part) for part in shown).split()
        for _ in range(count):
            caption = (
                ", ".join([*label.split("|"), *random.choice(words, 2)]) if random.random() > 0.15 else ""
            )
            vector = sum(map(centre, shown)) + 0.7 * random.normal(size=48)
            rows.append((f"{subject}-{len(rows)}", label, caption, vector.astype(np.float32)))
    return pd.DataFrame(rows, columns=["id", "label", "caption", "image_embedding"])


def clean_vectors(folder, rows, classes=CLASSES, unlike=None, settings=None, **options):
    rows.to_parquet(folder / "data.parquet")
    capro.clean(
        folder / "data.parquet",
        run=folder / "run",
        classes=write_classes(folder, classes, unlike),
        settings={"runtime.prefect": False, **(settings or {})},
        **options,
    )
    return manifest(folder / "run")


HOMONYMS = [
    ("crane", "bird", 50),
    ("crane", "machine", 80),
    ("boxer", "dog", 60),
    ("boxer", "fighter", 40),
    ("iris", "flower", 60),
]
MULTI_LABEL = [
    ("crane", "bird", 50),
    ("boxer", "dog", 50),
    ("iris", "flower", 50),
    ("crane|iris", "bird+flower", 30),
    ("crane|boxer", "dog", 8),
    ("iris", "flower+dog", 8),
]


def manifest(run):
    return pd.read_parquet(run / "manifest.parquet").set_index("id")


def said(*rows):
    """Answers, from an id, an action and perhaps a label."""
    return pd.DataFrame([(*row, "")[:3] for row in rows], columns=["id", "action", "label"])


def assert_same_manifest(one, other):
    pd.testing.assert_frame_equal(manifest(one).drop(columns="image"), manifest(other).drop(columns="image"))


def flags(settings):
    return [part for name, value in settings.items() for part in ("--set", f"{name}={value}")]


def command(*arguments, check=True, **options):
    done = subprocess.run([BIN / "capro", *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def invoke(*arguments):
    """What a command prints, run in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def background(*arguments, **options):
    """A process of the test's own, which ends with the block, children and all."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    inherited = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # A shell's background job ignores it.
    process = subprocess.Popen(list(map(str, arguments)), start_new_session=True, **options)
    signal.signal(signal.SIGINT, inherited)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
