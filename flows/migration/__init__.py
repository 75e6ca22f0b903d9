"""Bringing a run of an earlier release to the present format. Nothing else reads an earlier format.

A migration writes only into a folder of its own, whose files stand in for the run's. A command that only
reads leaves it at that, so it needs no write access. One that writes moves those files into the run.
"""

import atexit
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from ...pipeline.files import read_versioned, stamp
from ...pipeline.records import FORMAT
from ...pipeline.run import Overlay, Run

_MOVING = ".migration"
"""A finished migration whose files are being moved into the run."""


def viewed(run: Run) -> Run:
    """The run as it reads in the present format. Its folder is not changed."""
    if not _is_old(run):
        return run
    with run.answers_lock():
        if not _is_old(run):
            return run
        folder = Path(tempfile.mkdtemp(prefix="capro-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        if (run.path / _MOVING).exists():
            shutil.copytree(run.path / _MOVING, folder, dirs_exist_ok=True)
            return _overlaid(run, folder)
        return _migrated(run, folder)


def upgrade(run: Run) -> None:
    """In place. The caller holds the run's lock. After a kill, the next call goes on where this one was."""
    moving = run.path / _MOVING
    if not (_is_old(run) or moving.exists()):
        return
    from . import format_2

    with run.answers_lock():
        if not moving.exists():
            shutil.rmtree(partial := moving.with_suffix(".partial"), ignore_errors=True)
            partial.mkdir()
            _migrated(run, partial)
            partial.replace(moving)
        files = (file for file in moving.rglob("*") if file.is_file())
        for file in sorted(files, key=lambda file: file == moving / run.marker.name):  # run.json last
            (target := run.path / file.relative_to(moving)).parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
        format_2.remove_replaced_files(run)
        shutil.rmtree(moving)


def _is_old(run: Run) -> bool:
    return run.exists() and read_versioned(run.marker, FORMAT)["format"] < FORMAT


def _overlaid(run: Run, folder: Path) -> Run:
    return replace(run, overlay=Overlay(folder, stamp(run.marker)))


def _migrated(run: Run, folder: Path) -> Run:
    from . import format_1, format_2
    from .draft import Draft

    draft = Draft(_overlaid(Run(run.path), folder), folder)
    format_1.migrate(draft)  # A run of format 2 may still have stages of format 1.
    format_2.migrate(draft)
    return _overlaid(run, folder)
