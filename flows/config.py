"""Every settings section, and the job that a run folder and a command's arguments make."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..data.errors import CaproError, some
from ..data.settings import Section
from ..pipeline import tables
from ..pipeline.inputs import CLASSES, VALIDATION, Inputs
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.settings import Chosen, build, check_names, choose, merge, refuse_idle
from ..pipeline.stage import Job
from ..stages import STAGES
from ..stages.feedback import regroupings, ties, tracking
from ..stages.feedback.session import Session
from ..train.settings import TrainSettings
from . import migration, notices
from .given import NONE

_CLEANING = list(dict.fromkeys(kind for stage in STAGES for kind in stage.settings))
SECTIONS: list[type[Section]] = [*_CLEANING, TrainSettings, RuntimeSettings]

log = logging.getLogger(__name__)


def sections(chosen: Chosen) -> dict[str, Section]:
    check_names(chosen, SECTIONS)
    return {kind.section: build(kind, merge(chosen)) for kind in SECTIONS}


def job_for(run: Run, inputs: Inputs, chosen: Chosen) -> Job:
    return Job(
        run,
        inputs,
        sections(chosen),
        partial(ties.answered_rows, run),
        regroupings.standing,
        tracking.check_classes,
    )


def remembered_pipeline(run: Run) -> Pipeline:
    return Pipeline(STAGES, job_for(run, run.inputs(), run.settings()))


def session_on(run: Run, patience: float = 5) -> Session:
    return Session(run, remembered_pipeline, migration.upgrade, notices.renew, patience)


def usable(run: Run) -> Run:
    """As commands take a run: in the present format, and leaving no answer waiting behind its lock."""
    return replace(migration.viewed(run), after_lock=_apply_waiting_answers)


def existing(folder: str | Path) -> Run:
    return usable(Run.existing(folder))


def _apply_waiting_answers(run: Run) -> None:
    """Whoever holds the run by now does the same, and a half cleaned run waits for its cleaning."""
    session = session_on(replace(run, after_lock=lambda run: None), patience=0)
    with suppress(CaproError, OSError):
        is_due = session.store.exists() and session.is_behind()
        while is_due:
            versions = session.store.versions()
            with session.settled():
                pass
            is_due = versions != session.store.versions()


def opened(
    folder: str | Path,
    config: str | Path | None,
    settings: Mapping[str, Any] | None,
    uses: Collection[str] = (),
) -> Run:
    """An existing run, for a command that cleans nothing and takes only the settings that it `uses`."""
    run, chosen = existing(folder), choose(config, settings)
    refuse_unused(chosen, run.settings(), uses)
    return replace(run, overrides={name: chosen[name] for name in chosen.keys() - {"train"}})


def refuse_unused(chosen: Chosen, in_force: Chosen, uses: Collection[str]) -> None:
    """`uses` names sections and single settings. Any other may be given only with the value that holds."""
    before, after = sections(in_force), sections(merge(in_force, chosen))
    unused = [
        f"{name}.{key}"
        for name, section in after.items()
        for key, value in section
        if value != getattr(before[name], key) and {"runtime", *uses}.isdisjoint([name, f"{name}.{key}"])
    ]
    if unused:
        work, command = ("a training", "train") if unused[0].startswith("train.") else ("a cleaning", "clean")
        raise CaproError(f"Only {work} can change {some(unused)}. Give that to `capro {command}`.")


def refuse_idle_choices(in_force: Mapping[str, Section], given: Chosen) -> None:
    """Those of `train` wait for the training, which may still choose its mode."""
    for kind in (kind for kind in SECTIONS if kind is not TrainSettings):
        refuse_idle(in_force[kind.section], given.get(kind.section, {}))


def remembered_with(run: Run, given: Chosen) -> Chosen:
    """Of the two ways to say what to keep, a newly given one takes the place of a remembered one."""
    remembered, ways = run.settings(), {"precision", "keep_above"}
    new = ways & set(merge(given).get("verdict", {}))
    for old in (ways - new) & set(remembered.get("verdict", {})) if new else ():
        log.warning(f"verdict.{next(iter(new))} takes the place of the run's verdict.{old}.")
        del remembered["verdict"][old]
    return merge(remembered, given)


def choose_inputs(
    run: Run, places: Sequence[Path], classes: Path | None, val: Path | None, trusted: Path | None
) -> Inputs:
    """What is not given is remembered, unless it came with the demo set and that is now replaced."""
    data = places[0] if places else None
    if run.exists() and not (data and run.inputs().data.is_relative_to(run.demo)):
        _refuse_strangers(run, {"DATA": data, "--classes": classes, "--val": val})
        inputs = run.inputs()
    elif data:
        inputs = Inputs(data)
    elif classes or val or trusted:
        raise CaproError(f"{run.path} is a new run, so it needs DATA as well. Only the demo takes no files.")
    else:
        from ..data import demo

        inputs = Inputs(*demo.write(run.demo))
    return Inputs(
        data or inputs.data,
        None if classes == NONE else classes or inputs.classes,
        None if val == NONE else val or inputs.val,
        tuple(places[1:]) if places else inputs.more,
        None if trusted == NONE else trusted or inputs.trusted,
    )


def _refuse_strangers(run: Run, given: Mapping[str, Path | None]) -> None:
    """The file may be another project's, or the run's own after an edit. Only the user knows."""
    for name, stranger in run.whereabouts.strangers.items():
        flag = {CLASSES: "--classes", VALIDATION: "--val"}.get(name, "DATA")
        if given[flag] is None:
            raise CaproError(
                f"This run was moved, and {stranger} differs from {run.whereabouts.paths[name]}, "
                f"which it read as {name}.\nGive the one that you mean as {flag}."
            )


def check_destination(run: Run, inputs: Sequence[Path]) -> None:
    """A run must not replace a file that it did not write."""
    if run.path.is_file():
        raise CaproError(f"{run.path} is a file. Give a folder for the run.")
    if run.path in inputs:
        raise CaproError(f"{run.path} holds the data, so it cannot be the run too. Give another folder.")
    if not run.exists() and (taken := [path.name for path in run.reserved() if os.path.lexists(path)]):
        raise CaproError(f"{run.path} is not a run, and holds {', '.join(taken)}. Give another folder.")
    foreign = [path for path in inputs if path in run.reserved()]
    foreign += [run.path / table.file_name for table in tables.ALL if _is_foreign(run, table)]
    if foreign:
        raise CaproError(f"The run writes its own {foreign[0]}. Move yours out of its way.")


def _is_foreign(run: Run, table: tables.Table) -> bool:
    """Whether a whole file of other columns stands where the run publishes this table."""
    try:
        found = pq.read_schema(run.path / table.file_name).names if table.is_published else table.columns
    except (OSError, pa.ArrowException):
        return False
    return not set(table.columns[:3]) <= set(found)
