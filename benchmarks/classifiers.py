"""Each way to train beside the others, what the default model states of itself, and whom it refuses.

A third of each raw scrape is set aside. The models are trained in memory, and none is stored.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from common import RAW_SCRAPES, Benchmark, hardware, parser, print_table

from capro.pipeline import matrices, tables
from capro.pipeline.run import Run
from capro.train.distributed import joined
from capro.train.loop import networks
from capro.train.loop.dataset import TrainingSet, read_training_set
from capro.train.loop.encoders import Encoding
from capro.train.loop.feeds import VectorFeed
from capro.train.loop.finalize import Finalizer
from capro.train.loop.labels import PRESENT, Labels
from capro.train.loop.solving import weights_of
from capro.train.loop.trainer import Trainer
from capro.train.model.classifier import Classifier
from capro.train.model.folder import Card
from capro.train.settings import TrainSettings

VANILLA, WEB = {"method": "vanilla", "epochs": 1}, {"use_verdicts": False}
"""The last phase replaces what the epochs of a frozen vanilla model learn, so its seed changes nothing."""
WAYS: dict[str, dict[str, Any]] = {
    "vanilla, web labels": VANILLA | WEB,
    "CAPro, web labels": WEB,
    "vanilla, verdicts": VANILLA,
    "the default": {},
}
UNRELATED = ("guitars", "breeds")


class Trial:
    """One scrape, cleaned without every third row."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark, rows = benchmark, benchmark.rows()
        aside = np.arange(len(rows)) % 3 == 2
        rows[~aside].to_csv(table := benchmark.work / f"{benchmark.folder.name}-thirds.csv", index=False)
        self.run = Run.at(benchmark.clean("-thirds", benchmark.left_out, data=table))
        self.names = self.run.read(tables.CLASSES)["name"].to_pylist()
        self.truth = benchmark.read("truth.csv").set_index("id")["label"].map(self._number)
        ids = rows["id"][aside & (self.truth[rows["id"]] >= 0).to_numpy()]
        self.test, self.true = (
            vectors_of(Run.at(benchmark.clean("", benchmark.left_out)), ids),
            self.truth[ids].to_numpy(),
        )

    @cached_property
    def texts(self) -> np.ndarray:
        return np.stack(self.run.read(tables.CLASS_TEXTS).to_pandas().set_index("name")["vector"][self.names])

    def trained(self, without: int = -1, on_truth: bool = False, **chosen: Any) -> Finalizer:
        """After the epochs, perhaps `without` all the images that came under one class."""
        settings, rows = (
            TrainSettings(**chosen),
            self.run.read(tables.ROWS, ["labels", "content"]).to_pandas(),
        )
        hidden = rows["content"][rows["labels"].str[0] == [*self.names, None][without]].dropna()
        data = read_training_set(self.run, settings, pa.chunked_array([list(hidden)], pa.string()))
        data = self._with_truth(data) if on_truth else data
        texts = self.texts * (np.arange(len(self.names)) != without)[:, None]
        encoding = Encoding(None, vectors_of(self.run, data.ids.to_pylist()), texts)
        network, width = networks.frozen(encoding, data, settings), texts.shape[1]
        card = Card(chosen={}, settings=settings.model_dump(), data="", classes=data.classes, width=width)
        with joined("cpu") as world:
            trainer = Trainer(network, data, VectorFeed(encoding.vectors), settings, world)
            while not trainer.finished:
                trainer.run_epoch()
            model = Classifier(card, None, network.heads)
            return Finalizer(model, trainer, trainer.cleaned_labels(), encoding, torch.zeros(0, width))

    def top1(self, **chosen: Any) -> float:
        final = self.trained(**chosen)
        solution = final.encoding.solved(final.trainer.data, weights_of(final.cleaned, final.trainer.data))
        logits = solution.classifier(solution.standardise(torch.from_numpy(self.test)))
        return float((logits.argmax(1).numpy() == self.true).mean())

    def model(self, **chosen: Any) -> tuple[Classifier, dict[str, float]]:
        """With what it states of itself."""
        stated = (final := self.trained(**chosen)).solve(None, []).figures
        return final.model, stated | final.facts["strangers"]

    def _with_truth(self, data: TrainingSet) -> TrainingSet:
        true = self.truth[data.ids.to_pylist()].to_numpy()
        rows = np.flatnonzero(true >= 0)
        labels = Labels.of_pairs(
            rows, true[rows], np.full(len(rows), PRESENT), data.labels.entries.shape, False
        )
        return replace(data, labels=labels, noisy=labels, chances=labels.entries > 0)

    def _number(self, label: str) -> int:
        return self.names.index(label) if label in self.names else -1


def vectors_of(run: Run, ids: Any) -> np.ndarray:
    return matrices.read_vectors(
        run.file(tables.IMAGE_VECTORS), pa.chunked_array([list(ids)], pa.string()), run.path
    )


def labelled(model: Classifier, vectors: np.ndarray) -> np.ndarray:
    return model.decide(vectors).chosen.any(axis=1)


def accuracies(trial: Trial, seeds: int) -> Iterator[dict[str, object]]:
    yield {
        "way": "zero-shot",
        "seed": 0,
        "top1": ((trial.test @ trial.texts.T).argmax(1) == trial.true).mean(),
    }
    for way, settings in WAYS.items():
        for seed in range(1 if "method" in settings else seeds):
            yield {"way": way, "seed": seed, "top1": trial.top1(**settings, seed=seed)}
    yield {"way": "true labels", "seed": 0, "top1": trial.top1(on_truth=True, **VANILLA)}


def honesty(trial: Trial, unrelated: np.ndarray) -> dict[str, float]:
    """A near stranger is a right image of a class that a model was trained without."""
    model, stated = trial.model()
    near = [
        labelled(trial.model(without=label, epochs=3)[0], trial.test[trial.true == label])
        for label in np.unique(trial.true)
    ]
    return stated | {
        "true": (model.decide(trial.test).scores.argmax(1) == trial.true).mean(),
        "members": labelled(model, trial.test).mean(),
        "near": np.concatenate(near).mean(),
        "unrelated": labelled(model, unrelated).mean(),
    }


def report_ways(trials: list[Trial], seeds: int) -> None:
    found = pd.DataFrame(row for trial in trials for row in accuracies(trial, seeds))
    means = found.groupby(["way", "seed"], sort=False)["top1"].mean().groupby("way", sort=False)
    print_table(
        ["trained as", "mean top-1", "its spread over seeds"],
        means.agg(["mean", "std"]).itertuples(),
        "training",
    )


def report_honesty(trials: list[Trial]) -> None:
    others = [replace(trials[0].benchmark, folder=trials[0].benchmark.folder.with_name(x)) for x in UNRELATED]
    runs = (
        Run.at(other.clean("-default", {"images.size": "default"}, until="encode-images")) for other in others
    )
    unrelated = np.concatenate(
        [vectors_of(run, run.read(tables.ROWS)["id"].to_pylist()[::10]) for run in runs]
    )
    found = pd.DataFrame(
        [honesty(x, unrelated) for x in trials], [f"`{x.benchmark.folder.name}`" for x in trials]
    )
    held = found["true"].between(found["top1_low"], found["top1_high"] + 1e-9).sum()
    found.loc["mean"] = found.mean()
    rows = (
        [
            x.Index,
            x.true,
            f"{x.top1:.3f} ({x.top1_low:.2f} to {x.top1_high:.2f})",
            x.members,
            x.near,
            x.siblings_labelled,
            x.unrelated,
        ]
        for x in found.itertuples()
    )
    given = ["right images labelled", "near strangers labelled", "it stated", "unrelated photos labelled"]
    print_table(["set", "true top-1", "it stated", *given], rows, "honesty")
    print(f"\nThe interval holds the true top-1 on {held} of {len(trials)}.")


def main() -> None:
    options = parser(__doc__, RAW_SCRAPES)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--only", choices=["ways", "honesty"])
    given = options.parse_args()
    trials = [Trial(Benchmark(given.data / name, given.work)) for name in given.sets]
    if given.only != "honesty":
        report_ways(trials, given.seeds)
    if given.only != "ways":
        report_honesty(trials)
    print(f"\n{hardware()}")


if __name__ == "__main__":
    main()
