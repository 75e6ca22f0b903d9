"""Deciding what `train` has to do for a model: nothing, go on, or start anew beside the old one."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...data.errors import CaproError, some
from ...data.settings import DataSettings
from ...pipeline import tables
from ...pipeline.display import activity
from ...pipeline.files import fingerprint, locked, remove_partial_files
from ...pipeline.run import Run
from ...pipeline.runner import Pipeline
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.settings import DEFAULT, Chosen, build, idle_choices, merge, refuse_excess, refuse_idle
from .. import ranks
from ..model.folder import Card, ModelFolder
from ..settings import TrainSettings
from ..sources import Guidance, columns_read, data_digest, decisions_digest, has_new_decisions

log = logging.getLogger(__name__)


def train_model(
    pipeline: Pipeline,
    name: str,
    val: Path | None,
    chosen: Chosen,
    guide: Callable[[Path | None, TrainSettings], Guidance],
) -> ModelFolder:
    """`guide` is asked once the validation set and the settings are known."""
    run = pipeline.job.run
    folder = ModelFolder(run.model(name))
    leads = os.environ.get("RANK", "0") == "0"
    with ExitStack() as held:
        if leads:
            held.enter_context(locked(folder.path.with_name(f".{name}.lock"), f"The model {folder.path}"))
            held.enter_context(activity.job(f"The training of '{name}'", run.progress_file(f"model-{name}")))
        old, remembered = folder.card(), run.settings()
        own = _own_choices(remembered, old, chosen)
        settings, runtime = TrainSettings(**own), build(RuntimeSettings, merge(remembered, chosen))
        pipeline.require(columns_read(settings))
        card = _new_card(run, own, val or (Path(old.val) if old and old.val else None))
        changes = _changes(old, card) if old else []
        if old and not changes and has_new_decisions(run, folder, old):
            changes.append("a person's answers changed")
        if old and old.finished and not folder.is_whole():
            changes.append("its weights are missing or damaged")
        if old and old.finished and not changes:
            log.info(f"{folder.path} is already trained on this data, with these settings.")
            if val:
                log.info(f"`capro evaluate` measures it on {val}.")
            return folder
        refuse_excess({"train": own})
        _check_folder(folder, old, settings, remembered)
        if leads and not settings.use_verdicts:
            _warn_of_old_verdicts(pipeline)
        if settings.mode == "finetune" and not ranks.is_a_rank() and len(gpus := runtime.gpus()) > 1:
            held.close()
            ranks.run_ranks(gpus, runtime.worker_count(), _arguments(run, name, val, chosen))
            return folder

        from ..distributed import joined
        from .job import TrainingJob

        # Apple's GPU lacks the float64 of the last phase, so it trains only if it is named.
        device = runtime.own_device()
        with joined("cpu" if (device, runtime.device) == ("mps", "auto") else device) as world:
            job = TrainingJob(
                run, card, guide(val or _remembered_validation(run, card), settings), runtime, world
            )
            if old and not changes and old.encoder != job.model.card.encoder:
                changes.append("its encoder changed")
            world.collect(None)  # All have read the old card before the leader replaces it.
            if leads:
                if old and changes and (old.finished or folder.checkpoint.exists()):
                    aside = folder.set_aside()
                    log.warning(f"Training anew, since {some(changes, 3)}. The old model is now {aside}.")
                remove_partial_files(folder.path)
                folder.write_card(job.model.card)
            world.collect(None)
            job.run(folder)
    return folder


def _warn_of_old_verdicts(pipeline: Pipeline) -> None:
    """Web labels need no verdicts, but a person's decisions are read from them."""
    if pipeline.job.run.record(tables.LABELS.stage) and (reason := pipeline.why_unusable([tables.LABELS])):
        log.warning(
            f"The verdicts are out of date ({reason}), so this training may miss some of a person's answers. "
            "A whole `capro clean` brings them in."
        )


def _new_card(run: Run, own: dict[str, Any], val: Path | None) -> Card:
    settings = TrainSettings(**own)
    if settings.negatives and not Path(settings.negatives).is_dir():
        raise CaproError(f"train.negatives names {settings.negatives}, which is no folder.")
    return Card(
        chosen=own,
        settings=settings.model_dump(),
        data=data_digest(run, settings),
        decisions=decisions_digest(run),
        reading=build(DataSettings, run.settings()).for_held_out().model_dump(exclude_defaults=True),
        val=val and str(val),
        negatives=settings.negatives and fingerprint(Path(settings.negatives)),
    )


def _arguments(run: Run, name: str, val: Path | None, chosen: Chosen) -> list[str]:
    """Those of `python -m capro.train`. Only `train` and `runtime` can differ from the run's settings."""
    flags = [
        f"--set={section}.{key}={DEFAULT if value is None else value}"
        for section in ("train", "runtime")
        for key, value in chosen.get(section, {}).items()
    ]
    return [f"--run={run.path}", f"--name={name}", *([f"--val={val}"] if val else []), *flags]


def _own_choices(remembered: Chosen, old: Card | None, chosen: Chosen) -> dict[str, Any]:
    """A model's own settings override the run's, and `chosen` overrides both. Each that is left acts.

    One that was given for another mode or method is left out, and one that never acted is refused.
    """
    merged = merge(remembered | ({"train": old.chosen} if old else {}), chosen)
    settings = build(TrainSettings, merged)
    never_acted = {} if old else idle_choices(build(TrainSettings, remembered))
    refuse_idle(settings, {*chosen.get("train", {}), *never_acted})
    return {key: value for key, value in merged.get("train", {}).items() if key not in idle_choices(settings)}


def _remembered_validation(run: Run, card: Card) -> Path | None:
    val = Path(run.whereabouts.of(card.val)) if card.val else run.inputs().val
    if val and not val.exists():
        log.warning(
            f"The validation set {val} is gone, so the model is not measured on it. --val gives another."
        )
        return None
    return val


def _changes(old: Card, new: Card) -> list[str]:
    """A default that a later release has changed does not outdate a finished model."""
    before = TrainSettings().model_dump() | (
        TrainSettings(**old.chosen).model_dump() if old.finished else old.settings
    )
    idle = TrainSettings(**new.settings).idle()
    changes = [
        f"train.{key} changed from {before[key]} to {value}"
        for key, value in new.settings.items()
        if before[key] != value and key not in idle
    ]
    if old.negatives != new.negatives:
        changes.append("the negatives changed")
    return changes or (["the manifest or the images changed"] if old.data != new.data else [])


def _check_folder(folder: ModelFolder, old: Card | None, settings: TrainSettings, remembered: Chosen) -> None:
    if str(folder.path) in (settings.backbone, settings.encoder, remembered.get("images", {}).get("model")):
        raise CaproError(f"{folder.path} is this run's encoder, so it must stay. Train under another --name.")
    if old is None and any(not file.name.startswith(".") for file in folder.path.glob("*")):
        raise CaproError(
            f"{folder.path} holds files, and is no model of capro's. Train under another --name."
        )
