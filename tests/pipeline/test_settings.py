"""No setting can be so large that it ends in a traceback, and a run that remembers such a one still opens."""

import json
import re
from typing import get_args

import pytest

import capro
from capro.data.settings import AtMost
from capro.flows.config import SECTIONS, sections
from capro.pipeline.settings import choose
from helpers import ROOT, command, manifest

FIELDS = {f"{kind.section}.{key}": field for kind in SECTIONS for key, field in kind.model_fields.items()}
LIMITS = {
    name: mark.limit for name, field in FIELDS.items() for mark in field.metadata if isinstance(mark, AtMost)
}


def names_of(number):
    return [
        name for name, field in FIELDS.items() if number in (field.annotation, *get_args(field.annotation))
    ]


def limits_of(*names):
    return {name: LIMITS[name] for name in names}


@pytest.mark.parametrize(
    ("number", "value"), [(int, 10**12), (int, str(10**400)), (float, 1e12), (float, "inf"), (float, "nan")]
)
def test_every_number_has_a_limit_and_is_refused_by_name(number, value):
    assert len(names_of(number)) > 10
    for name in names_of(number):
        with pytest.raises(capro.CaproError, match=re.escape(f"{name} cannot be")):
            sections(choose(None, {name: value}))


def test_the_command_gives_the_limit(homonym_run):
    done = command("train", "--run", homonym_run, "--set", "train.queue_size=1000000000", check=False)
    assert done.returncode and "Traceback" not in done.stderr and "Set it to 131072 or less" in done.stderr


def test_the_recipes_are_within_the_limits():
    assert all(sections(choose(recipe, None)) for recipe in ROOT.glob("configs/*.toml"))


def test_a_run_is_cleaned_trained_on_and_exported_at_the_limits(moved_run, tmp_path):
    cleaning = {
        name: limit for name, limit in LIMITS.items() if not name.startswith(("train.", "quality.", "sight."))
    }
    capro.clean(run=moved_run, settings=cleaning)
    kept = manifest(moved_run)["labels"].map(len).sum()
    training = limits_of("train.queue_size", "train.batch_size", "train.prototype_update_every")
    assert capro.load_model(capro.fit(moved_run, settings=training | {"train.epochs": 4})).card.finished
    assert capro.export(moved_run, to=tmp_path / "out", format="csv", max_per_class=10**30) == kept > 0


def test_a_training_that_cannot_fit_is_refused_before_it_starts(homonym_run, monkeypatch):
    monkeypatch.setattr("capro.train.loop.room.memory_of", lambda device: 5e8)
    with pytest.raises(
        capro.CaproError, match=r"has 0\.5 GB\.\nLower train\.batch_size or train\.queue_size"
    ):
        capro.fit(homonym_run, settings=limits_of("train.queue_size", "train.batch_size"))
    assert not (homonym_run / "models/default").exists()


def test_a_run_and_a_model_that_remember_more_still_open(moved_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("capro.pipeline.settings._exceeds", lambda *_: False)
        capro.clean(run=moved_run, settings={"match.top_k": 10**9, "train.prototype_update_every": 10**9})
        model = capro.fit(moved_run, settings={"train.epochs": 4})
    assert json.loads((model / "model.json").read_text())["chosen"]["prototype_update_every"] == 10**9
    assert all(stage.fresh for stage in capro.status(moved_run))
    assert "manifest" in capro.show("verdict", run=moved_run)
    kept = manifest(moved_run)["labels"].map(len).sum()
    assert capro.export(moved_run, to=tmp_path / "out", format="csv") == kept
    assert len(capro.predict(moved_run / "scrape/val.csv", model=model)) == 21
    assert capro.fit(moved_run) == model
    with pytest.raises(capro.CaproError, match=r"train\.prototype_update_every cannot be"):
        capro.fit(moved_run, name="new")
