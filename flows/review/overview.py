"""The run as a whole: its counts, its precision, and its classes by their need of attention."""

from typing import Any

from ...pipeline import artifacts
from ...stages.feedback.findings import Findings
from ...stages.judge.doubts import DOUBTS
from ...stages.verdict.classes import UNAUDITED, by_need, expected_precision
from ...stages.verdict.manifest import VERDICTS
from . import unlabelled
from .served_run import ServedRun


def overview(served: ServedRun) -> dict[str, Any]:
    snapshot = served.current()
    cleaning, counts = snapshot.cleaning, artifacts.tally(snapshot.manifest["verdict"])
    classes = [
        row | {"definition": definition, "separation": None}
        for row, definition in zip(snapshot.classes, cleaning.definitions, strict=True)
    ]
    unseen, findings = unlabelled.statuses(snapshot)[1], Findings(served.run)
    waiting = int((unseen == "unseen").sum())
    counts["drop"] = counts.get("drop", 0) - waiting
    return {
        "name": served.run.path.name,
        "notice": served.notice,
        "verdicts": {verdict: counts.get(verdict, 0) for verdict in VERDICTS},
        "expected_precision": expected_precision(classes),
        "unaudited": UNAUDITED,
        "audited": findings.describe(),
        "multi_label": cleaning.multi_label,
        "classes": by_need(classes),
        "unlabelled": {"all": len(unseen), "waiting": waiting},
        "doubts": {code: doubt._asdict() for code, doubt in DOUBTS.items()},
        "has_sight": cleaning.has_sight,
    }
