"""Bringing a run up to date: as a Prefect flow with a task for each stale stage, or directly."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..data.corrections import Correction
from ..data.spreadsheets import write_csv
from ..pipeline.files import atomic, remove_partial_files
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..pipeline.settings import check_names, choose, merge
from ..pipeline.stage import Counts, Job, Stage
from ..stages import STAGES, ingest
from .config import SECTIONS, check_destination, choose_inputs, sections

log = logging.getLogger(__name__)


def update(
    folder: str | Path,
    data: Path | None = None,
    classes: Path | None = None,
    val: Path | None = None,
    corrections: Path | None = None,
    *,
    target: str | None,
    force: bool = False,
    config: str | Path | None,
    settings: Mapping[str, Any] | None,
) -> list[str]:
    """Run what is stale on the way to `target`, and return the names of the stages that ran."""
    run, given = Run.at(folder), choose(config, settings)
    check_names(given, SECTIONS)
    check_destination(run, data)
    with run.lock():
        chosen = merge(run.settings(), given)
        job = Job(run, choose_inputs(run, data, classes, val), sections(chosen), corrections)
        pipeline = Pipeline(STAGES, job)
        stages, forced = pipeline.leading_to(target), target if force else None
        while stages and stages[0].name != forced and not pipeline.why_stale(stages[0]):
            stages.pop(0)
        if stages:
            pipeline.prepare(stages[0])
        for stage in stages:
            pipeline.check(stage)

        # Only what has passed those checks is remembered, so a mistyped flag does not stick.
        run.remember(job.inputs, chosen)
        if corrections:
            with atomic(run.corrections) as partial_file:
                write_csv(partial_file, Correction._fields, ingest.all_corrections(job))
        remove_partial_files(run.path)
        return _run(pipeline, stages, forced) if stages else []


def _run(pipeline: Pipeline, stages: Sequence[Stage], forced: str | None) -> list[str]:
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

    if pipeline.job.runtime.prefect:
        from .prefect_flow import run_as_flow

        run_as_flow(pipeline.job.run.path, run_stages)
    else:
        run_stages(lambda name, work: work())
    return ran


def _shown(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else str(value)
