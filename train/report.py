"""A model's own page: its curves, how it does by class, and what it confuses."""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..pipeline.files import atomic
from ..pipeline.pages import data_url, write_page
from .folder import Card
from .metrics import Answers, tally, top

_LOSSES = ("classification", "auxiliary", "reconstruction", "instance", "prototype", "reference")
_CONFUSIONS = 20


def write(folder: Path, card: Card, history: list[dict[str, Any]], answers: Answers) -> None:
    plot = _plot(history)
    with atomic(folder / "metrics.png") as partial:
        partial.write_bytes(plot)
    names = [spec.name for spec in card.classes]
    (hits, guessed, true), mistakes = _outcomes(answers, card.multi_label)
    classes = [
        {
            "name": names[c],
            "images": true[c],
            "recall": hits[c] / true[c],
            "precision": hits[c] / max(guessed[c], 1),
        }
        for c in np.flatnonzero(true)
    ]
    commonest = np.argsort(-mistakes.data, kind="stable")[:_CONFUSIONS]
    write_page(
        folder / "report.html",
        "model.html",
        name=folder.name,
        card=card,
        plot=data_url(plot, "image/png"),
        classes=sorted(classes, key=lambda row: row["recall"]),
        confusions=[((names[mistakes.row[n]], names[mistakes.col[n]]), mistakes.data[n]) for n in commonest],
    )


def _outcomes(answers: Answers, multi_label: bool) -> tuple[np.ndarray, sparse.coo_array]:
    """Each class's tally, and how often each missed class was taken for each wrong one."""
    classes = answers.truth.shape[1]
    by_class, mistakes = np.zeros((3, classes), np.int64), sparse.csr_array((classes, classes), dtype=int)
    for truth, found in answers:
        guess = found.chosen if multi_label else top(found.scores, 1) & truth.any(axis=1, keepdims=True)
        by_class += tally(truth, guess)
        missed, wrong = (sparse.csr_array(flags, dtype=int) for flags in (truth & ~guess, guess & ~truth))
        mistakes += missed.T @ wrong
    return by_class, mistakes.tocoo()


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
