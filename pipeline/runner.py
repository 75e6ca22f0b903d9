"""Which stages are stale and why, and running one so that a crash loses nothing."""

import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..data.errors import CaproError, did_you_mean, some
from . import store
from .display.activity import working
from .display.console import collected_warnings
from .files import digest
from .records import RECORD, FileRecord, Record
from .stage import Context, Job, Stage
from .tables import Table


@dataclass(frozen=True)
class StageStatus:
    name: str
    why_stale: str | None

    @property
    def fresh(self) -> bool:
        return self.why_stale is None


class Pipeline:
    """A job's stages, in an order in which each follows all that it reads."""

    def __init__(self, stages: Sequence[Stage], job: Job) -> None:
        self.stages = {stage.name: stage for stage in stages}
        self.job = job
        self._outside: dict[str, dict[str, Any]] = {}

    def stage(self, name: str) -> Stage:
        if name not in self.stages:
            raise CaproError(
                f"There is no stage '{name}'.{did_you_mean(name, self.stages)}\n"
                f"The stages are: {', '.join(self.stages)}."
            )
        return self.stages[name]

    def leading_to(self, target: str | None) -> list[Stage]:
        """The target and all that it needs; with no target, every stage."""
        wanted = set(self.stages) if target is None else {self.stage(target).name}
        for stage in reversed(self.stages.values()):
            if stage.name in wanted:
                wanted.update(set(stage.needs) - set(stage.spares(self.job)))
        return [stage for stage in self.stages.values() if stage.name in wanted]

    def status(self, target: str | None = None) -> list[StageStatus]:
        reasons: dict[str, str | None] = {}
        for stage in self.leading_to(target):
            waiting = [name for name, reason in reasons.items() if reason and name in stage.needs]
            reasons[stage.name] = self.why_stale(stage) or (f"waits for {waiting[-1]}" if waiting else None)
        return [StageStatus(name, reason) for name, reason in reasons.items()]

    def why_stale(self, stage: Stage) -> str | None:
        """Why a cleaning would run it, judged against the upstream tables as they now stand."""
        run = self.job.run
        record = run.record(stage.name)
        if record is None:
            return "has not run"
        try:
            changes = _changes(record, self._settings(stage), self._inputs(stage))
            changes += filter(
                None, (f.fault(run.found(run.stage_file(stage.name, n))) for n, f in record.files.items())
            )
            return some(changes, 3) or stage.outdated(self.job)
        except CaproError as error:
            return str(error).splitlines()[0]

    def why_unusable(self, needed: Collection[Table], *, by_inputs: bool = True) -> str | None:
        """Why no command may rely on these tables: they are damaged, or do not reflect what the user gave.

        Each result is held only to what its own record names. So that of an earlier release or an earlier
        model still stands, and no network is needed. Without `by_inputs` nothing is asked of the user's
        files, which makes it quick however many images there are.
        """
        run = self.job.run
        if fault := next(filter(None, map(run.fault, needed)), None):
            return fault
        for stage in self._behind({table.stage for table in needed}):
            record = run.record(stage.name)
            if record is None:
                return f"{stage.name} has not run"
            chosen = {*record.chosen, *self._chosen(stage)} & set(record.settings)
            settings = {name: value for name, value in self._settings(stage).items() if name in chosen}
            changes = some(_changes(record, settings, self._digests(record.columns_read)), 3)
            if reason := changes or (by_inputs and stage.superseded(self.job)):
                return f"{stage.name} is stale: {reason}"
        return None

    def require(self, needed: Collection[Table], *, by_inputs: bool = True) -> None:
        if reason := self.why_unusable(needed, by_inputs=by_inputs):
            raise CaproError(
                f"The cleaning is out of date ({reason}).\nRun: capro clean --run {self.job.run.path}"
            )

    def _behind(self, names: set[str]) -> list[Stage]:
        """These stages, and those that their last results were made from."""
        for stage in reversed(self.stages.values()):
            if stage.name in names and (record := self.job.run.record(stage.name)):
                names = names | {column.partition("/")[0] for column in record.columns_read}
        return [stage for stage in self.stages.values() if stage.name in names]

    def check(self, stage: Stage) -> None:
        """Fail now, and not after hours, if a model that the stage needs cannot be found."""
        self._outside_of(stage)

    def execute(self, stage: Stage, force: bool = False) -> Record:
        """The caller holds the run's lock."""
        with self.computed(stage, force) as record:
            return self.commit(stage, record)

    @contextmanager
    def computed(self, stage: Stage, force: bool = False) -> Iterator[Record]:
        """Its new files lie aside until `commit`, and are removed if the block ends without that."""
        started, settings, inputs = time.perf_counter(), self._settings(stage), self._inputs(stage)
        if force:
            store.empty(self.job.run.cache(stage.name))
        shutil.rmtree(out := self._aside(stage), ignore_errors=True)
        out.mkdir(parents=True)
        try:
            with collected_warnings() as warnings, working(stage.name):
                counts = stage.compute(Context(self.job, stage, out))
            yield Record(
                key=digest([settings, inputs]),
                settings=settings,
                chosen=self._chosen(stage),
                inputs=inputs,
                files={},
                counts=counts,
                warnings=warnings,
                seconds=round(time.perf_counter() - started, 2),
                finished=datetime.now(UTC).isoformat(timespec="milliseconds"),
            )
        finally:
            pa.default_memory_pool().release_unused()  # NumPy and torch cannot use what Arrow holds on to.
            shutil.rmtree(out, ignore_errors=True)
            with suppress(OSError):  # A folder with `stages` in it could no longer become a run.
                out.parent.rmdir()

    def commit(self, stage: Stage, record: Record) -> Record:
        record.files = {
            file.name: FileRecord.of(file) for file in self._replace_files(stage, self._aside(stage))
        }
        record.write(self.job.run.stage(stage.name))
        return record

    def _aside(self, stage: Stage) -> Path:
        return self.job.run.stage(f".{stage.name}.partial")

    def _replace_files(self, stage: Stage, out: Path) -> list[Path]:
        """One by one, so that whatever else lies in the stage's folder stays."""
        run, folder = self.job.run, self.job.run.stage(stage.name)
        last = run.record(stage.name)
        earlier = {run.stage_file(stage.name, name) for name in last.files} if last else set()
        written = {run.stage_file(stage.name, file.name): file for file in sorted(out.iterdir())}
        folder.mkdir(exist_ok=True)
        for file in earlier - set(written):
            file.unlink(missing_ok=True)
        (folder / RECORD).unlink(missing_ok=True)
        return [file.replace(place) for place, file in written.items()]

    def _settings(self, stage: Stage) -> dict[str, Any]:
        return {
            f"{kind.section}.{key}": value
            for kind in stage.settings
            for key, value in self.job.settings(kind).model_dump(mode="json").items()
        }

    def _chosen(self, stage: Stage) -> list[str]:
        sections = map(self.job.settings, stage.settings)
        return sorted(f"{found.section}.{key}" for found in sections for key in found.model_fields_set)

    def _outside_of(self, stage: Stage) -> dict[str, Any]:
        if stage.reads or stage.name not in self._outside:  # It may depend on what earlier stages have done.
            self._outside[stage.name] = stage.outside(self.job)
        return self._outside[stage.name]

    def _inputs(self, stage: Stage) -> dict[str, Any]:
        columns = [f"{table}.{column}" for table, names in stage.reads.items() for column in names]
        return {"the stage's version": stage.version, **self._outside_of(stage), **self._digests(columns)}

    def _digests(self, columns: Iterable[str]) -> dict[str, Any]:
        """Of these columns, whose names are such as `ingest/rows.caption`, where their tables are stored."""
        digests: dict[str, Any] = {}
        record_of = cache(self.job.run.stored_record)
        for name in columns:
            stage, table, column = re.split("[/.]", name, maxsplit=2)
            if (record := record_of(stage)) and (file := record.files.get(f"{table}.parquet")):
                digests[name] = file.digests.get(column)
        return digests


def _changes(record: Record, settings: dict[str, Any], inputs: dict[str, Any]) -> list[str]:
    changes = [
        f"{name} changed from {record.settings.get(name)} to {value}"
        for name, value in settings.items()
        if record.settings.get(name) != value
    ]
    changed = (name.partition(".")[0] for name, value in inputs.items() if record.inputs.get(name) != value)
    return changes + [f"{name} changed" for name in dict.fromkeys(changed)]
