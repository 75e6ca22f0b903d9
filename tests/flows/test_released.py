"""What the released commits really write still opens: offline, and with no new cleaning."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import capro
from capro.flows.review.overview import overview
from capro.flows.review.served_run import ServedRun
from capro.pipeline import formats
from capro.pipeline.run import Run
from capro.pipeline.runner import Pipeline
from helpers import ROOT, manifest

SETTINGS = {"images.model": "timm/resnet18.a1_in1k", "images.size": 64, "runtime.prefect": False}
CORRECTED = {"images/bird-0.jpg": "drop", "images/hand-0.jpg": "relabel"}
SCRIPT = """
import gc, json, sys
from pathlib import Path
gc.disable()
import capro
from capro.data import demo

run, settings = Path("project/run").resolve(), json.loads(sys.argv[1])
assert Path(capro.__file__).parents[1] == Path.cwd()
data, classes, val = demo.write(run.with_name("scrape"), scale=0.3)
said = run.with_name("c.csv")
said.write_text("id,action,label\\nimages/bird-0.jpg,drop,\\nimages/hand-0.jpg,relabel,mouse\\n")
capro.clean(data, run=run, classes=classes, val=val, corrections=said, settings=settings)
if hasattr(capro, "audit"):
    capro.correct(run, capro.questions(run, n=3).assign(action="keep"))
    capro.estimate(run, capro.audit(run, n=10).assign(action=["keep"] * 9 + ["drop"]))
capro.predict(val, model=capro.fit(run, settings={"train.epochs": 4}), to=run / "predictions.parquet")
gc.freeze()
"""
RELEASES = {"3da3830": {}, "d4d4755": {"sight.model": "none", "prototypes.wordnet_rivals": "senses"}}


@pytest.fixture(scope="module", params=RELEASES)
def _released(request, tmp_path_factory):
    commit = request.param
    archive = subprocess.run(["git", "archive", "--prefix=capro/", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that holds commit {commit}")
    folder = tmp_path_factory.mktemp(commit)
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    settings = json.dumps(SETTINGS | {"verdict.keep_above": 0.6} | RELEASES[commit])
    environment = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-c", SCRIPT, settings], cwd=folder, env=environment, check=True)
    return (folder / "project").rename(folder / "put away")


@pytest.fixture
def released(_released, tmp_path, monkeypatch):
    """The run, in a project that has moved since, and with no network."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(Pipeline, "check", lambda *_: pytest.fail("it needs no cleaning"))
    return shutil.copytree(_released, tmp_path / "project") / "run"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def verdicts(run):
    return pd.read_parquet(run / "labels.parquet")[["id", "label", "verdict", "reason"]]


def test_it_is_shown_asked_exported_and_predicts_without_a_change(released, tmp_path):
    before = contents(released)
    assert {"ingest", "match", "verdict"} < {stage.name for stage in capro.status(released)}
    assert {"manifest", "labels", "classes"} <= set(capro.show("verdict", run=released))
    assert len(capro.questions(released, n=5)) == 5
    kept = manifest(released)["labels"].map(len).sum()
    assert capro.export(released, to=tmp_path / "out", format="csv") == kept
    audited = "precision of 0.90" in (card := (tmp_path / "out/README.md").read_text())
    assert audited == (released / "audits").exists() and "out of date" not in card
    found = capro.predict(released / "../scrape/val.csv", model=released / "models/default")
    stored = pd.read_parquet(released / "predictions.parquet")
    assert found["labels"].map(list).equals(stored["labels"].map(list))
    assert found["known"].to_numpy() == pytest.approx(stored["known"].to_numpy(), abs=0.01)
    assert capro.fit(released) == released / "models/default"
    assert contents(released) == before


def test_it_is_corrected_audited_trained_on_and_split(released, tmp_path):
    before, first = verdicts(released), capro.audit(released, n=5)["id"][0]
    assert first in set(capro.correct(released, pd.DataFrame({"id": [first], "action": "drop"}))["id"])
    assert json.loads((released / "run.json").read_text())["format"] == 2
    model = capro.fit(released, name="new", settings={"train.epochs": 4})
    assert capro.evaluate(released / "../scrape/val.csv", model=model)["top1"] > 0.7
    assert capro.export(released, to=tmp_path / "out", format="parquet", split="80,20") > 20
    capro.undo(released)
    pd.testing.assert_frame_equal(verdicts(released), before)


def test_the_review_app_opens_it_and_changes_no_verdict(released):
    before = contents(released)
    assert sum(overview(ServedRun(Run.at(released)))["verdicts"].values()) == len(manifest(released))
    assert contents(released) == before


@pytest.mark.parametrize("writes", range(9))
def test_a_migration_that_is_killed_loses_nothing(released, monkeypatch, writes):
    before, replace, count = verdicts(released), Path.replace, itertools.count()

    def killed(file, target):
        if next(count) == writes:
            raise KeyboardInterrupt
        return replace(file, target)

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(Path, "replace", killed)
        formats.migrate(Run.at(released))
    capro.correct(released, pd.DataFrame({"id": ["images/bird-1.jpg"], "action": "drop"}))
    capro.undo(released)
    pd.testing.assert_frame_equal(verdicts(released), before)


def test_a_class_that_was_removed_since_stops_its_training(released):
    table = released / "../scrape/classes.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(capro.CaproError, match="the classes table changed"):
        capro.fit(released, name="new")


def test_a_new_cleaning_keeps_its_answers_settings_and_columns(_released, tmp_path):
    run = shutil.copytree(_released, tmp_path / "project") / "run"
    tables = ("manifest", "labels", "verdict/classes")

    def columns(table):
        return set(pd.read_parquet(*capro.show(table, run=run).values()).columns)

    before = {table: columns(table) for table in tables}
    capro.correct(run, pd.DataFrame({"id": ["images/bird-0.jpg"], "action": "keep"}))
    capro.clean(run=run, corrections=run / "../c.csv", settings={"sight.model": "none"})
    found = manifest(run)
    assert dict(found["verdict"][list(CORRECTED)]) == CORRECTED | {"images/bird-0.jpg": "keep"}
    assert found["score"][found["reason"] == "like_anchors"].min() >= 0.6
    assert all(before[table] <= columns(table) for table in tables)
