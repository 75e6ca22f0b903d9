"""Judging a run again after what a class means has changed. No image is encoded."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ...data.errors import CaproError
from ...pipeline import tables
from ...pipeline.files import stamp
from ...pipeline.run import Overlay, Run
from ...pipeline.runner import Pipeline
from ..shared.sources import regrouping_digest
from . import edits, tracking
from .answer import REGROUP, Answer
from .store import Store, new_call

_STAGES = ("edits", "classes", "prototypes", "mine", "match", "features", "evidence")
_GROUNDS = (tables.ROWS, tables.GRAPH, tables.ENHANCED_VECTORS)


def is_due(pipeline: Pipeline) -> bool:
    """Whether an edit has not had its effect yet, or not all of it, and can have it without a cleaning."""
    job = pipeline.job
    is_begun = Store(job.run).was_edited() and pipeline.why_unusable([tables.PAIRS], by_inputs=False)
    is_wanted = is_begun or edits.STAGE.superseded(job)
    has_features = job.run.stage("features").exists()  # An earlier release's judge cannot be run again.
    return bool(is_wanted) and has_features and not pipeline.why_unusable(_GROUNDS, by_inputs=False)


def require_present_judge(pipeline: Pipeline, given: Sequence[Answer]) -> None:
    """Otherwise an edit would bring other changes with it, which no undo could take back."""
    if is_due(pipeline):
        return
    for name in _stages(pipeline, any(answer.action == REGROUP for answer in given)):
        if reason := pipeline.why_stale(pipeline.stage(name)):
            raise CaproError(
                f"The cleaning is out of date ({name}: {reason}).\n"
                f"Run: capro clean --run {pipeline.job.run.path}"
            )


def rejudge(pipeline: Pipeline) -> None:
    """The caller holds the run's lock."""
    run = pipeline.job.run
    listed = run.record(tables.LISTED.stage)
    is_regrouped = listed is not None and any(
        listed.inputs.get(x) != y for x, y in regrouping_digest(pipeline.job).items()
    )
    for stage in map(pipeline.stage, _stages(pipeline, is_regrouped)):
        if pipeline.why_stale(stage):
            if isinstance(run, _TrialRun):
                run.redone.add(stage.name)
            pipeline.execute(stage)


def _stages(pipeline: Pipeline, is_regrouped: bool) -> Sequence[str]:
    """Other classes give the rows other labels. The vectors then come from the cache."""
    return [stage.name for stage in pipeline.leading_to(_STAGES[-1])] if is_regrouped else _STAGES


@dataclass(frozen=True)
class _TrialRun(Run):
    """A run whose store, and whose newly computed stages, lie in another folder."""

    scratch: Path = Path()
    redone: set[str] = field(default_factory=set, compare=False)

    def stage(self, name: str) -> Path:
        return self.scratch / name if name in self.redone or name.startswith(".") else super().stage(name)


@contextmanager
def tried(pipeline: Pipeline, given: Sequence[Answer]) -> Iterator[Run]:
    """The run as it would be judged with these edits too. The caller holds its lock."""
    run = pipeline.job.run
    with TemporaryDirectory(prefix="capro-") as folder:
        scratch = Path(folder)
        trial = _TrialRun(run.path, run.overrides, Overlay(scratch, stamp(run.marker)), scratch=scratch)
        (copy := scratch / run.store.name).touch()
        with run.answers_lock():
            if run.store.exists():
                shutil.copyfile(run.store, copy)
        tracking.begin(store := Store(trial))
        store.add(new_call(), given)
        rejudge(Pipeline(list(pipeline.stages.values()), replace(pipeline.job, run=trial)))
        yield trial
