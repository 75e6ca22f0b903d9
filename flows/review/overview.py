"""The run as a whole: its counts, its precision, and its classes by their need of attention."""

from typing import Any

import pyarrow.compute as pc

from ...pipeline import artifacts
from ...stages.feedback.findings import UNAUDITED, Findings
from ...stages.judge.doubts import DOUBTS
from ...stages.verdict.classes import by_need, expected_precision
from ...stages.verdict.manifest import VERDICTS
from .desk import Desk


def overview(desk: Desk) -> dict[str, Any]:
    snapshot = desk.current()
    cleaning, counts = snapshot.cleaning, artifacts.tally(snapshot.manifest["verdict"])
    classes = [
        row | {"definition": definition, "separation": None}
        for row, definition in zip(snapshot.classes, cleaning.definitions, strict=True)
    ]
    return {
        "name": desk.run.path.name,
        "notice": desk.notice,
        "verdicts": {verdict: counts.get(verdict, 0) for verdict in VERDICTS},
        "expected_precision": expected_precision(classes),
        "unaudited": UNAUDITED,
        "audited": Findings(desk.run).describe(),
        "classes": by_need(classes),
        "unlabelled": pc.sum(pc.equal(pc.list_value_length(cleaning.rows["labels"]), 0)).as_py(),
        "doubts": {code: doubt._asdict() for code, doubt in DOUBTS.items()},
        "has_sight": cleaning.has_sight,
    }
