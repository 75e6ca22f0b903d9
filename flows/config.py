"""Every settings section, and the job that a run folder and a command's arguments make."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.errors import CaproError, some
from ..data.settings import Section
from ..pipeline import tables
from ..pipeline.inputs import Inputs
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.settings import Chosen, build, check_names, choose, merge
from ..pipeline.stage import Job
from ..stages import STAGES
from ..train.settings import TrainSettings
from .given import NONE

_CLEANING = list(dict.fromkeys(kind for stage in STAGES for kind in stage.settings))
SECTIONS: list[type[Section]] = [*_CLEANING, TrainSettings, RuntimeSettings]

log = logging.getLogger(__name__)


def sections(chosen: Chosen) -> dict[str, Section]:
    check_names(chosen, SECTIONS)
    return {kind.section: build(kind, merge(chosen)) for kind in SECTIONS}


def remembered_pipeline(run: Run) -> Pipeline:
    return Pipeline(STAGES, Job(run, run.inputs(), sections(run.settings())))


def opened(folder: str | Path, config: str | Path | None, settings: Mapping[str, Any] | None) -> Run:
    """An existing run, for a command that cleans nothing. A setting that could not act is refused."""
    run, chosen = Run.existing(folder), choose(config, settings)
    before, after = sections(run.settings()), sections(merge(run.settings(), chosen))
    idle = [
        f"{kind.section}.{key}"
        for kind in _CLEANING
        for key, value in after[kind.section]
        if value != getattr(before[kind.section], key) and (kind.section, key) != ("data", "encoding")
    ]
    if idle:
        raise CaproError(
            f"Only a cleaning can change {some(idle)}. Run: capro clean --run {folder} --set ..."
        )
    return replace(run, overrides=chosen)


def remembered_with(run: Run, given: Chosen) -> Chosen:
    """Of the two ways to say what to keep, a newly given one takes the place of a remembered one."""
    remembered, ways = run.settings(), {"precision", "keep_above"}
    new = ways & set(merge(given).get("verdict", {}))
    for old in (ways - new) & set(remembered.get("verdict", {})) if new else ():
        log.warning(f"verdict.{next(iter(new))} takes the place of the run's verdict.{old}.")
        del remembered["verdict"][old]
    return merge(remembered, given)


def choose_inputs(run: Run, places: Sequence[Path], classes: Path | None, val: Path | None) -> Inputs:
    """What is not given is remembered, unless it came with the demo set and that is now replaced."""
    data = places[0] if places else None
    if run.exists() and not (data and run.inputs().data.is_relative_to(_demo_folder(run))):
        inputs = run.inputs()
    elif data:
        inputs = Inputs(data)
    elif classes or val:
        raise CaproError(f"{run.path} is a new run, so it needs DATA as well. Only the demo takes no files.")
    else:
        from ..data import demo

        inputs = Inputs(*demo.write(_demo_folder(run)))
    inputs = replace(
        inputs, data=data or inputs.data, classes=classes or inputs.classes, val=val or inputs.val
    )
    if NONE in (classes, val):
        inputs = replace(
            inputs,
            classes=None if classes == NONE else inputs.classes,
            val=None if val == NONE else inputs.val,
        )
    inputs = replace(inputs, more=tuple(places[1:])) if places else inputs
    if inputs.classes == run.path / "classes.parquet":
        raise CaproError(f"The run writes its own {inputs.classes}. Move yours, and give it with --classes.")
    return inputs


def _demo_folder(run: Run) -> Path:
    return run.path / "demo"


def check_destination(run: Run, places: Sequence[Path]) -> None:
    """A run's files would replace those of the same names in a folder that is something else."""
    if run.path.is_file():
        raise CaproError(f"{run.path} is a file. Give a folder for the run.")
    if run.path in places:
        raise CaproError(f"{run.path} holds the data, so it cannot be the run too. Give another folder.")
    ours = (
        "stages",
        "cache",
        "models",
        "audits",
        "manifest.parquet",
        "labels.parquet",
        "classes.parquet",
        "keywords.parquet",
        "changes.parquet",
        "downloads",
        "report.html",
        "corrections.csv",
    )
    if not run.exists() and (taken := [name for name in ours if (run.path / name).exists()]):
        raise CaproError(f"{run.path} is not a run, and holds {', '.join(taken)}. Give another folder.")


def warn_of_stale_cleaning(pipeline: Pipeline, chosen: Chosen) -> None:
    """Training takes the manifest as it stands, even where the user's files are out of reach."""
    job = pipeline.job
    check_names(chosen, SECTIONS)
    wanted = merge(job.run.settings(), chosen)
    ignored = [kind.section for kind in _CLEANING if build(kind, wanted) != job.settings(kind)]
    if ignored:
        log.warning(f"Training ignores the settings of {some(ignored)}. Give those to `capro clean`.")
    in_reach = job.inputs.data.exists() and (job.run.path / "manifest.parquet").exists()
    if in_reach and (stale := pipeline.why_unusable([tables.LABELS])):
        log.warning(f"The manifest is out of date ({stale}); `capro clean` renews it.")
