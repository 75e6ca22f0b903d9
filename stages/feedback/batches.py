"""Storing a table of answers. A file that is given again, as by a Makefile, overrules no later answer."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ...data.classes.regrouping import Regrouping
from ...data.classes.specs import label_key
from ...data.errors import CaproError
from . import edits, origins, readable_copy, ties, tracking
from .answer import REGROUP, WORDS, Answer, ClassNames
from .forms import Batch
from .store import Action, Store, new_call

FILES = "file/"
"""The records of what each file held when it was last given."""

log = logging.getLogger(__name__)


class Taken(NamedTuple):
    id: str
    action: str
    label: str
    class_id: str
    call: str
    """The action that stored the row."""


def store_batch(store: Store, batch: Batch, spread: bool = True, is_standing: bool = False) -> Action:
    """Check the answers, and store as one action those that the run has not taken before.

    A batch `is_standing` if it comes with every cleaning. Then not even an undo makes its answers new.
    """
    run, call = store.run, new_call()
    given = batch.in_run(run).answers
    name = os.path.relpath(batch.path, run.path) if batch.is_file else str(batch.path)
    with store.transaction():
        tracking.begin(store)
        originals = readable_copy.originals(store, given)
        is_remembered = (batch.is_file or is_standing) and not any(originals)
        calls = [answer.call if answer else None for answer in originals]
        if is_remembered:
            calls = _calls(store, name, given, is_standing)
        undone = set() if is_standing else store.undone_calls()
        calls = [None if earlier in undone else earlier for earlier in calls]
        new = [answer for answer, earlier in zip(given, calls, strict=True) if earlier is None]

        answers = _checked(store, new, batch)
        action = store.add(call, [replace(answer, spreads=answer.spreads and spread) for answer in answers])
        if is_remembered:
            ids = store.lineage().ids
            rows = [
                Taken(*x.words, ids.get(x.label, ""), action.call if earlier is None else earlier)
                for x, earlier in zip(given, calls, strict=True)
            ]
            store.put(FILES + name, rows)
        if batch.is_file and run.corrections.exists() and batch.path.samefile(run.corrections):
            _take_the_copy(store, originals, is_unedited=not new)
    if not given:
        log.warning(f"{batch.path}: no row has an action, so nothing was stored.")
    elif not new or action.call != call:
        level = logging.INFO if is_standing else logging.WARNING
        log.log(level, f"The run has the answers in {batch.path} already, so they change nothing.")
    return action


def _checked(store: Store, new: Sequence[Answer], batch: Batch) -> list[Answer]:
    answers = ties.checked(store.run.read, new, batch.path)
    for edit in (answer for answer in answers if answer.is_edit):
        if edit.action == REGROUP:
            try:
                Regrouping.model_validate_json(edit.text)
            except ValueError:
                raise CaproError(
                    f"{batch.path}: the text of a row with the action '{REGROUP}' is damaged."
                ) from None
            continue
        texts = (edit.text if edit.action == action else None for action in WORDS)
        edits.checked(ClassNames([edit.label]), edit.label or None, *texts)
    if notice := ties.about_copies(store.run.read, answers):
        log.warning(notice)
    return origins.traced(store, answers)


def _take_the_copy(store: Store, originals: Sequence[Answer | None], is_unedited: bool) -> None:
    file = store.run.corrections
    if is_unedited:
        readable_copy.warn_of_deleted_rows(store, list(filter(None, originals)), file)
    with suppress(CaproError):  # Its answers were read in `data.encoding`, and its notes cannot be.
        readable_copy.take_notes(store, readable_copy.read(file))
        readable_copy.note_as_taken(store)


def _calls(store: Store, name: str, given: Sequence[Answer], is_standing: bool) -> list[str | None]:
    """For each answer, the action that stored it when the file was last given.

    Under a new name it is known by its content: always if it `is_standing`, and else if the other is gone.
    """
    files, lineage = store.starting_with(FILES), store.lineage()

    def calls_by(stored: list[list[str]]) -> list[str | None]:
        call_of = {
            (row.id, row.action, label_key(label)): row.call
            for row in map(Taken._make, stored)
            for label in (row.label, lineage.name_of(row.class_id) or row.label)
        }
        return [call_of.get((answer.id, answer.action, label_key(answer.label))) for answer in given]

    if name in files:
        return calls_by(files[name])
    for other, stored in files.items():
        may_be_it = len(stored) == len(given) and (is_standing or not (store.run.path / other).exists())
        if may_be_it and None not in (calls := calls_by(stored)):
            return calls
    return [None] * len(given)
