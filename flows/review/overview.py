"""The run as a whole: its counts, its precision, and its classes by their need of attention."""

from typing import Any

import pyarrow as pa

from ...pipeline import artifacts
from ...stages.feedback.answer import Origin
from ...stages.feedback.findings import Findings
from ...stages.judge.doubts import DOUBTS
from ...stages.verdict.classes import UNAUDITED, by_need, expected_precision
from ...stages.verdict.manifest import VERDICTS
from ...train import DEFAULT_NAME
from . import unlabelled
from .served_run import ServedRun

_RECENT, _FEW = 24, 2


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
        "version": snapshot.version,
        "progress": progress(served),
    }


def progress(served: ServedRun) -> dict[str, Any]:
    """Answers are no longer worth their time once the latest ones hardly differ from the scores."""
    store, pairs = served.session.store, served.current().cleaning.pairs
    answers = store.answers()
    recent = [x for x in answers if x.origin == Origin.QUESTION][-_RECENT:]
    said = pa.table(
        {
            name: pa.array([getattr(x, name) for x in recent], pa.string())
            for name in ("id", "label", "action")
        }
    )
    both = said.join(pairs.select(["id", "label", "score"]), ["id", "label"], join_type="inner").to_pandas()
    surprises = ((both["score"] >= 0.5) != (both["action"] == "keep")).sum()
    return {
        "answers": len(answers),
        "edits": len(store.edits()),
        "is_settled": bool(len(recent) == _RECENT and surprises <= _FEW),
        "has_model": (served.run.model(DEFAULT_NAME) / "model.json").exists(),
    }
