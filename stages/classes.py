"""What each class means: as the classes table says, with the edits that a person has made since."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from ..data.classes import definitions, rivals, wordnet
from ..data.classes.regrouping import regrouped
from ..data.classes.specs import ClassSettings, ClassSpec, label_key, read_classes
from ..data.errors import some
from ..data.settings import DataSettings
from ..pipeline import inputs, tables
from ..pipeline.files import fingerprint
from ..pipeline.stage import Context, Counts, Job, Stage

log = logging.getLogger(__name__)


def specs_of(classes: pa.Table) -> list[ClassSpec]:
    return list(map(ClassSpec.of_row, classes.to_pylist()))


def as_given(job: Job, listed: list[ClassSpec]) -> list[ClassSpec]:
    """With the words that the classes table has now. What was last read of one that is gone still serves."""
    if (file := job.inputs.classes) is None:
        return listed
    now = _last_given(job)
    if file.exists():
        now = regrouped(read_classes(file, job.settings(DataSettings).encoding), job.regroupings(job.run))
    by_name = {spec.name: spec for spec in now}
    return [replace(by_name.get(spec.name, spec), queries=spec.queries) for spec in listed]


def table_fingerprint(job: Job) -> dict[str, Any]:
    file, record = job.inputs.classes, job.run.record(STAGE.name)
    last = record and record.inputs.get(inputs.CLASSES)
    return {inputs.CLASSES: file and (fingerprint(file) if file.exists() else last)}


def _compute(context: Context) -> Counts:
    job, listed = context.job, context.read(tables.CLASSES)
    given = as_given(job, specs_of(listed))
    edited = _edited(given, context.read(tables.EDITS))
    if overruled := _overruled(_last_given(job), given, edited):
        log.warning(
            f"The classes table has changed for {some(overruled)}, but your edits in the run win. "
            "Undo them to let the table hold."
        )
    meant = list(map(context.settings(ClassSettings).applied_to, edited))
    resolved = definitions.resolve(meant, str(job.inputs.classes or job.inputs.data))
    _say_what_was_understood(resolved)
    shared = {"multi_label": listed["multi_label"][0].as_py()}
    for table, specs in {tables.GIVEN_MEANINGS: given, tables.MEANINGS: resolved}.items():
        context.write(table, pa.Table.from_pylist([asdict(spec) | shared for spec in specs], table.schema))
    return {"classes": len(given)}


def _say_what_was_understood(classes: Sequence[ClassSpec]) -> None:
    for spec in (spec for spec in classes if spec.all_but):
        log.warning(
            f"'{spec.name}' is taken as the class for all but {some(spec.all_but)}, so only those are wrong "
            "in it. The column all_but of the classes table can say otherwise."
        )
    for rival in dict.fromkeys(x for spec in classes for x in spec.unlike if rivals.is_reworded(x)):
        dropped = (f"anything but {x.medium}" if x.medium else str(x) for x in rivals.terms(rival))
        log.warning(f"The unlike '{rival}' is taken to mean: drop {', and '.join(dropped)}.")


def _last_given(job: Job) -> list[ClassSpec]:
    return [] if job.run.fault(tables.GIVEN_MEANINGS) else specs_of(job.run.read(tables.GIVEN_MEANINGS))


def _edited(classes: Sequence[ClassSpec], edits: pa.Table) -> list[ClassSpec]:
    """What all classes are unlike comes on top of each one's own. No edit makes a class unlike itself."""
    by_name = {row["label"]: row for row in edits.to_pylist()}
    shared = by_name[""]["unlike"] if "" in by_name else []

    def edited(spec: ClassSpec) -> ClassSpec:
        edit = by_name.get(spec.name, {})
        if (text := edit.get("definition")) is not None:
            is_sense = wordnet.is_synset(text)
            spec = replace(spec, synset=text if is_sense else spec.synset)
            spec = replace(spec, definition=None if is_sense else text or None)
        if (medium := edit.get("medium")) is not None:
            spec = replace(spec, medium=medium or None)
        own = spec.unlike if edit.get("unlike") is None else ()
        added = (x for x in [*(edit.get("unlike") or ()), *shared] if label_key(x) not in spec.keys)
        return replace(spec, unlike=tuple(dict.fromkeys([*own, *added])))

    return list(map(edited, classes))


def _overruled(
    before: Sequence[ClassSpec], given: Sequence[ClassSpec], edited: Sequence[ClassSpec]
) -> list[str]:
    """The classes in which a change of the classes table has no effect, because of an edit."""
    last = {spec.name: spec for spec in before}

    def is_overruled(old: ClassSpec, new: ClassSpec, meant: ClassSpec) -> bool:
        meanings = [(spec.synset, spec.definition, spec.medium) for spec in (old, new, meant)]
        has_lost_terms = old.unlike != new.unlike and not set(new.unlike) <= set(meant.unlike)
        return has_lost_terms or meanings[0] != meanings[1] != meanings[2]

    both = zip(given, edited, strict=True)
    return [new.name for new, meant in both if is_overruled(last.get(new.name, new), new, meant)]


STAGE = Stage(
    "classes",
    _compute,
    settings=[ClassSettings],
    reads={tables.CLASSES: tables.CLASSES.columns, tables.EDITS: tables.EDITS.columns},
    outside=table_fingerprint,
)
