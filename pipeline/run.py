"""The run folder, and what it remembers."""

import logging
import os
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..data.errors import CaproError
from ..data.walking import RUN_MARKER
from . import artifacts
from .files import locked, read_versioned, write_json
from .settings import PATH_SETTINGS, Chosen, merge

FORMAT = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """The user's files."""

    data: Path
    classes: Path | None = None
    val: Path | None = None
    more: tuple[Path, ...] = ()
    """Further places with data."""

    @property
    def places(self) -> list[Path]:
        return [self.data, *self.more]


@dataclass(frozen=True)
class Run:
    path: Path
    overrides: Chosen = field(default_factory=dict, compare=False)
    """Settings that hold for one command, and are not remembered."""

    @classmethod
    def at(cls, path: str | Path) -> "Run":
        return cls(Path(path).expanduser().resolve())

    @classmethod
    def existing(cls, path: str | Path) -> "Run":
        run = cls.at(path)
        if not run.exists():
            raise CaproError(f"{path} is not a run folder. Make it with: capro clean DATA --run {path}")
        return run

    @property
    def corrections(self) -> Path:
        """Every correction that the run has been given."""
        return self.path / "corrections.csv"

    @property
    def downloads(self) -> Path:
        return self.path / "downloads"

    @property
    def unpacked(self) -> Path:
        """The contents of archives."""
        return self.path / "unpacked"

    @property
    def given(self) -> Path:
        """Tables that were given in memory."""
        return self.path / "given"

    def exists(self) -> bool:
        return (self.path / RUN_MARKER).exists()

    def stage(self, name: str) -> Path:
        return self.path / "stages" / name

    def table(self, name: str) -> Path:
        """The file of an artifact such as `ingest/rows`."""
        return self.stage(f"{name}.parquet")

    def read(self, name: str, columns: list[str] | None) -> pa.Table:
        return artifacts.read_table(self.table(name), columns)

    def cache(self, name: str) -> Path:
        return self.path / "cache" / name

    def model(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.+=-]{0,99}", name):
            raise CaproError(f"'{name}' cannot name a model. Use letters, digits, '.', '-' and '_'.")
        return self.path / "models" / name

    def lock(self, patience: float = 5) -> AbstractContextManager[None]:
        """By default it waits long enough for an answer to be applied, and not for a cleaning."""
        return locked(self.path / ".run.lock", f"The run {self.path}", patience)

    def answers_lock(self) -> AbstractContextManager[None]:
        """For the files of a person's answers, which may be written while a cleaning goes on."""
        return locked(self.path / ".answers.lock", f"{self.corrections}", patience=60)

    def remember(self, inputs: Inputs, settings: dict[str, Any]) -> None:
        files = {"data": inputs.data, "classes": inputs.classes, "val": inputs.val}
        stored = {
            "format": FORMAT,
            "inputs": {name: self._pack(path) for name, path in files.items() if path},
            "place": str(self.path),
            "more_data": [self._pack(path) for path in inputs.more],
            "settings": settings,
        }
        write_json(self.path / RUN_MARKER, stored)

    def inputs(self) -> Inputs:
        stored = self._stored()
        files = {name: self._unpack(places) for name, places in stored["inputs"].items()}
        return Inputs(**files, more=tuple(map(self._unpack, stored.get("more_data", []))))

    def settings(self) -> dict[str, Any]:
        """Those that the user chose, by section."""
        stored = self._stored() if self.exists() else {"settings": {}}
        settings = stored["settings"]
        for section, key in (name.split(".") for name in PATH_SETTINGS):
            value = settings.get(section, {}).get(key)
            if value and Path(value).is_absolute() and "place" in stored:
                settings[section][key] = str(self._unpack([value, os.path.relpath(value, stored["place"])]))
        return merge(settings, self.overrides)

    def _stored(self) -> dict[str, Any]:
        return read_versioned(self.path / RUN_MARKER, FORMAT)

    def _pack(self, path: Path) -> list[str]:
        """Where to look for an input: the run may be moved alone, or together with it."""
        relative = os.path.relpath(path, self.path)
        return [relative] if path.is_relative_to(self.path) else [str(path), relative]

    def _unpack(self, places: list[str]) -> Path:
        """A file that moved with the run comes first, so that a copy of a project uses its own."""
        paths = [Path(os.path.normpath(self.path / place)) for place in places]
        found = next((path for path in reversed(paths) if path.exists()), paths[0])
        if found != paths[0] and paths[0].exists():
            log.warning(f"This run was moved or copied, so it reads {found}, and no longer {paths[0]}.")
        return found
