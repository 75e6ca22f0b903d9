"""RUN/corrections.csv: a copy of the standing answers that people can read, edit and give to `correct`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ...data.classes.specs import label_key
from ...data.errors import CaproError
from ...data.spreadsheets import write_sheet
from ...data.tables import column_name, open_table
from ...data.tables.lines import NotText
from ...pipeline.files import atomic, digest_file
from .answer import Answer, is_same_number
from .forms import STORED_HEADER, cells_in, stored_answer_in
from .store import Store

_DIGEST = "corrections.csv"
"""The record of the last version that holds nothing new."""

log = logging.getLogger(__name__)


def read(file: Path) -> list[Answer]:
    """With the rows that have no action, and with each row's cells in the columns that a person added."""
    try:
        table = open_table(file, STORED_HEADER[:3])
        headings = [
            heading if heading and name not in table.columns[:at] else f"{heading} {at + 1}".strip()
            for at, (heading, name) in enumerate(zip(table.headings, table.columns, strict=True))
        ]
        rows = cells_in(replace(table, headings=headings), headings)
    except NotText:
        raise CaproError(f"{file} is not UTF-8 text. Open it, and save it as 'CSV UTF-8'.") from None
    own = [heading for heading in headings if column_name(heading) not in STORED_HEADER]
    return [
        replace(stored_answer_in(cells, where), notes={x: cells[column_name(x)] for x in own})
        for where, cells in rows
    ]


def originals(store: Store, rows: Sequence[Answer]) -> list[Answer | None]:
    """For each row, the stored answer of which it is an unchanged copy, perhaps from before a renaming."""
    lineage, by_call = store.lineage(), defaultdict(list)
    for answer in store.everything() if any(row.call for row in rows) else ():
        by_call[answer.call, answer.pictures, answer.action, answer.text].append(answer)

    def is_about(row: Answer, answer: Answer) -> bool:
        names = (answer.label, lineage.name_of(answer.class_id))
        is_same_class = any(
            label_key(x) == label_key(row.label) or is_same_number(x, row.label) for x in names
        )
        return is_same_class and (row.id == answer.id or is_same_number(row.id, answer.id))

    alike = (by_call.get((row.call, row.pictures, row.action, row.text), []) for row in rows)
    return [
        next((x for x in found if is_about(row, x)), None) for row, found in zip(rows, alike, strict=True)
    ]


def warn_of_deleted_rows(store: Store, copied: Collection[Answer], file: Path) -> None:
    calls, orders = {x.call for x in copied}, {x.order for x in copied}
    if any(x.call in calls and x.order not in orders for x in store.answers()):
        log.warning(f"A row that is deleted from {file} takes no answer back. Undo it, or give another.")


def renew(store: Store) -> None:
    """What a person has typed into it is never written over."""
    file = store.run.corrections
    with store.run.answers_lock():
        if not (store.everything() or file.exists()):
            return
        if file.exists() and digest_file(file) != store.get(_DIGEST) and not _is_absorbed(store, file):
            aside = file.replace(file.with_stem(f"corrections-edited-{digest_file(file)[:8]}"))
            log.warning(
                f"You have edited {file.name}, which is only a copy. Your version is now {aside}. "
                "Give it to `capro correct` to store your changes."
            )
        _write(store, file)
        note_as_taken(store)


def take_notes(store: Store, rows: Sequence[Answer]) -> bool:
    """Store the cells of a person's own columns, and return whether every row that says anything is known."""
    both = list(zip(rows, originals(store, rows), strict=True))
    with store.transaction():
        for row, answer in both:
            if answer and (notes := answer.notes | row.notes) != answer.notes:
                store.set_notes(answer.order, notes)
    return all(answer or not (row.action or row.call or any(row.notes.values())) for row, answer in both)


def note_as_taken(store: Store) -> None:
    store.put(_DIGEST, digest_file(store.run.corrections))


def _is_absorbed(store: Store, file: Path) -> bool:
    try:
        return take_notes(store, read(file))
    except CaproError:
        return False


def _write(store: Store, file: Path) -> None:
    lineage, undone = store.lineage(), store.undone_calls()
    rows = [answer for answer in store.everything() if answer.call not in undone]
    own = list(dict.fromkeys(heading for row in rows for heading in row.notes))
    lines = (
        [
            *(x.id, x.action, lineage.name_of(x.class_id), x.call, x.pictures, x.dropped_as, x.origin.value),
            *("yes" if x.spreads else "no", x.order, x.text, *(x.notes.get(heading, "") for heading in own)),
        ]
        for x in rows
    )
    with atomic(file) as partial:
        write_sheet(partial, [*STORED_HEADER, *own], lines)
