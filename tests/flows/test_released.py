"""What the released commit really writes still opens: offline, and with no new cleaning."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import capro
from helpers import ROOT, manifest

RELEASED = "3da3830"
SETTINGS = {"images.model": "timm/resnet18.a1_in1k", "images.size": 64, "runtime.prefect": False}
CORRECTED = {"images/bird-0.jpg": "drop", "images/hand-0.jpg": "relabel"}
SCRIPT = """
import json, sys
from pathlib import Path
import capro
from capro.data import demo

run, settings = Path("run").resolve(), json.loads(sys.argv[1])
assert Path(capro.__file__).parents[1] == run.parent
data, classes, val = demo.write(run / "scrape", scale=0.3)
Path("c.csv").write_text("id,action,label\\nimages/bird-0.jpg,drop,\\nimages/hand-0.jpg,relabel,mouse\\n")
capro.clean(data, run=run, classes=classes, val=val, corrections="c.csv", settings=settings)
capro.predict(val, model=capro.fit(run, settings={"train.epochs": 4}), to=run / "predictions.parquet")
"""


@pytest.fixture(scope="module")
def _released(tmp_path_factory):
    archive = subprocess.run(["git", "archive", "--prefix=capro/", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that holds commit {RELEASED}")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    settings = json.dumps(SETTINGS | {"verdict.keep_above": 0.6})
    environment = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-c", SCRIPT, settings], cwd=folder, env=environment, check=True)
    return folder / "run"


@pytest.fixture
def released(_released):
    """It is used where it was made, since a run holds the paths of its images."""
    spare = shutil.copytree(_released, _released.with_name("spare"), ignore=shutil.ignore_patterns("scrape"))
    yield _released
    (_released / "scrape").rename(spare / "scrape")
    shutil.rmtree(_released)
    spare.rename(_released)


def test_it_opens_shows_trains_exports_and_predicts_offline(released, tmp_path, monkeypatch, caplog):
    def no_network(name, *_):
        assert "siglip" not in name
        return fetch(name, *_)

    fetch = capro.pipeline.encoders.hub._fetch
    monkeypatch.setattr("capro.pipeline.encoders.hub._fetch", no_network)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    before = (released / "manifest.parquet").read_bytes()
    trained = (released / "models/default/weights.safetensors").stat().st_mtime_ns

    assert {"ingest", "match", "verdict"} < {stage.name for stage in capro.status(released)}
    assert set(capro.show("verdict", run=released)) == {"manifest", "labels", "classes"}
    assert (
        capro.export(released, to=tmp_path / "out", format="csv")
        == manifest(released)["labels"].map(len).sum()
    )
    found = capro.predict(released / "scrape/val.csv", model=released / "models/default")
    stored = pd.read_parquet(released / "predictions.parquet")
    assert found["labels"].map(list).equals(stored["labels"].map(list))
    assert found["known"].to_numpy() == pytest.approx(stored["known"].to_numpy(), abs=0.01)
    assert capro.fit(released).joinpath("weights.safetensors").stat().st_mtime_ns == trained
    assert len(capro.audit(released, n=5)) == 5
    model = capro.fit(released, name="new", settings={"train.epochs": 4})
    assert capro.load_model(model).backbone.blueprint.feeding is None
    assert capro.evaluate(released / "scrape/val.csv", model=model)["top1"] > 0.7

    assert "out of date" not in caplog.text
    assert (released / "manifest.parquet").read_bytes() == before


def test_a_new_cleaning_keeps_its_corrections_settings_and_columns(released):
    tables = ("manifest", "labels", "verdict/classes")

    def columns(table):
        return set(pd.read_parquet(*capro.show(table, run=released).values()).columns)

    before = {table: columns(table) for table in tables}
    capro.clean(run=released, settings={"sight.model": "none"})
    assert len(list(released.glob("cache/encode-images/*"))) == 2  # Format 1 fed this model a central square.
    found = manifest(released)
    assert dict(found["verdict"][found["reason"] == "corrected"]) == CORRECTED
    assert found["score"][found["reason"] == "like_anchors"].min() >= 0.6
    assert all(before[table] <= columns(table) for table in tables)
