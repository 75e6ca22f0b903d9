"""A model's own page: its curves, how it does by class, and what it confuses."""

import io
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..pipeline.files import atomic
from ..pipeline.pages import data_url, write_page
from .classifier import Prediction
from .folder import Card

_LOSSES = ("classification", "auxiliary", "reconstruction", "instance", "prototype", "reference")
_CONFUSIONS = 20


def write(
    folder: Path, card: Card, history: list[dict[str, Any]], truth: np.ndarray, found: Prediction
) -> None:
    plot = _plot(history)
    with atomic(folder / "metrics.png") as partial:
        partial.write_bytes(plot)
    names = [spec.name for spec in card.classes]
    guess = (
        found.chosen if card.multi_label else found.scores.argmax(axis=1)[:, None] == np.arange(len(names))
    )
    guess = guess & (card.multi_label or truth.any(axis=1, keepdims=True))
    hits, true, guessed = ((flags.sum(axis=0)) for flags in (truth & guess, truth, guess))
    classes = [
        {
            "name": names[c],
            "images": true[c],
            "recall": hits[c] / true[c],
            "precision": hits[c] / max(guessed[c], 1),
        }
        for c in np.flatnonzero(true)
    ]
    confusions = Counter(
        (names[missed], names[wrong])
        for row in np.flatnonzero((truth != guess).any(axis=1))
        for missed in np.flatnonzero(truth[row] & ~guess[row])
        for wrong in np.flatnonzero(guess[row] & ~truth[row])
    )
    write_page(
        folder / "report.html",
        "model.html",
        name=folder.name,
        card=card,
        plot=data_url(plot, "image/png"),
        classes=sorted(classes, key=lambda row: row["recall"]),
        confusions=confusions.most_common(_CONFUSIONS),
    )


def _plot(history: list[dict[str, Any]]) -> bytes:
    from matplotlib.figure import Figure

    panels = {
        "Losses": list(_LOSSES),
        "Share of labels that noise removal changed": ["relabelled", "set_aside"],
        "Validation": [name for name in history[-1] if name.startswith("val_")],
    }
    panels = {title: names for title, names in panels.items() if names}
    figure = Figure(figsize=(4.2 * len(panels), 3.2), layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, (title, names) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for name in names:
            if any(name in row for row in history):
                values = [row.get(name, np.nan) for row in history]
                axes.plot(epochs, values, marker=".", label=name.removeprefix("val_").replace("_", " "))
        for before, after in pairwise(history):
            if before["phase"] != after["phase"]:
                axes.axvline(before["epoch"] + 0.5, color="0.75", linestyle=":")
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xlabel("epoch")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()
