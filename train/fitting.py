"""From a cleaned run to a finished model folder, going on from a checkpoint if there is one."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open

from ..data.fetching import FetchSettings
from ..data.settings import DataSettings
from ..pipeline import artifacts
from ..pipeline.backbones import save_tensors
from ..pipeline.run import Run
from ..pipeline.runtime import RuntimeSettings
from ..pipeline.settings import build
from . import metrics, networks, report
from .calibration import calibrate
from .classifier import Classifier
from .dataset import TrainingSet, read_training_set
from .distributed import World
from .folder import Card, ModelFolder
from .heldout import HeldOut
from .labels import Labels
from .settings import TrainSettings
from .trainer import Trainer
from .validation import Trial

History = list[dict[str, Any]]

log = logging.getLogger(__name__)


class Fitting:
    """Everything that can fail on a user's mistake is done on construction, before a file is touched."""

    def __init__(
        self, run: Run, card: Card, val: Path | None, runtime: RuntimeSettings, world: World
    ) -> None:
        settings = TrainSettings(**card.settings)
        data = read_training_set(run, settings)
        reading, fetching = DataSettings(**card.reading).for_held_out(), build(FetchSettings, run.settings())
        held_out = HeldOut.read(val, reading, data.classes, fetching, run.downloads) if val else None
        if settings.mode == "frozen":
            network, backbone, feed = networks.frozen(run, data, settings)
        else:
            network, backbone = networks.fine_tuned(run, data, settings, world.device)
            feed = networks.image_feed(data.locations, backbone, runtime, world.device)
        self.trainer = Trainer(network, data, feed, settings, world)
        if settings.compile and settings.mode == "finetune":
            network.encoder.compile()
            self.trainer.learner.key_encoder.compile()
        width = network.heads.classifier.in_features
        card = card.model_copy(
            update={"classes": data.classes, "multi_label": data.labels.multi_label, "width": width}
        )
        self.model = Classifier(card, backbone, network.heads).to(world.device)
        self.trial = None
        if held_out and world.leads:
            self.trial = Trial.of_held_out(held_out, self.model, self.trainer, run, runtime)

    def run(self, folder: ModelFolder) -> None:
        trainer, leads = self.trainer, self.trainer.world.leads
        history = self._resume(folder)
        while not trainer.finished:
            history.append(trainer.run_epoch())
            if leads:
                history[-1] |= self._validate(folder)
                save_tensors(folder.checkpoint, trainer.state(), {"history": json.dumps(history)})
                artifacts.write_table(folder.path / "metrics.parquet", _history_table(history))
                self._announce(history)
        labels = trainer.labels if trainer.plan.epochs[-1].phase == "refit" else trainer.cleaned_labels()
        if leads:
            self._finish(folder, labels if labels.takes_part.any() else trainer.data.labels, history)

    def _resume(self, folder: ModelFolder) -> History:
        if not folder.checkpoint.exists():
            return []
        try:
            with safe_open(folder.checkpoint, "pt") as file:
                state, history = file.get_tensors(), json.loads(file.metadata()["history"])
        except SafetensorError:
            log.warning(f"{folder.checkpoint} is damaged, so training starts again.")
            return []
        self.trainer.restore(state)
        log.info(f"Going on after epoch {self.trainer.done}.")
        return list(history)

    def _validate(self, folder: ModelFolder) -> dict[str, float]:
        if self.trial is None:
            return {}
        answers = self.trial.answers(self.model, self.trainer, folder.path)
        found = metrics.measure(answers, self.model.card.multi_label)
        return {f"val_{name}": value for name, value in found.items() if not name.startswith("open")}

    def _announce(self, history: History) -> None:
        """Each slow epoch gets a line, and of quick ones the last of each phase."""
        last, epoch = history[-1], self.trainer.plan.epochs[len(history) - 1]
        if last["seconds"] > 3 or epoch.place + 1 == epoch.phase_length:
            shown = "  ".join(
                f"{name} {last[name]:.3f}" for name in ("loss", "val_top1", "val_map") if name in last
            )
            log.info(
                f"epoch {last['epoch']:>3} of {len(self.trainer.plan.epochs)}  {last['phase']:<8} {shown}"
            )

    def _finish(self, folder: ModelFolder, labels: Labels, history: History) -> None:
        model, trainer = self.model, self.trainer
        calibrate(model, trainer, labels)
        model.save(folder)
        artifacts.write_table(folder.path / "labels.parquet", _labels_table(trainer.data, labels))
        trial = self.trial or Trial.of_training_set(trainer, labels)
        answers = trial.answers(model, trainer, folder.path)
        measured = metrics.measure(answers, model.card.multi_label) if self.trial else {}
        card = model.card.model_copy(update={"finished": True, "validation": measured})
        report.write(folder.path, card, history, answers)
        folder.write_card(card)
        folder.checkpoint.unlink()


def _history_table(history: History) -> pa.Table:
    names = dict.fromkeys(name for epoch in history for name in epoch)
    return pa.table({name: [epoch.get(name) for epoch in history] for name in names})


def _labels_table(data: TrainingSet, after: Labels) -> pa.Table:
    names = pa.array([spec.name for spec in data.classes])

    def lists(labels: Labels) -> pa.Array:
        images, classes = labels.pairs()
        return artifacts.nest(images, names.take(classes), len(data.ids))

    changed = np.diff(((data.labels.entries > 0) != (after.entries > 0)).indptr) > 0
    outcome = np.select([~data.labels.takes_part, ~after.takes_part, changed], [0, 1, 2], 3)
    outcomes = pa.array(["left_out", "out_of_set", "relabelled", "kept"]).take(outcome)
    return pa.table(
        {"id": data.ids, "given": lists(data.labels), "labels": lists(after), "outcome": outcomes}
    )
