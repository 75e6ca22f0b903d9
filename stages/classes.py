"""What each class means: as the classes table says, with the edits that a person has made since."""

import logging
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from ..data.classes import definitions
from ..data.classes.specs import ClassSettings, ClassSpec, read_classes
from ..data.errors import some
from ..data.settings import DataSettings
from ..pipeline import inputs, tables
from ..pipeline.files import digest, fingerprint
from ..pipeline.stage import Context, Counts, Job, Stage
from .feedback import edits
from .feedback.answer import Answer
from .feedback.store import Store
from .feedback.upkeep import keep_up

_EDITS = "the edits"
TRIED_EDITS = "tried edits"
"""In a job's memo, those that hold in place of the stored ones."""

log = logging.getLogger(__name__)


def specs_of(classes: pa.Table) -> list[ClassSpec]:
    return [
        ClassSpec(row["name"], row["synset"], row["definition"], tuple(row["unlike"]), tuple(row["queries"]))
        for row in classes.to_pylist()
    ]


def _compute(context: Context) -> Counts:
    job, listed = context.job, context.read(tables.CLASSES)
    before = [] if job.run.fault(tables.GIVEN_MEANINGS) else specs_of(job.run.read(tables.GIVEN_MEANINGS))
    given, standing = _given(job, specs_of(listed), before), _edits(job)
    edited = edits.applied(given, standing)
    if overruled := edits.overruled(before, given, edited):
        log.warning(
            f"The classes table has changed for {some(overruled)}, but your edits in the run win. "
            "Undo them to let the table hold."
        )
    meant = map(context.settings(ClassSettings).applied_to, edited)
    origin, shared = (
        str(job.inputs.classes or job.inputs.data),
        {"multi_label": listed["multi_label"][0].as_py()},
    )
    for table, specs in {
        tables.GIVEN_MEANINGS: given,
        tables.MEANINGS: definitions.resolve(list(meant), origin),
    }.items():
        context.write(table, pa.Table.from_pylist([asdict(spec) | shared for spec in specs], table.schema))
    return {"classes": len(given), "edits": len(standing)}


def _given(job: Job, listed: list[ClassSpec], before: list[ClassSpec]) -> list[ClassSpec]:
    """What was last read of a table that is gone still serves."""
    if (file := job.inputs.classes) is None:
        return listed
    now = read_classes(file, job.settings(DataSettings).encoding) if file.exists() else before
    by_name = {spec.name: spec for spec in now}
    return [replace(by_name.get(spec.name, spec), queries=spec.queries) for spec in listed]


def _edits(job: Job) -> list[Answer]:
    return list(job.memo[TRIED_EDITS]) if TRIED_EDITS in job.memo else Store(job.run).edits()


def _digest_of_edits(job: Job) -> str | None:
    found = [(edit.action, edit.label, edit.text) for edit in _edits(job)]
    return digest(found) if found else None


def _outside(job: Job) -> dict[str, Any]:
    file, record = job.inputs.classes, job.run.record(STAGE.name)
    last = record and record.inputs.get(inputs.CLASSES)
    return {
        inputs.CLASSES: file and (fingerprint(file) if file.exists() else last),
        _EDITS: _digest_of_edits(job),
    }


def _new_edits(job: Job) -> str | None:
    record = job.run.record(STAGE.name)
    is_applied = (record and record.inputs.get(_EDITS)) == _digest_of_edits(job)
    return None if is_applied else "what a class means was edited"


STAGE = Stage(
    "classes",
    _compute,
    settings=[ClassSettings],
    reads={tables.CLASSES: tables.CLASSES.columns},
    outside=_outside,
    superseded=_new_edits,
    prepare=lambda job: keep_up(job.run),
)
