"""From a cleaned run to a finished model folder, going on from a checkpoint if there is one."""

import json
import logging
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ...data.errors import CaproError
from ...data.fetching import FetchSettings
from ...data.settings import DataSettings
from ...pipeline import artifacts
from ...pipeline.display.activity import progress, working
from ...pipeline.encoders.backbones import save_tensors
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.settings import build
from ..distributed import World
from ..model import curves, metrics, notice, report
from ..model.classifier import Classifier
from ..model.curves import History
from ..model.folder import Card, ModelFolder
from ..model.heldout import HeldOut
from ..model.report import Measurement
from ..model.seen import Seen
from ..settings import TrainSettings
from ..sources import Guidance
from . import networks
from .dataset import TrainingSet, read_training_set
from .encoders import Encoders
from .eval_set import EvalSet
from .feeds import VectorFeed
from .finalize import Finalizer
from .labels import Labels
from .trainer import Trainer

_ENOUGH_TO_STOP, _PATIENCE, _LEAST_GAIN = 1000, 3, 0.002
"""With this many held-out rows, the CAPro phase ends once this many epochs have gained less than this."""
_ANNOUNCED = ("loss", "val_top1", "val_map", "held_out_top1", "held_out_map")

log = logging.getLogger(__name__)


class TrainingJob:
    """Everything that can fail on a user's mistake is done on construction, before a file is touched."""

    def __init__(
        self, run: Run, card: Card, guidance: Guidance, runtime: RuntimeSettings, world: World
    ) -> None:
        self.runtime, self.audited, settings = runtime, guidance.audited, TrainSettings(**card.settings)
        data = read_training_set(run, settings, guidance.set_aside)
        _refuse_idle_choices(card, data)
        reading, fetching = DataSettings(**card.reading).for_held_out(), build(FetchSettings, run.settings())
        validation = self.negatives = None
        if guidance.val and world.leads:  # The others would fetch into the same folder.
            validation = HeldOut.read(guidance.val, reading, data.classes, fetching, run.downloads)
        if settings.negatives and world.leads:
            self.negatives = HeldOut.read(settings.negatives, DataSettings())
        self.seen = Seen.in_run(run, data.ids.filter(~data.held_out))
        self.encoding = self.teacher = None
        facts: dict[str, Any] = {"classes": data.classes, "multi_label": data.labels.multi_label}

        if settings.mode == "frozen":
            encoders = Encoders(run, data, runtime)
            self.teacher = encoders.best() if settings.teacher else None
            self.encoding = encoding = encoders.chosen(settings)
            backbone = encoders.backbone(encoding.encoder) if encoding.encoder else None
            network, feed = networks.frozen(encoding, data, settings), VectorFeed(encoding.vectors)
            size = f" at {backbone.transform.size} px" if backbone else ""
            size += ", on the whole picture" if encoding.encoder and encoding.encoder.view == "whole" else ""
            taught = f", taught by {self.teacher.name}" if self.teacher else ""
            facts |= {"encoder": f"{encoding.name}{size}{taught}", "encoders_compared": encoders.figures}
            self.trainer = Trainer(network, data, feed, settings, world)
        else:
            network, backbone = networks.fine_tuned(run, data, settings, world.device, runtime.half_precision)
            images = networks.image_feed(data.locations, backbone, runtime, world.device, data.may_flip)
            self.trainer = Trainer(network, data, images, settings, world)

        card = card.model_copy(update=facts | {"width": network.heads.classifier.in_features})
        self.model = Classifier(card, backbone, network.heads).to(world.device)
        self.held_out, self.validation = EvalSet.of_held_out_rows(self.trainer), None
        if validation:
            encoder = self.encoding.encoder if self.encoding else None
            self.validation = EvalSet.of_validation(
                validation, self.model, self.trainer, run, runtime, self.seen, encoder
            )

    def run(self, folder: ModelFolder) -> None:
        trainer, history = self.trainer, self._resume(folder)
        with progress("epochs", len(trainer.plan.epochs) - trainer.done) as advance:
            while not trainer.finished:
                self._run_epoch(folder, history)
                advance(1)
        labels = trainer.labels if trainer.plan.epochs[-1].phase == "refit" else trainer.cleaned_labels()
        if trainer.world.leads:
            self._finish(folder, labels, history)

    def _run_epoch(self, folder: ModelFolder, history: History) -> None:
        trainer, leads = self.trainer, self.trainer.world.leads
        history.append(trainer.run_epoch() | {"epoch": len(history) + 1})
        if leads:
            history[-1] |= self._measure(self.validation, "val", folder)
            history[-1] |= self._measure(self.held_out, "held_out", folder)
            self._announce(history[-1])
        if trainer.world.collect(leads and self._has_stalled(history))[0]:
            log.info("The held-out rows have stopped improving, so the CAPro phase ends here.")
            trainer.skip_to_refit()
        if leads:
            save_tensors(folder.checkpoint, trainer.state(), {"history": json.dumps(history)})
            curves.store(folder.path, history)

    def _has_stalled(self, history: History) -> bool:
        """Only many held-out rows can show that, and only a schedule that the user left open is cut."""
        trainer = self.trainer
        if not trainer.settings.follows_the_set or trainer.data.held_out.sum() < _ENOUGH_TO_STOP:
            return False
        epochs = trainer.plan.epochs
        if (
            trainer.finished
            or epochs[trainer.done].phase != "capro"
            or not epochs[trainer.done - 1].removes_noise
        ):
            return False
        figures = [
            epoch["held_out_map" if self.model.card.multi_label else "held_out_top1"] for epoch in history
        ]
        return (
            len(figures) > _PATIENCE and max(figures[-_PATIENCE:]) < max(figures[:-_PATIENCE]) + _LEAST_GAIN
        )

    def _resume(self, folder: ModelFolder) -> History:
        if not folder.checkpoint.exists():
            return []
        try:
            with safe_open(folder.checkpoint, "pt") as file:
                state, history = load_file(folder.checkpoint), json.loads(file.metadata()["history"])
        except SafetensorError:
            log.warning(f"{folder.checkpoint} is damaged, so training starts again.")
            return []
        self.trainer.restore(state)
        log.info(f"Going on after epoch {self.trainer.done}.")
        return list(history)

    def _measure(self, images: EvalSet | None, prefix: str, folder: ModelFolder) -> dict[str, float]:
        if images is None:
            return {}
        found = metrics.measure(
            images.predictions(self.model, self.trainer, folder.path), self.model.card.multi_label
        )
        return {f"{prefix}_{name}": value for name, value in found.items() if not name.startswith("open")}

    def _announce(self, last: dict[str, Any]) -> None:
        """Each slow epoch gets a line, and of quick ones the last of each phase."""
        epochs = self.trainer.plan.epochs
        epoch = epochs[self.trainer.done - 1]
        if last["seconds"] > 3 or epoch.place + 1 == epoch.phase_length:
            shown = "  ".join(f"{name} {last[name]:.3f}" for name in _ANNOUNCED if name in last)
            log.info(f"epoch {self.trainer.done:>3} of {len(epochs)}  {last['phase']:<8} {shown}")

    def _finish(self, folder: ModelFolder, labels: Labels, history: History) -> None:
        model, trainer = self.model, self.trainer
        final = Finalizer(model, trainer, labels, self.encoding, self._negative_vectors())
        with working("calibrating"):
            if self.encoding:
                own: Measurement | None = final.solve(self.teacher, self.audited)
            else:
                final.calibrate()
                own = self.held_out.measurement(model, trainer, folder.path) if self.held_out else None
        human = self.validation.measurement(model, trainer, folder.path) if self.validation else None
        model.save(folder)
        if model.backbone:
            base = model.backbone.source
            text = notice.of_base_model(base) if base else notice.FROM_SCRATCH
            (folder.path / notice.NOTICE).write_text(text, encoding="utf-8")
        artifacts.write_table(
            folder.path / "labels.parquet", _labels_table(trainer.data, labels, final.opinions)
        )
        artifacts.write_table(folder.fingerprints, self.seen.table)

        facts = {
            "finished": True,
            **final.facts,
            "validation": human.figures if human else {},
            "cross_validation" if self.encoding else "held_out": own.figures if own else {},
        }
        card, sizes = (
            model.card.model_copy(update=facts),
            np.bincount(labels.pairs()[1], minlength=len(model.classes)),
        )
        report.write(folder, card, history, human or own, sizes)
        folder.write_card(card)
        folder.checkpoint.unlink()

    def _negative_vectors(self) -> Tensor:
        width = self.model.card.width
        batches = self.negatives.vectors(self.model.backbone, width, self.runtime) if self.negatives else ()
        vectors = np.concatenate([np.zeros((0, width), np.float32), *(found for found, _ in batches)])
        return torch.from_numpy(vectors[vectors.any(axis=1)])


def _refuse_idle_choices(card: Card, data: TrainingSet) -> None:
    """Those that only the data shows to have no effect."""
    idle = dict.fromkeys(["unknown_share", "negatives"] * data.labels.multi_label, "multi-label data")
    for key, cause in idle.items():
        if card.chosen.get(key) is not None and card.settings[key] is not False:
            raise CaproError(
                f"train.{key} would have no effect on {cause}.\nTake it back: --set train.{key}=default."
            )


def _labels_table(data: TrainingSet, after: Labels, opinions: dict[str, Any]) -> pa.Table:
    names = pa.array([spec.name for spec in data.classes])

    def lists(labels: Labels) -> pa.Array:
        images, classes = labels.pairs()
        return artifacts.nest(images, names.take(classes), len(data.ids))

    changed = np.diff(((data.noisy.entries > 0) != (after.entries > 0)).indptr) > 0
    outcome = np.select([~data.noisy.takes_part, ~after.takes_part, changed], [0, 1, 2], 3)
    outcomes = pa.array(["left_out", "out_of_set", "relabelled", "kept"]).take(outcome)
    return pa.table(
        {"id": data.ids, "given": lists(data.noisy), "labels": lists(after), "outcome": outcomes, **opinions}
    )
