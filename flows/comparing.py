"""What changed between two runs, and which of two models is better."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ..data.classes.specs import ClassSpec, match_labels
from ..data.errors import CaproError, some
from ..pipeline import artifacts, tables
from ..pipeline.run import Run
from ..pipeline.runtime import RuntimeSettings
from ..stages.feedback import changes
from ..train.model import prediction
from ..train.model.classifier import Classifier
from ..train.model.folder import ModelFolder
from ..train.model.heldout import HeldOut
from ..train.model.seen import Seen

_CHANCE = 0.05


def of_runs(first: Run, second: Run) -> pd.DataFrame:
    """With the `reason` that each image has in the second, or else had in the first."""
    before, after = (run.read(tables.LABELS, [*changes.COLUMNS, "reason"]) for run in (first, second))
    reasons = pd.concat([after.to_pandas(), before.to_pandas()]).drop_duplicates(["id", "label"])
    return changes.between(before, after).to_pandas().merge(reasons.drop(columns="verdict"), how="left")


@dataclass(frozen=True)
class Comparison:
    images: pd.DataFrame
    """The `id` and true `label` of each, and what models `a` and `b` said."""

    def by_class(self) -> pd.DataFrame:
        """Its `attrs` have the ids that `only_a` or `only_b` gets right, and the `p_value` of that."""
        true, figures = self.images["label"], {}
        for side in "ab":
            is_right = self.images[side] == true
            figures[f"precision_{side}"] = is_right.groupby(self.images[side]).mean()
            figures[f"recall_{side}"] = is_right.groupby(true).mean()
        table = true.value_counts().rename("images").to_frame().join(pd.DataFrame(figures))
        table = table.sort_index().rename_axis("label").reset_index()
        table.attrs = {"only_a": self.only("a"), "only_b": self.only("b"), "p_value": self.p_value}
        return table

    def only(self, side: str) -> list[str]:
        is_right = self.images[["a", "b"]].eq(self.images["label"], axis=0)
        return list(self.images["id"][is_right[side] & ~is_right.all(axis=1)])

    @property
    def p_value(self) -> float:
        """Of McNemar's exact test."""
        from scipy.stats import binomtest

        a, b = len(self.only("a")), len(self.only("b"))
        return float(binomtest(a, a + b).pvalue) if a + b else 1.0

    def describe(self, first: str = "the first", second: str = "the second") -> str:
        a, b = ((self.images[side] == self.images["label"]).mean() for side in "ab")
        verdict = "more than chance" if self.p_value < _CHANCE else "within chance"
        only = (
            f"Only {name} gets {len(ids):,} right: {some(ids, 3)}."
            for name, side in ((first, "a"), (second, "b"))
            if (ids := self.only(side))
        )
        opening = (
            f"On {len(self.images):,} images that neither had learned from, {first} has a top-1 of {a:.3f} "
            f"and {second} of {b:.3f}."
        )
        return " ".join([opening, f"The difference is {verdict} (p = {self.p_value:.2f}).", *only])


def on_data(folders: Sequence[Path], data: HeldOut, runtime: RuntimeSettings) -> Comparison:
    models = [Classifier(folder) for folder in folders]
    classes, rows = _classes(folders), data.listing.rows
    truth = data.truth(classes)
    counts = truth.sum(axis=1) == 1
    for folder in folders:
        counts &= ~data.seen_in_training(Seen(artifacts.read_table(ModelFolder(folder).fingerprints)), truth)
    images = pd.DataFrame(
        {"id": rows["id"].to_pylist(), "label": np.array(models[1].classes)[truth.argmax(axis=1)]}
    )
    for side, model in zip("ab", models, strict=True):
        found = pd.concat(part.to_pandas() for part in prediction.predict(model, data, runtime))
        said = pd.Series(np.array(model.classes)[np.stack(found["scores"]).argmax(axis=1)])
        images[side], counts = _in_terms_of(classes, said), counts & found["problem"].isna().to_numpy()
    return _of(images[counts])


def out_of_fold(folders: Sequence[Path]) -> Comparison:
    """Against the labels that the second learned from."""
    files, classes = [folder / "labels.parquet" for folder in folders], _classes(folders)
    if not all(file.exists() and "predicted" in pq.read_schema(file).names for file in files):
        raise CaproError(
            "Only frozen models of this release are compared without data. Give labelled images."
        )
    a, b = (pd.read_parquet(file).set_index("id") for file in files)
    images = pd.DataFrame(
        {"label": b["labels"].str[0], "a": _in_terms_of(classes, a["predicted"]), "b": b["predicted"]}
    )
    return _of(images.dropna().rename_axis("id").reset_index())


def _classes(folders: Sequence[Path]) -> list[ClassSpec]:
    cards = [ModelFolder(folder).finished_card() for folder in folders]
    if any(card.multi_label for card in cards):
        raise CaproError(
            "Models with several labels an image are not compared. Use `capro evaluate` on each."
        )
    return cards[1].classes


def _in_terms_of(classes: list[ClassSpec], said: pd.Series) -> pd.Series:
    """A class that was renamed or merged since counts as its successor."""
    return said.replace(match_labels(said.unique(), [], classes))


def _of(images: pd.DataFrame) -> Comparison:
    if images.empty:
        raise CaproError("The two models have no labelled image in common that neither learned from.")
    return Comparison(images)
