"""Deciding what `train` has to do for a model: nothing, go on, or start anew beside the old one."""

import logging
import os
from contextlib import nullcontext
from pathlib import Path

from ..data.errors import CaproError, some
from ..data.settings import DataSettings
from ..pipeline.files import locked, remove_partial_files
from ..pipeline.run import Run
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.settings import Chosen, build, merge
from .folder import Card, ModelFolder
from .settings import TrainSettings
from .sources import data_digest

log = logging.getLogger(__name__)


def train_model(run: Run, name: str, val: Path | None, chosen: Chosen) -> ModelFolder:
    """A model's own settings override the run's, and `chosen` overrides both."""
    folder = ModelFolder(run.model(name))
    leads = os.environ.get("RANK", "0") == "0"
    lock = locked(folder.path.with_name(f".{name}.lock"), f"The model {folder.path}")
    with lock if leads else nullcontext():
        old, remembered = folder.card(), run.settings()
        merged = merge(remembered | ({"train": old.chosen} if old else {}), chosen)
        settings, runtime = build(TrainSettings, merged), build(RuntimeSettings, merged)
        card = Card(
            chosen=merged.get("train", {}),
            settings=settings.model_dump(),
            data=data_digest(run, settings),
            reading=build(DataSettings, remembered).for_held_out().model_dump(exclude_defaults=True),
        )
        changes = _changes(old, card) if old else []
        if old and old.finished and not changes:
            log.info(f"{folder.path} is already trained on this data, with these settings.")
            if val:
                log.info(f"`capro evaluate` measures it on {val}.")
            return folder
        _check_backbone(settings, folder, remembered)

        from .distributed import joined
        from .fitting import Fitting

        with joined(runtime.device) as world:
            fitting = Fitting(run, card, val or run.inputs().val, runtime, world)
            world.collect(None)  # All have read the old card before the leader replaces it.
            if leads:
                if old and changes and (old.finished or folder.checkpoint.exists()):
                    aside = folder.set_aside()
                    log.warning(f"Training anew, since {some(changes, 3)}. The old model is now {aside}.")
                remove_partial_files(folder.path)
                folder.write_card(fitting.model.card)
            world.collect(None)
            fitting.run(folder)
    return folder


def _changes(old: Card, new: Card) -> list[str]:
    """A setting that is newer than the old model counts as changed only if it was chosen."""
    before = TrainSettings().model_dump() | old.settings
    changes = [
        f"train.{k} changed from {before[k]} to {v}" for k, v in new.settings.items() if before[k] != v
    ]
    return changes or (["the manifest or the images changed"] if old.data != new.data else [])


def _check_backbone(settings: TrainSettings, folder: ModelFolder, remembered: Chosen) -> None:
    if str(folder.path) in (settings.backbone, remembered.get("images", {}).get("model")):
        raise CaproError(f"{folder.path} is this run's encoder, so it must stay. Train under another --name.")
    if settings.mode == "frozen" and (settings.backbone or settings.image_size or not settings.pretrained):
        log.warning(
            "train.backbone, train.image_size and train.pretrained count only with train.mode=finetune."
        )
