"""Which stages are stale and why, and running one so that a crash loses nothing."""

import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ..data.errors import CaproError, did_you_mean, some
from .display.console import collected_warnings, working
from .files import digest
from .records import FileRecord, Record
from .stage import Context, Job, Stage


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
        self._prepared: dict[str, Any] = {}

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
        """Judged against the upstream artifacts as they now stand."""
        record = Record.read(self.job.run, stage.name)
        if record is None:
            return "has not run"
        try:
            changes = self._changes(stage, record, self._settings(stage), self._inputs(stage))
            return changes or stage.unfinished(self.job)
        except CaproError as error:
            return str(error).splitlines()[0]

    def first_outdated(self, target: str) -> str | None:
        """The first stage behind the target's result that no longer reflects the user's files and settings.

        Each result is held only to what its own record names. So the result of an earlier release or of
        an earlier model still stands, and no network is needed.
        """
        for stage in self._behind(target):
            record = Record.read(self.job.run, stage.name)
            if record is None:
                return f"{stage.name}: has not run"
            inputs = self._digests(_columns_read(record))
            with suppress(CaproError):  # A table that is gone changes no result, and is not needed here.
                inputs |= stage.outside(self.job)
            settings = _only(self._settings(stage), record.settings)
            if reason := self._changes(stage, record, settings, _only(inputs, record.inputs)):
                return f"{stage.name}: {reason}"
        return None

    def why_not_ready(self, stage: Stage) -> str | None:
        """What keeps a stage from running alone: a table that it reads is damaged, or from another cleaning.

        It asks nothing of the user's files, so it is quick however many images there are.
        """
        for name in stage.needs:
            for earlier in self._behind(name):
                record = Record.read(self.job.run, earlier.name)
                if record is None:
                    return f"{earlier.name} has not run"
                digests = self._digests(_columns_read(record))
                if digests != _only(record.inputs, digests):
                    return f"{earlier.name} is stale"
        for artifact in stage.reads:
            owner, _, table = artifact.partition("/")
            record = Record.read(self.job.run, owner)
            if record and (fault := record.files[f"{table}.parquet"].fault(self.job.run.table(artifact))):
                return fault
        return None

    def _behind(self, target: str) -> list[Stage]:
        """The target and the stages that its last result was made from."""
        wanted = {target}
        for stage in reversed(self.stages.values()):
            if stage.name in wanted and (record := Record.read(self.job.run, stage.name)):
                wanted.update(artifact.partition("/")[0] for artifact in _columns_read(record))
        return [stage for stage in self.stages.values() if stage.name in wanted]

    def _changes(
        self, stage: Stage, record: Record, settings: dict[str, Any], inputs: dict[str, Any]
    ) -> str | None:
        changes = [
            f"{name} changed from {record.settings.get(name)} to {value}"
            for name, value in settings.items()
            if record.settings.get(name) != value
        ]
        changed = (
            name.partition(".")[0] for name, value in inputs.items() if record.inputs.get(name) != value
        )
        changes += [f"{name} changed" for name in dict.fromkeys(changed)]
        changes += filter(None, (f.fault(stage.file(self.job.run, n)) for n, f in record.files.items()))
        return some(changes, 3) or stage.outdated(self.job)

    def check(self, stage: Stage) -> None:
        """Fail now, and not after hours, if a model that the stage needs cannot be found."""
        self._outside_of(stage)

    def prepare(self, stage: Stage) -> Any:
        self._outside_of(stage)  # first, so that a file edited from here on is stale next time
        if stage.name not in self._prepared:
            started = time.perf_counter()
            with collected_warnings() as warnings:
                prepared = stage.prepare(self.job)
            self._prepared[stage.name] = prepared, warnings, time.perf_counter() - started
        return self._prepared[stage.name][0]

    def execute(self, stage: Stage, force: bool = False) -> Record:
        self.prepare(stage)
        prepared, early_warnings, early_seconds = self._prepared.pop(stage.name)
        run, started = self.job.run, time.perf_counter()
        settings, inputs = self._settings(stage), self._inputs(stage)
        if force:
            shutil.rmtree(run.cache(stage.name), ignore_errors=True)
        out, folder = run.stage(f".{stage.name}.partial"), run.stage(stage.name)
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        sources = {
            artifact: self.stages[owner].file(run, f"{name}.parquet")
            for artifact in stage.reads
            for owner, _, name in [artifact.partition("/")]
        }
        try:
            with collected_warnings() as warnings, working(stage.name):
                counts = stage.compute(Context(self.job, stage, sources, out, prepared))
            names = sorted(file.name for file in out.iterdir())
            Record.remove(run, stage.name)
            shutil.rmtree(folder, ignore_errors=True)
            for name in stage.publishes:
                (out / name).replace(stage.file(run, name))
            out.rename(folder)
        finally:
            shutil.rmtree(out, ignore_errors=True)
        record = Record(
            key=digest([settings, inputs]),
            settings=settings,
            inputs=inputs,
            files={name: FileRecord.of(stage.file(run, name)) for name in names},
            counts=counts,
            warnings=early_warnings + warnings,
            seconds=round(early_seconds + time.perf_counter() - started, 2),
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        record.write(run, stage.name)
        return record

    def _settings(self, stage: Stage) -> dict[str, Any]:
        return {
            f"{kind.section}.{key}": value
            for kind in stage.settings
            for key, value in self.job.settings(kind).model_dump(mode="json").items()
        }

    def _outside_of(self, stage: Stage) -> dict[str, Any]:
        if stage.reads or stage.name not in self._outside:  # It may depend on what earlier stages have done.
            self._outside[stage.name] = stage.outside(self.job) | stage.models(self.job)
        return self._outside[stage.name]

    def _inputs(self, stage: Stage) -> dict[str, Any]:
        return {"the stage's version": stage.version, **self._outside_of(stage), **self._digests(stage.reads)}

    def _digests(self, reads: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        """Of these artifacts' columns, under names such as `ingest/rows.caption`."""
        digests: dict[str, Any] = {}
        for artifact, columns in reads.items():
            owner, _, name = artifact.partition("/")
            record = Record.read(self.job.run, owner)
            if record and (file := record.files.get(f"{name}.parquet")):
                digests |= {f"{artifact}.{column}": file.digests.get(column) for column in columns}
        return digests


def _columns_read(record: Record) -> dict[str, list[str]]:
    """The inverse of `Pipeline._digests`."""
    reads: dict[str, list[str]] = {}
    for name in record.inputs:
        artifact, _, column = name.partition(".")
        if "/" in artifact:
            reads.setdefault(artifact, []).append(column)
    return reads


def _only(values: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names}
