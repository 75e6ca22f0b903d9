"""The line of progress, and the cache that runs share."""

import logging
import sys

import numpy as np

from capro.pipeline.display import activity
from capro.pipeline.run import Run
from capro.pipeline.shared_cache import SharedVectors
from helpers import background, command, wait_for


def test_silent_work_is_spoken_for_with_the_share_of_the_whole_job(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(activity, "_LINE_EVERY", 0)
    caplog.set_level(logging.INFO, "capro")
    with (
        activity.job("The job", tmp_path / "progress", {"first": 1, "second": 3}),
        activity.working("second"),
        activity.progress("counting", 30) as advance,
    ):
        advance(10)
        wait_for(lambda: "10 of 30" in caplog.text)
    assert "The job is 50% done, with about 5 s left. second: counting, 10 of 30" in caplog.text
    assert activity.running(tmp_path / "progress") is None


def test_status_knows_a_running_job_from_a_killed_one(homonym_run):
    file = Run.at(homonym_run).progress_file("cleaning")
    script = f"""
import pathlib, time
from capro.pipeline.display.activity import job
with job("The cleaning", pathlib.Path({str(file)!r}), {{"ingest": 1}}):
    time.sleep(300)
"""
    with background(sys.executable, "-c", script):
        wait_for(file.exists)
        assert "Running now: The cleaning is 0% done" in command("status", "--run", homonym_run).stdout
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
