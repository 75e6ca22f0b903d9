"""The line of progress, and the cache that runs share."""

import logging
import sys

import numpy as np

from capro.pipeline.display import activity
from capro.pipeline.run import Run
from capro.pipeline.settings import choose
from capro.pipeline.shared_cache import SharedVectors
from capro.stages import sight
from capro.stages.sight.settings import SightSettings
from helpers import background, command, wait_for


def test_silent_work_is_spoken_for_with_the_time_that_is_left(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(activity, "_LINE_EVERY", 0)
    monkeypatch.setattr(activity, "_ESTIMATE_AFTER", 0)
    caplog.set_level(logging.INFO, "capro")
    with (
        activity.job("The job", tmp_path / "progress"),
        activity.working("second"),
        activity.progress("counting", 30) as advance,
    ):
        advance(10)
        wait_for(lambda: "10 of 30" in caplog.text)
    assert "The job is under way. second: counting, 10 of 30, about 5 s left" in caplog.text
    assert activity.running(tmp_path / "progress") is None


def test_a_cleaning_that_would_take_hours_names_the_quicker_recipe(caplog):
    caplog.set_level(logging.INFO, "capro")
    sight.announce(5000, 1200, SightSettings())
    assert "about 20 min" in caplog.text and "quick" not in caplog.text
    sight.announce(50_000, 12_000, SightSettings())
    assert "about 3.3 h" in caplog.text and "--config quick" in caplog.text
    assert choose("quick", None) == {"sight": {"size": 160}}


def test_status_knows_a_running_job_from_a_killed_one(homonym_run):
    file = Run.at(homonym_run).progress_file("cleaning")
    script = f"""
import pathlib, time
from capro.pipeline.display.activity import job
with job("The cleaning", pathlib.Path({str(file)!r})):
    time.sleep(300)
"""
    with background(sys.executable, "-c", script):
        wait_for(file.exists)
        assert "Running now: The cleaning is under way" in command("status", "--run", homonym_run).stdout
    assert file.exists() and activity.running(file) is None


def test_a_shared_vector_that_is_damaged_or_cannot_be_stored_counts_as_none(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPRO_CACHE", str(tmp_path))
    shared, vector = SharedVectors("texts"), np.arange(4, dtype=np.float32)
    shared.put("abcd", vector)
    assert np.array_equal(SharedVectors("texts").get("abcd"), vector) and shared.get("other") is None
    (file := tmp_path / "texts/ab/abcd").write_bytes(file.read_bytes()[:-4])
    assert shared.get("abcd") is None
    monkeypatch.setenv("CAPRO_CACHE", str(file))
    SharedVectors("texts").put("abcd", vector)
    assert SharedVectors("texts").get("abcd") is None
