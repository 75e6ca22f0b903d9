"""Bringing a run up to date: as a Prefect flow with a task for each stale stage, or directly."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..data.errors import CaproError
from ..pipeline import artifacts, tables
from ..pipeline.display import activity
from ..pipeline.files import remove_partial_files
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..pipeline.settings import check_names, choose
from ..pipeline.stage import Counts, Job, Stage
from ..stages import STAGES, dedupe, ingest, sources
from ..stages.feedback import batches, readable_copy, ties, tracking
from ..stages.feedback.forms import Batch, Line
from ..stages.feedback.identity import UnclearClasses
from ..stages.feedback.store import Store
from ..stages.judge.settings import VerdictSettings
from ..stages.verdict import growth
from . import migration, notices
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
    target: str | None,
    force: bool = False,
    config: str | Path | None,
    settings: Mapping[str, Any] | None,
) -> list[str]:
    """Run what is stale on the way to `target`, and return the names of the stages that ran."""
    run, given = Run.at(folder), choose(config, settings)
    check_names(given, SECTIONS)
    check_destination(run, [*places, *filter(None, (classes, val))])
    run = usable(run)
    with run.lock(), ExitStack() as checking:
        checking.enter_context(activity.working("checking the inputs"))
        chosen = remembered_with(run, given)
        job = job_for(run, choose_inputs(run, places, classes, val), chosen)
        job.settings(VerdictSettings).check()
        sources.refresh(job)
        refuse_idle_choices(job.sections, given)
        batch = None if corrections is None else Batch.read(replace(run, overrides=given), corrections)
        pipeline, forced = (
            Pipeline(STAGES, job, partial(_refuse_unclear_classes, job)),
            target if force else None,
        )
        if batch and dedupe.STAGE not in pipeline.leading_to(target):
            raise CaproError(f"Corrections need the stage dedupe, and --until {target} stops before it.")
        stages = _from_first_stale(pipeline, target, forced)
        if stages:
            pipeline.prepare(stages[0])
        for stage in stages:
            pipeline.check(stage)

        migration.upgrade(run)
        with run.answers_lock():
            remove_partial_files(run.path)
        waiting = batch and _store_if_possible(run, batch, can_wait=dedupe.STAGE in stages)
        # Only what has passed those checks is remembered, so a mistyped flag does not stick.
        earlier = (run.inputs(), run.settings()) if run.exists() else (job.inputs, chosen)
        run.remember(job.inputs, chosen)
        stages = _from_first_stale(pipeline, target, forced) if batch else stages
        if stages and stages[0].name != "report":
            growth.remember(run)
        checking.close()
        try:
            ran = _run(pipeline, stages, forced, waiting) if stages else []
        except UnclearClasses:
            run.remember(*earlier)
            raise
        if (store := Store(run)).exists():
            readable_copy.renew(store)
        return ran


def _refuse_unclear_classes(job: Job, stage: Stage, written: Path) -> None:
    """Before new rows replace those by which the classes of a person's answers are known."""
    if stage is ingest.STAGE and (store := Store(job.run)).exists():
        classes = artifacts.read_table(written / tables.CLASSES.file_name)
        rows = artifacts.read_table(written / tables.ROWS.file_name, tracking.ROW_COLUMNS)
        tracking.followed(store, tracking.present(job, classes, rows))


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


def _run(pipeline: Pipeline, stages: Sequence[Stage], forced: str | None, waiting: Batch | None) -> list[str]:
    ran = []

    def execute(stage: Stage) -> Counts:
        record = pipeline.execute(stage, force=stage.name == forced)
        counts = ", ".join(
            f"{name.replace('_', ' ')} {_shown(value)}" for name, value in record.counts.items()
        )
        log.info(f"{stage.name:<16}{record.seconds:>7.1f} s  {counts}")
        ran.append(stage.name)
        return record.counts

    def run_stages(call: Callable[[str, Callable[[], Counts]], object]) -> None:
        # A stage is judged only when its turn comes: one that ran again may have changed nothing.
        for stage in stages:
            if stage is stages[0] or stage.name == forced or pipeline.why_stale(stage):
                call(stage.name, partial(execute, stage))
            if stage is ingest.STAGE:  # Only now is it known which models are needed.
                _warm_up(helper, pipeline.job, stages)
            if waiting and stage is dedupe.STAGE:
                batches.store_batch(Store(pipeline.job.run), waiting, is_standing=True)

    run, efforts = pipeline.job.run, {stage.name: stage.effort for stage in stages}
    with (
        activity.job("The cleaning", run.progress_file("cleaning"), efforts),
        ThreadPoolExecutor(1) as helper,
    ):
        if pipeline.job.runtime.prefect:
            from .prefect_flow import run_as_flow

            run_as_flow(run.path, run_stages)
        else:
            run_stages(lambda name, work: work())
    if stages[-1].name in ("verdict", "report"):
        growth.report(pipeline.job.run)
    notices.renew(pipeline.job.run)
    return ran


def _warm_up(helper: Executor, job: Job, stages: Sequence[Stage]) -> None:
    """A model that fails to load fails again in its own stage, which reports it."""
    for stage in stages:
        if stage.warm_up and not job.run.record(stage.name):
            helper.submit(stage.warm_up, job)


def _shown(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)
