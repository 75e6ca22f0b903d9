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
from capro.flows import migration
from capro.flows.config import existing, session_on
from capro.flows.review.overview import overview
from capro.flows.review.served_run import ServedRun
from capro.pipeline.run import Run
from capro.pipeline.runner import Pipeline
from capro.stages.feedback.findings import Findings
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
if hasattr(capro, "redo"):
    import pandas as pd

    capro.describe(run, "mouse", "mouse: a small grey rodent")
    capro.correct(run, pd.DataFrame({"id": ["images/bird-2.jpg"], "action": "drop"}))
    capro.undo(run)
    sample = capro.audit(run, n=12, seed=1)
    found = capro.estimate(run, sample[:10].assign(action=["keep"] * 9 + ["drop"]))
    (run.parent / "audited.json").write_text(json.dumps([found, sample["id"][9]]))
capro.predict(val, model=capro.fit(run, settings={"train.epochs": 4}), to=run / "predictions.parquet")
gc.freeze()
"""
RELEASES = {
    "3da3830": {},
    "d4d4755": {"sight.model": "none", "prototypes.wordnet_rivals": "senses", "report.gallery": 3},
    "82ce171": {"sight.model": "none"},
}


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
    assert found["known"].corr(stored["known"], method="spearman") > 0.99  # It is now a probability.
    assert capro.fit(released) == released / "models/default"
    assert contents(released) == before


def test_it_is_corrected_audited_trained_on_and_split(released, tmp_path):
    before, first = verdicts(released), capro.audit(released, n=5, seed=5)["id"][0]
    assert first in set(capro.correct(released, pd.DataFrame({"id": [first], "action": "drop"}))["id"])
    assert json.loads((released / "run.json").read_text())["format"] == 3
    model = capro.fit(released, name="new", settings={"train.epochs": 4})
    assert capro.evaluate(released / "../scrape/val.csv", model=model)["top1"] > 0.7
    assert capro.export(released, to=tmp_path / "out", format="parquet", split="80,20") > 20
    capro.undo(released)
    pd.testing.assert_frame_equal(verdicts(released), before)


def test_the_review_app_opens_it_and_changes_no_verdict(released):
    before = contents(released)
    assert sum(overview(ServedRun(existing(released)))["verdicts"].values()) == len(manifest(released))
    assert contents(released) == before


@pytest.mark.parametrize("writes", [0, 3, -8, -4, -2, -1])
def test_a_migration_that_is_killed_loses_nothing(released, monkeypatch, writes):
    before, history, replace = verdicts(released), session_on(existing(released)).history(), Path.replace

    def upgrade(run, killed_at):
        count = itertools.count()

        def killed(file, target):
            if next(count) == killed_at:
                raise KeyboardInterrupt
            return replace(file, target)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", killed)
            migration.upgrade(Run.at(run))
        return next(count)

    total = upgrade(shutil.copytree(released.parent, released.parent.with_name("whole")) / "run", None)
    upgrade(released, writes % total)
    assert session_on(existing(released)).history() == history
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
    if (file := run / "../audited.json").exists():
        assert found["verdict"][json.loads(file.read_text())[1]] == "drop"
        assert "a small grey rodent" in capro.export_classes(run, to=tmp_path / "saved.csv").read_text()
    assert all(before[table] <= columns(table) for table in tables)


@pytest.mark.parametrize("_released", ["82ce171"], indirect=True)
def test_its_audit_edit_and_undone_answer_are_as_they_were(released):
    measured = json.loads((released / "../audited.json").read_text())[0]
    assert Findings(existing(released)).figures() == pytest.approx(measured)
    history = session_on(existing(released)).history()
    said = [(action.answers[0].action, action.is_undone) for action in history]
    assert said == [("drop", False), ("keep", False), ("define", False), ("drop", True)]
    assert list(capro.redo(released)["id"]) == ["images/bird-2.jpg"]
    assert not list(released.glob("corrections-*")) and (released / "format-2/audits/2.json").exists()


def test_without_write_access_it_is_shown_and_exported(released, tmp_path, monkeypatch):
    def everything():
        return {file: file.stat().st_mtime_ns for file in released.rglob("*")}

    before, access = everything(), os.access
    monkeypatch.setattr(
        os, "access", lambda path, *more, **options: Path(path) != released and access(path, *more, **options)
    )
    assert capro.status(released) and capro.show("manifest", run=released)
    assert capro.export(released, to=tmp_path / "out", format="csv") > 20
    assert everything() == before
