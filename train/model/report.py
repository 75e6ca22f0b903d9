"""A model's own page: its figures and what they mean, how it does by class, and its worst mistakes."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ...data.images.locations import locations_of
from ...pipeline.display.pages import data_url, thumbnail, write_page
from ...pipeline.files import atomic
from . import curves
from .folder import MEANINGS, Card
from .metrics import Predictions, tally, top

Origin = Literal["human", "held out", "trained on"]
"""Where the labels of a measurement come from, which says how far its figures can be trusted."""

_WORST, _CONFUSIONS, _EXAMPLES = 24, 12, 4


class Mistakes(NamedTuple):
    """For each image that got a wrong class: its row, its true class or -1, the wrong one, and its score."""

    row: np.ndarray
    true: np.ndarray
    guess: np.ndarray
    score: np.ndarray


def write(
    folder: Path,
    card: Card,
    history: curves.History,
    origin: Origin,
    locations: pa.Table,
    predictions: Predictions,
    measured: dict[str, float],
) -> None:
    """`locations` has the image of each row of the predictions."""
    plot = curves.plot(history)
    with atomic(folder / "metrics.png") as partial:
        partial.write_bytes(plot)
    names = [*(spec.name for spec in card.classes), "none of the classes"]
    (hits, guessed, true), mistakes = _outcomes(predictions, card.multi_label)
    classes = [
        {
            "name": names[c],
            "images": true[c],
            "recall": hits[c] / true[c],
            "precision": hits[c] / max(guessed[c], 1),
        }
        for c in np.flatnonzero(true)
    ]

    def pictured(places: np.ndarray) -> list[dict[str, Any]]:
        found = locations_of(locations.take(mistakes.row[places]))
        return [
            {"url": thumbnail(location), "true": names[true], "guess": names[guess], "score": score}
            for location, (_, true, guess, score) in zip(
                found, zip(*(x[places] for x in mistakes), strict=True), strict=True
            )
        ]

    surest_first = np.argsort(-mistakes.score, kind="stable")
    pair = (mistakes.true % len(names) * len(names) + mistakes.guess)[surest_first]
    pairs, times = np.unique(pair, return_counts=True)
    confusions = [
        {"times": times[n], "examples": pictured(surest_first[pair == pairs[n]][:_EXAMPLES])}
        for n in np.argsort(-times, kind="stable")[:_CONFUSIONS]
    ]
    write_page(
        folder / "report.html",
        Path(__file__).with_name("templates") / "model.html",
        name=folder.name,
        card=card,
        epochs=len(history),
        labels=origin,
        images=len(locations),
        measured=measured,
        meanings=MEANINGS,
        plot=data_url(plot, "image/png"),
        classes=sorted(classes, key=lambda row: row["recall"]),
        worst=pictured(surest_first[:_WORST]),
        confusions=confusions,
    )


def _outcomes(predictions: Predictions, multi_label: bool) -> tuple[np.ndarray, Mistakes]:
    """Each class's tally, and the mistakes. An image of a class is held to its best class, known or not."""
    by_class, parts, start = np.zeros((3, predictions.truth.shape[1]), np.int64), [], 0
    for truth, found in predictions:
        in_a_class = np.asarray(truth.any(axis=1))
        guess = (
            found.chosen if multi_label else np.where(in_a_class[:, None], top(found.scores, 1), found.chosen)
        )
        by_class += tally(truth, guess)
        rows = np.flatnonzero((guess & ~truth).any(axis=1))
        wrong_scores = np.where(guess & ~truth, found.scores, -1)[rows]
        true = np.where(in_a_class, (truth * 1 + (truth & ~guess)).argmax(axis=1), -1)[
            rows
        ]  # a missed one first
        parts.append((start + rows, true, wrong_scores.argmax(axis=1), wrong_scores.max(axis=1)))
        start += len(truth)
    return by_class, Mistakes(*map(np.concatenate, zip(*parts, strict=True)))
