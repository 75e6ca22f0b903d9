"""The run folder: what lies where in it, and reading it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
from filelock import FileLock
from pydantic import ValidationError

from ..data import storage
from ..data.errors import CaproError
from ..data.written import RUN_MARKER
from . import artifacts, inputs, tables
from .files import locked, read_versioned, stamp, write_json
from .inputs import Inputs, Whereabouts
from .records import FORMAT, RECORD, Description, Record, Remembered
from .settings import PATH_SETTINGS, Chosen, merge
from .tables import Table

REPORT = "report.html"
PUBLISHED = [REPORT, *(table.file_name for table in tables.ALL if table.is_published)]
"""The stages' files that lie at the top of the folder."""

_PATH_COLUMNS = {
    tables.ROWS: ("image", "file"),
    tables.VALIDATION_ROWS: ("image", "file"),
    tables.FILES: ("file",),
}


class Entry:
    """A name in the run folder. In one that `is_shared`, capro's files have names that no other file has."""

    all: ClassVar[list["Entry"]] = []

    def __init__(self, name: str, is_shared: bool = False) -> None:
        self.name, self.is_shared = name, is_shared
        self.all.append(self)

    def __get__(self, run: "Run", kind: type) -> Path:
        return run.path / self.name


class Overlay(NamedTuple):
    """A folder whose files stand in for the run's own, for as long as its run.json has this stamp."""

    folder: Path
    stamp: str


@dataclass(frozen=True)
class Run:
    path: Path
    overrides: Chosen = field(default_factory=dict, compare=False)
    """Settings that hold for one command, and are not remembered."""
    overlay: Overlay | None = field(default=None, compare=False)
    after_lock: Callable[["Run"], None] = field(default=lambda run: None, compare=False)
    """Applies the answers that came in while this process held the run."""

    marker = Entry(RUN_MARKER)
    report = Entry(REPORT)
    changes = Entry("changes.parquet")
    corrections = Entry("corrections.csv")
    store = Entry("feedback.sqlite")
    asked = Entry(".asked.json")
    stages = Entry("stages")
    models = Entry("models")
    caches = Entry("cache")
    downloads = Entry("downloads")
    unpacked = Entry("unpacked", is_shared=True)
    copies = Entry(storage.COPIES, is_shared=True)
    inline = Entry("capro-inline", is_shared=True)
    given = Entry("given", is_shared=True)
    splits = Entry("splits", is_shared=True)
    demo = Entry("demo", is_shared=True)

    @classmethod
    def at(cls, path: str | Path) -> "Run":
        if storage.is_url(path):
            raise CaproError(
                "A run must be a folder on this machine, and not a URL. Its data and exports may be."
            )
        return cls(Path(path).expanduser().resolve())

    @classmethod
    def existing(cls, path: str | Path) -> "Run":
        run = cls.at(path)
        if not run.exists():
            raise CaproError(f"{path} is not a run folder. Make it with: capro clean DATA --run {path}")
        return run

    def exists(self) -> bool:
        return self.marker.exists()

    def reserved(self) -> list[Path]:
        """The files and folders that the run may replace."""
        names = [*PUBLISHED, *(entry.name for entry in Entry.all if not entry.is_shared)]
        return [self.path / name for name in dict.fromkeys(names)]

    def stage(self, name: str) -> Path:
        return self.stages / name

    def stage_file(self, stage: str, name: str) -> Path:
        """Where a stage writes a file."""
        is_published = name == REPORT or any(
            (table.stage, table.file_name) == (stage, name) for table in tables.ALL if table.is_published
        )
        return (self.path if is_published else self.stage(stage)) / name

    def found(self, file: Path) -> Path:
        """Where one of its files is read from."""
        if self.overlay and self.is_overlaid and file.is_relative_to(self.path):
            over = self.overlay.folder / file.relative_to(self.path)
            return over if over.exists() else file
        return file

    @property
    def is_overlaid(self) -> bool:
        return self.overlay is not None and self.overlay.stamp == stamp(self.marker)

    @property
    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) or not self.path.exists()

    def file(self, table: Table) -> Path:
        return self.found(self.stage_file(table.stage, table.file_name))

    def cache(self, name: str) -> Path:
        return self.caches / name

    def model(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.+=-]{0,99}", name):
            raise CaproError(f"'{name}' cannot name a model. Use letters, digits, '.', '-' and '_'.")
        return self.models / name

    def progress_file(self, job: str) -> Path:
        return self.path / f".{job}.progress"

    def progress_files(self) -> list[Path]:
        return sorted(self.path.glob(".*.progress"))

    @contextmanager
    def lock(self, patience: float = 5) -> Iterator[None]:
        """By default it waits long enough for an answer to be applied, and not for a cleaning."""
        if not self.is_writable:
            yield
            return
        is_held = False
        try:
            with locked(self.path / ".run.lock", f"The run {self.path}", patience):
                is_held = True
                yield
        except Exception:
            if is_held:
                self.after_lock(self)
            raise
        self.after_lock(self)

    def answers_lock(self) -> AbstractContextManager[object]:
        """For a person's answers, which may be written while a cleaning goes on.

        A thread that holds it may take it again.
        """
        return FileLock(self.path / ".answers.lock", is_singleton=True) if self.is_writable else nullcontext()

    def read(self, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        """With the paths that its images now have."""
        found = artifacts.read_table(self.file(table), columns or None)
        for name in set(_PATH_COLUMNS.get(table, ())) & set(found.column_names):
            found = found.set_column(
                found.column_names.index(name), name, self.whereabouts.of_each(found[name])
            )
        return found

    def read_parts(self, table: Table, columns: Sequence[str]) -> Iterator[pa.Table]:
        """A large table as it is stored, a group of rows at a time."""
        return artifacts.read_parts(self.file(table), columns)

    def digests(self, table: Table) -> dict[str, str]:
        """Of each of its columns, as they were recorded."""
        record = self.stored_record(table.stage)
        return record.files[table.file_name].digests if record and table.file_name in record.files else {}

    def fault(self, table: Table) -> str | None:
        """Why the table cannot be read."""
        record = self.stored_record(table.stage)
        if record and table.file_name in record.files:
            return record.files[table.file_name].fault(self.file(table))
        return f"{table.stage} has not run"

    def stored_record(self, stage: str) -> Record | None:
        try:
            return Record.model_validate_json(self.found(self.stage(stage) / RECORD).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def record(self, stage: str) -> Record | None:
        """With the paths that its settings' folders now have."""
        record = self.stored_record(stage)
        if record:
            record.settings = {name: self._moved(name, value) for name, value in record.settings.items()}
        return record

    def description(self) -> Description:
        stored = read_versioned(self.found(self.marker), FORMAT)
        try:
            return Description.model_validate(stored)
        except ValidationError:
            raise CaproError(f"{self.marker} is damaged, or is not capro's. Use another folder.") from None

    @cached_property
    def whereabouts(self) -> Whereabouts:
        return inputs.locate(self, self.description()) if self.exists() else Whereabouts()

    def inputs(self) -> Inputs:
        return Inputs.of_names(self.whereabouts.paths)

    def settings(self) -> Chosen:
        """Those that the user chose, by section."""
        remembered = {
            section: {key: self._moved(f"{section}.{key}", value) for key, value in values.items()}
            for section, values in (self.description().settings if self.exists() else {}).items()
        }
        return merge(remembered, self.overrides)

    def remember(self, given: Inputs, settings: Chosen) -> None:
        """The caller holds the run's lock, and has migrated it."""
        places = {
            name: Remembered(path=str(path), from_run=os.path.relpath(path, self.path))
            for name, path in given.by_name().items()
            if path
        }
        write_json(
            self.marker, Description(place=str(self.path), inputs=places, settings=settings).model_dump()
        )
        vars(self).pop("whereabouts", None)

    def _moved(self, setting: str, value: Any) -> Any:
        if setting not in PATH_SETTINGS or not value:
            return value
        moved = self.whereabouts.of(value)
        return moved if Path(moved).exists() else value
