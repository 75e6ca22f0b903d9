"""Keeping the stored ids of the classes in step with the run."""

import logging

import pyarrow as pa

from ...data.classes.regrouping import Regrouping
from ...data.classes.specs import former_names
from ...data.errors import some
from ...data.settings import DataSettings
from ...pipeline import tables
from ...pipeline.stage import Job
from ..classes import as_given, specs_of
from . import identity
from .answer import REGROUP
from .identity import Lineage, Present, Signature
from .store import Store

ROW_COLUMNS = ["content", "labels"]
_SIGNATURES = "signatures"

log = logging.getLogger(__name__)


def present(job: Job, classes: pa.Table, rows: pa.Table) -> Present:
    """From the two tables of `ingest`, and the classes table as it is now."""
    file, encoding = job.inputs.classes, job.settings(DataSettings).encoding
    was = former_names(file, encoding) if file and file.exists() else {}
    store = Store(job.run)
    undone = store.undone_calls()
    for edit in (edit for edit in store.everything() if edit.action == REGROUP):
        change = Regrouping.model_validate_json(edit.text)
        now, before = (
            (change.sources, change.targets) if edit.call in undone else (change.targets, change.sources)
        )
        was |= {name: [*was.get(name, []), *before] for name in now}
    return Present(as_given(job, specs_of(classes)), rows, was)


def followed(store: Store, now: Present) -> Lineage:
    """It raises `UnclearClasses`, and stores nothing."""
    answered = {answer.class_id for answer in store.everything()}
    return identity.follow(store.lineage(), signatures_in(store), now, answered)


def follow(store: Store, now: Present) -> None:
    with store.transaction():
        before, after, signatures = store.lineage(), followed(store, now), signatures_in(store)
        signatures |= {after.ids[name]: signature for name, signature in now.signatures().items()}
        write(store, after, signatures)
        answered = {answer.class_id for answer in store.everything()}
    moves = [
        f"'{before.name_of(id_)}' is now '{' and '.join(known.now)}'"
        for id_, known in after.classes.items()
        if id_ in answered and known.now and known.now != before.classes[id_].now
    ]
    if moves:
        log.warning(f"Answers and edits follow their classes: {some(moves)}.")


def begin(store: Store) -> None:
    """Note what each class is, before the first answer about it."""
    run = store.run
    table = tables.CLASSES if run.fault(tables.GIVEN_MEANINGS) else tables.GIVEN_MEANINGS
    if store.get(_SIGNATURES) is None and not (run.fault(table) or run.fault(tables.ROWS)):
        follow(store, Present(specs_of(run.read(table)), run.read(tables.ROWS, ROW_COLUMNS), {}))


def write(store: Store, lineage: Lineage, signatures: dict[str, Signature]) -> None:
    store.put("classes", lineage.model_dump())
    store.put(_SIGNATURES, {id_: x.model_dump() for id_, x in signatures.items() if id_ in lineage.classes})


def signatures_in(store: Store) -> dict[str, Signature]:
    return {id_: Signature(**stored) for id_, stored in (store.get(_SIGNATURES) or {}).items()}


def check_classes(job: Job, classes: pa.Table, rows: pa.Table) -> None:
    """Before new rows replace those by which the classes of a person's answers are known."""
    if (store := Store(job.run)).exists():
        followed(store, present(job, classes, rows.select(ROW_COLUMNS)))
