"""A model's own page: its accuracy, what would help most, how it does by class, and its worst mistakes."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...data.errors import some
from ...data.fetching import public_name
from ...data.images.locations import locations_of
from ...pipeline import artifacts
from ...pipeline.display.pages import data_url, rendered, thumbnail, write_page
from ...pipeline.files import atomic, write_text
from . import curves
from .folder import BASES, MEANINGS, Card, ModelFolder
from .metrics import Predictions
from .mistakes import Mistakes, Outcomes, outcomes_of

TEMPLATES = Path(__file__).with_name("templates")
_EVALUATION = re.compile(r"(?<=<!-- evaluation -->).*?(?=<!-- end -->)", re.DOTALL)
_PICTURES, _CONFUSIONS, _SIDE = 24, 12, 320
_FEW_IMAGES, _WEAK, _MANY_STRANGERS = 30, 0.85, 0.2


class Measurement(NamedTuple):
    basis: str
    """A key of `BASES`."""
    images: pa.Table
    """The id and the location of each row of the predictions."""
    predictions: Predictions
    figures: dict[str, float]


def write(
    folder: ModelFolder, card: Card, history: curves.History, measured: Measurement | None, sizes: np.ndarray
) -> None:
    """`sizes` are the numbers of training images of the classes."""
    plots = curves.plots(history)
    with atomic(folder.path / "metrics.png") as partial:
        curves.side_by_side(plots.values()).save(partial, "PNG")
    findings = measured and _findings(card, measured)
    if findings:
        artifacts.write_table(folder.by_class, pa.Table.from_pylist(findings["classes"]))
    write_page(
        folder.report,
        TEMPLATES / "model.html",
        name=folder.path.name,
        card=card,
        epochs=len(history),
        found=findings,
        advice=_advice(card, findings or {}, sizes),
        plots={title: data_url(plot, "image/png") for title, plot in plots.items()},
    )


def add_evaluation(folder: ModelFolder, card: Card, measured: Measurement) -> None:
    """It takes the place of the last one. A folder without a report, or a read-only one, stays as it is."""
    with suppress(OSError):
        if _EVALUATION.search(page := folder.report.read_text(encoding="utf-8")):
            part = rendered(TEMPLATES / "evaluation.html", card=card, found=_findings(card, measured))
            write_text(folder.report, _EVALUATION.sub(lambda _: part, page, count=1))


def _findings(card: Card, measured: Measurement) -> dict[str, Any]:
    names = [spec.name for spec in card.classes]
    outcomes: Outcomes = outcomes_of(measured.predictions, card.multi_label)
    words = [*names, "none of the classes"]

    def pictured(mistakes: Mistakes) -> dict[str, Any]:
        shown = mistakes.at(np.arange(min(len(mistakes.row), _PICTURES)))
        images = measured.images.take(shown.row)
        pictures = zip(images["id"].to_pylist(), locations_of(images), *shown[1:], strict=True)
        return {
            "count": len(mistakes.row),
            "pictures": [
                {
                    "id": id_,
                    "file": public_name(place),
                    "url": thumbnail(place, _SIDE),
                    "label": words[label],
                    "score": score,
                    "true": words[true],
                }
                for id_, place, label, score, true in pictures
            ],
        }

    pairs = [] if card.multi_label else outcomes.confusions()
    in_a_class = int((measured.predictions.truth.sum(axis=1) > 0).sum())
    return {
        "basis": measured.basis,
        "source": BASES[measured.basis],
        "in_a_class": in_a_class,
        "strangers": len(measured.images) - in_a_class,
        "figures": measured.figures,
        "meanings": MEANINGS,
        "classes": outcomes.by_class(names),
        "given": pictured(outcomes.given),
        "missed": pictured(outcomes.missed),
        "pairs": len(pairs),
        "confusions": [
            {
                "true": words[pair.true[0]],
                "label": words[pair.label[0]],
                "times": len(pair.row),
                "of_a_class": pair.true[0] >= 0,
            }
            for pair in pairs[:_CONFUSIONS]
        ],
    }


def _advice(card: Card, findings: dict[str, Any], sizes: np.ndarray) -> list[str]:
    size_of, advice = dict(zip((spec.name for spec in card.classes), sizes.tolist(), strict=True)), []
    for row in findings.get("classes", [])[:3]:
        if row["images"] and row["recall"] < _WEAK:
            advice.append(
                f"Add images of {row['name']}. It learned from {size_of[row['name']]:,} of them, "
                f"and finds {row['recall']:.0%}."
            )
    if few := [name for name, size in size_of.items() if size < _FEW_IMAGES]:
        advice.append(f"Scrape more for the classes that have under {_FEW_IMAGES} images: {some(few)}.")
    if pair := next((x for x in findings.get("confusions", []) if x["of_a_class"] and x["times"] > 2), None):
        advice.append(f"Check the labels of {pair['true']} and {pair['label']}, which it confuses most.")
    if findings.get("figures", {}).get("strangers_labelled", 0) > _MANY_STRANGERS and not card.multi_label:
        advice.append(
            "Give it a folder of what it should refuse, as train.negatives, or raise train.unknown_share."
        )
    if findings.get("basis") != "human":
        advice.append("Measure it on some images that a person has labelled.")
    return advice
