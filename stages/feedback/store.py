"""RUN/corrections.csv, which holds every standing answer, and the actions that were taken back."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ...data.errors import CaproError
from ...data.spreadsheets import write_sheet
from ...data.tables import column_name, open_table
from ...data.tables.lines import NotText
from ...pipeline.files import atomic, digest, digest_file, write_text
from ...pipeline.run import Run
from .answer import EDITS, Answer, Origin
from .forms import answer_in, cells_in

_COLUMNS = [
    "id",
    "action",
    "label",
    "call",
    "pictures",
    "web_labels",
    "dropped_as",
    "origin",
    "spread",
    "order",
    "text",
]

Turn = Literal["undo", "redo"]


@dataclass(frozen=True)
class Action:
    """The answers that were given together."""

    call: str
    answers: list[Answer]
    is_undone: bool = False


class _Undone(BaseModel):
    answers: list[Answer]
    after: int
    """The highest `order` at the time. A new action raises it, and so ends the turn of a plain redo."""


class _Journal(BaseModel):
    """It is written before the answers are, so an entry counts only while they lack its action."""

    undone: dict[str, _Undone] = {}
    unfinished: tuple[Turn, str, int] | None = None
    """The undo or redo of this call was begun, at this highest `order`, and has not reported its end."""


class Store:
    """Each change replaces the file of answers once, so it is made whole or not at all."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def answers(self) -> list[Answer]:
        """The standing ones, the last word last."""
        return [answer for answer in self._standing() if answer.action not in EDITS]

    def edits(self) -> list[Answer]:
        return [answer for answer in self._standing() if answer.action in EDITS]

    def was_edited(self) -> bool:
        """Whether it holds an edit, standing or undone."""
        undone = (answer for entry in self._journal().undone.values() for answer in entry.answers)
        return any(answer.action in EDITS for answer in (*self._rows(), *undone))

    def actions(self) -> list[Action]:
        """Standing or undone, the last action last."""
        with self.run.answers_lock():
            standing, undone = _by_call(self._standing()), self._journal().undone
        found = [Action(call, answers) for call, answers in standing.items()]
        found += [
            Action(call, x.answers, is_undone=True) for call, x in undone.items() if call not in standing
        ]
        return sorted(found, key=lambda action: action.answers[0].order)

    def add(self, call: str, given: Sequence[Answer]) -> Action:
        """One that has the id of a stored action, or says what the last one says, is that action again."""
        with self.run.answers_lock():
            actions = self.actions()
            last = [action for action in actions if not action.is_undone][-1:]
            same = [x for x in actions if x.call == call] or [x for x in last if _repeats(given, x.answers)]
            if same or not given:
                return same[0] if same else Action(call, [])
            first = self._highest() + 1
            numbered = [replace(answer, call=call, order=order) for order, answer in enumerate(given, first)]
            self._write([*self._rows(), *numbered])
        return Action(call, numbered)

    def undo(self, call: str | None = None) -> Action:
        """By default the last action. Until `finish` is called, another undo is this one again."""
        with self.run.answers_lock():
            journal, rows = self._journal(), self._rows()
            standing = _by_call(self._standing())
            call = call or self._unfinished(journal, "undo") or next(reversed(standing), "")
            if call in standing:
                journal.undone.pop(call, None)
                journal.undone[call] = _Undone(answers=standing[call], after=self._highest())
            if call not in journal.undone:
                raise CaproError("There is nothing to undo.")
            self._begin(journal, "undo", call)
            self._write([row for row in rows if row.call != call or not row.action])
        return Action(call, journal.undone[call].answers, is_undone=True)

    def redo(self, call: str | None = None) -> Action:
        """By default the action that was last undone, unless a new one has come since."""
        with self.run.answers_lock():
            journal, standing, highest = self._journal(), _by_call(self._standing()), self._highest()
            waiting = [
                name for name, x in journal.undone.items() if name not in standing and x.after == highest
            ]
            call = call or self._unfinished(journal, "redo") or next(reversed(waiting), "")
            if call in standing:
                return Action(call, standing[call])
            if call not in journal.undone:
                raise CaproError("There is nothing to redo.")
            self._begin(journal, "redo", call)
            self._write([*self._rows(), *journal.undone[call].answers])
        return Action(call, journal.undone[call].answers)

    def finish(self) -> None:
        """The undo or redo has had its effect, so the next one is a new one."""
        with self.run.answers_lock():
            journal, standing = self._journal(), _by_call(self._standing())
            undone = {call: entry for call, entry in journal.undone.items() if call not in standing}
            self._write_journal(_Journal(undone=undone))

    def revise(self, change: Callable[[list[Answer]], list[Answer]]) -> None:
        """Put every answer, standing or undone, as `change` gives it. A second call must change nothing."""
        with self.run.answers_lock():
            journal, rows = self._journal(), self._rows()
            undone = {
                call: _Undone(answers=change(x.answers), after=x.after) for call, x in journal.undone.items()
            }
            if undone != journal.undone:
                self._write_journal(journal.model_copy(update={"undone": undone}))
            if (revised := change(rows)) != rows:
                self._write(revised)

    def _standing(self) -> list[Answer]:
        return [answer for answer in self._rows() if answer.action]

    def _highest(self) -> int:
        undone = (answer for entry in self._journal().undone.values() for answer in entry.answers)
        return max((answer.order for answer in (*self._rows(), *undone)), default=0)

    def _unfinished(self, journal: _Journal, turn: Turn) -> str | None:
        begun = journal.unfinished
        return begun[1] if begun and (begun[0], begun[2]) == (turn, self._highest()) else None

    def _begin(self, journal: _Journal, turn: Turn, call: str) -> None:
        journal.unfinished = turn, call, self._highest()
        self._write_journal(journal)

    def _rows(self) -> list[Answer]:
        file = self.run.corrections
        return list(_read(file, digest_file(file))) if file.exists() else []

    def _write(self, rows: Iterable[Answer]) -> None:
        rows = sorted(rows, key=_turn)
        own = list(dict.fromkeys(heading for row in rows for heading in row.notes))
        lines = (
            [
                *(x.id, x.action, x.label, x.call, x.pictures, x.web_labels, x.dropped_as, x.origin.value),
                *(
                    "yes" if x.spreads else "no",
                    x.order,
                    x.text,
                    *(x.notes.get(heading, "") for heading in own),
                ),
            ]
            for x in rows
        )
        with atomic(self.run.corrections) as partial:
            write_sheet(partial, [*_COLUMNS, *own], lines)

    def _journal(self) -> _Journal:
        file = self.run.undone
        try:
            return _Journal.model_validate_json(file.read_bytes()) if file.exists() else _Journal()
        except ValidationError:
            raise CaproError(f"{file} is damaged. Remove it, and nothing can be redone.") from None

    def _write_journal(self, journal: _Journal) -> None:
        write_text(self.run.undone, journal.model_dump_json() + "\n")


def new_call() -> str:
    return f"call-{uuid.uuid4().hex[:16]}"


def _by_call(answers: Iterable[Answer]) -> dict[str, list[Answer]]:
    found = defaultdict(list)
    for answer in answers:
        found[answer.call].append(answer)
    return dict(found)


def _repeats(given: Sequence[Answer], stored: Sequence[Answer]) -> bool:
    new, old = ([(x.words, x.pictures, x.spreads, x.text) for x in answers] for answers in (given, stored))
    return new == old


def _turn(answer: Answer) -> tuple[int, str]:
    return answer.order, answer.call


@lru_cache(maxsize=1)
def _read(file: Path, version: str) -> tuple[Answer, ...]:
    """With the rows that have no action, since a person may have written in them."""
    try:
        table = open_table(file, _COLUMNS[:3])
        headings = [
            heading if heading and name not in table.columns[:at] else f"{heading} {at + 1}".strip()
            for at, (heading, name) in enumerate(zip(table.headings, table.columns, strict=True))
        ]
        rows = cells_in(replace(table, headings=headings), headings)
    except NotText:
        raise CaproError(f"{file} is not UTF-8 text. Open it, and save it as 'CSV UTF-8'.") from None
    own = [heading for heading in headings if column_name(heading) not in _COLUMNS]
    return tuple(_in_order([_stored_answer(cells, where, own) for where, cells in rows]))


def _stored_answer(cells: dict[str, str], where: str, own: list[str]) -> Answer:
    order, origin = cells.get("order", "").removesuffix(".0"), cells.get("origin", "").lower()
    edit = Answer("", cells["action"].lower(), cells.get("label", ""), text=cells.get("text", ""))
    return replace(
        edit if edit.action in EDITS else answer_in(cells, where),
        call=cells.get("call", "").removesuffix(".0"),
        origin=Origin(origin) if origin in list(Origin) else Origin.PICK,
        spreads=cells.get("spread", "").lower() not in ("no", "false", "0"),
        order=int(order) if order.isdecimal() else 0,
        notes={heading: cells[column_name(heading)] for heading in own},
    )


def _in_order(rows: list[Answer]) -> list[Answer]:
    """Rows without an `order` follow the others. They go by their calls if those are numbers.

    A row that a person added has no call either, and stays after the row above it.
    """
    numbered, loose, above = [row for row in rows if row.order], [], 0
    for row in (row for row in rows if not row.order):
        above = int(row.call) if row.call.isdecimal() else above
        loose.append((above, row))
    first = max((row.order for row in numbered), default=0) + 1
    for order, (above, row) in enumerate(sorted(loose, key=lambda entry: entry[0]), first):
        numbered.append(replace(row, order=order, call=row.call or f"typed-{digest([above, first])}"))
    return sorted(numbered, key=_turn)
