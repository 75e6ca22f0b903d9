"""Bringing a run up to date: as a Prefect flow with a task for each stale stage, or directly."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data.errors import CaproError
from ..pipeline import tables
from ..pipeline.display import activity
from ..pipeline.files import remove_partial_files
from ..pipeline.records import Record
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..pipeline.settings import check_names, choose
from ..pipeline.stage import Stage
from ..stages import STAGES
from ..stages.feedback import batches, readable_copy, ties
from ..stages.feedback.forms import Batch, Line
from ..stages.feedback.identity import UnclearClasses
from ..stages.feedback.store import Store
from ..stages.judge.settings import VerdictSettings
from ..stages.shared import sources
from ..stages.verdict import growth
from . import migration, notices, prefect_server
from .config import (
    SECTIONS,
    check_destination,
    choose_inputs,
    job_for,
    refuse_idle_choices,
    remembered_with,
    usable,
)
from .given import Given

log = logging.getLogger(__name__)


def update(
    folder: str | Path,
    places: Sequence[Path] = (),
    classes: Path | None = None,
    val: Path | None = None,
    corrections: Given | None = None,
    *,
    trusted: Path | None = None,
    target: str | None,
    force: bool = False,
    config: str | Path | None,
    settings: Mapping[str, Any] | None,
) -> list[str]:
    """Run what is stale on the way to `target`, and return the names of the stages that ran."""
    run, given = Run.at(folder), choose(config, settings)
    check_names(given, SECTIONS)
    check_destination(run, [*places, *filter(None, (classes, val, trusted))])
    run = usable(run)
    with run.lock(), ExitStack() as stack, ExitStack() as checking:
        checking.enter_context(activity.working("checking the inputs"))
        chosen = remembered_with(run, given)
        job = job_for(run, choose_inputs(run, places, classes, val, trusted), chosen)
        job.settings(VerdictSettings).check()
        sources.refresh(job)
        refuse_idle_choices(job.sections, given)
        batch = None if corrections is None else Batch.read(replace(run, overrides=given), corrections)
        pipeline, forced = Pipeline(STAGES, job), target if force else None
        if batch and not set(_making(ties.READS)) <= set(pipeline.leading_to(target)):
            raise CaproError(f"Corrections need the stage dedupe, and --until {target} stops before it.")
        stages = _from_first_stale(pipeline, target, forced)
        server = _own_server(stack) if stages and job.runtime.prefect else None
        # A stage that reads no table reads the user's files, and may refuse them.
        checked = {x: stack.enter_context(pipeline.computed(x)) for x in stages if not x.reads}
        for stage in stages:
            pipeline.check(stage)

        migration.upgrade(run)
        with run.answers_lock():
            remove_partial_files(run.path)
        waiting = batch and _store_if_possible(run, batch, can_wait=_are_pending(ties.READS, stages))
        # Only what has passed those checks is remembered, so a mistyped flag does not stick.
        earlier = (run.inputs(), run.settings()) if run.exists() else (job.inputs, chosen)
        run.remember(job.inputs, chosen)
        stages = _from_first_stale(pipeline, target, forced) if batch else stages
        if _are_pending([tables.MANIFEST], _from_first_stale(pipeline, None, forced) if target else stages):
            growth.remember(run)
        checking.close()
        last = {run.stage(x.name): _copy_of(run.stage(x.name), stack) for x in checked if run.store.exists()}
        try:
            ran = _Cleaning(pipeline, stages, checked, forced, waiting).run(server) if stages else []
        except UnclearClasses:
            run.remember(*earlier)
            for folder, copy in last.items():
                shutil.copytree(copy, folder, dirs_exist_ok=True)
            raise
        if (store := Store(run)).exists():
            readable_copy.renew(store)
        return ran


def _own_server(stack: ExitStack) -> prefect_server.Server | None:
    """It starts while the inputs are checked and the models load."""
    with suppress(OSError):
        return None if os.environ.get("PREFECT_API_URL") else stack.enter_context(prefect_server.started())
    return None


def _copy_of(folder: Path, stack: ExitStack) -> Path:
    """Only the images show whether the classes are unclear, and by then the new listing is in place."""
    copy = Path(stack.enter_context(TemporaryDirectory(prefix="capro-")))
    return shutil.copytree(folder, copy, dirs_exist_ok=True) if folder.exists() else copy


def _making(wanted: Iterable[tables.Table]) -> list[Stage]:
    names = {table.stage for table in wanted}
    return [stage for stage in STAGES if stage.name in names]


def _are_pending(wanted: Iterable[tables.Table], stages: Sequence[Stage]) -> bool:
    return not set(_making(wanted)).isdisjoint(stages)


def _from_first_stale(pipeline: Pipeline, target: str | None, forced: str | None) -> list[Stage]:
    stages = pipeline.leading_to(target)
    while stages and stages[0].name != forced and not pipeline.why_stale(stages[0]):
        stages.pop(0)
    return stages


def _store_if_possible(run: Run, batch: Batch, can_wait: bool) -> Batch | None:
    """Its ids are those of the manifest that the person saw. If it names more, it waits for the new rows."""
    if can_wait and not ties.can_tie(run):
        return batch
    try:
        batches.store_batch(Store(run), batch, is_standing=True)
    except CaproError:
        if not can_wait:
            raise
        return replace(batch, lines=list(map(Line, ties.tied(run.read, batch.in_run(run).answers))))
    return None


@dataclass
class _Cleaning:
    pipeline: Pipeline
    stages: Sequence[Stage]
    checked: Mapping[Stage, Record]
    """Those that are computed already."""
    forced: str | None
    waiting: Batch | None
    """Corrections that name new rows."""

    def run(self, server: prefect_server.Server | None) -> list[str]:
        job, self.ran = self.pipeline.job, list[str]()
        for stage, record in self.checked.items():
            self.pipeline.commit(stage, record)
        with (
            activity.job("The cleaning", job.run.progress_file("cleaning")),
            ThreadPoolExecutor(1) as helper,
        ):
            if job.runtime.prefect:  # First, since two threads that import at once may block each other.
                from .prefect_flow import run_as_flow
            for stage in self.stages:  # A model that fails to load fails again in its stage, which says so.
                if stage.warm_up and not job.run.record(stage.name):
                    helper.submit(stage.warm_up, job)
            if job.runtime.prefect:
                run_as_flow(job.run.path, self._run_stages, self._execute, server)
            else:
                self._run_stages(self._execute)
        if _making([tables.MANIFEST])[0] in self.pipeline.leading_to(self.stages[-1].name):
            growth.report(job.run)
        notices.renew(job.run)
        return self.ran

    def _run_stages(self, execute: Callable[[Stage], Record]) -> None:
        """A stage is judged only when its turn comes: one that ran again may have changed nothing."""
        for place, stage in enumerate(self.stages):
            if not place or stage.name == self.forced or self.pipeline.why_stale(stage):
                execute(stage)
            if self.waiting and not _are_pending(ties.READS, self.stages[place + 1 :]):
                batches.store_batch(Store(self.pipeline.job.run), self.waiting, is_standing=True)
                self.waiting = None

    def _execute(self, stage: Stage) -> Record:
        record = self.checked.get(stage) or self.pipeline.execute(stage, force=stage.name == self.forced)
        counts = ", ".join(f"{name.replace('_', ' ')} {_shown(x)}" for name, x in record.counts.items())
        log.info(f"{stage.name:<16}{record.seconds:>7.1f} s  {counts}")
        self.ran.append(stage.name)
        return record


def _shown(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)
