"""RUN/feedback.sqlite, which holds all of a person's work."""

import json
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...data.errors import CaproError
from ...pipeline.files import digest
from ...pipeline.run import Run
from .answer import EDITS, Answer, Origin
from .identity import Lineage

_SCHEMA = [
    """CREATE TABLE IF NOT EXISTS actions (
        call TEXT PRIMARY KEY,
        undone INTEGER,  -- null while it stands; higher for a later undo
        is_next INTEGER NOT NULL DEFAULT 0  -- whether a plain redo may take it
    )""",
    """CREATE TABLE IF NOT EXISTS answers (
        id TEXT, action TEXT, label TEXT, class_id TEXT, call TEXT REFERENCES actions, pictures TEXT,
        dropped_as TEXT, origin TEXT, spreads INTEGER, "order" INTEGER PRIMARY KEY, text TEXT,
        audit INTEGER, place INTEGER, notes TEXT
    )""",
    "CREATE INDEX IF NOT EXISTS answers_by_call ON answers (call)",
    "CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, json TEXT)",
    "CREATE TABLE IF NOT EXISTS tables (name TEXT PRIMARY KEY, parquet BLOB)",
]
_FIELDS = [field.name for field in fields(Answer)]
_ANSWERS = "SELECT answers.* FROM answers JOIN actions USING (call)"
_IS_EDIT = f"action IN {EDITS}"


@dataclass(frozen=True)
class Action:
    """The answers that were given together."""

    call: str
    answers: list[Answer]
    is_undone: bool = False


class Store:
    """Answers and edits are rows. Audits, the classes' ids and the files that were taken are named records.

    Runs often lie on NFS, where SQLite's locks and its write-ahead log cannot be trusted. So it keeps the
    rollback journal, and every transaction holds the run's own lock for answers.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self._open: sqlite3.Connection | None = None

    def exists(self) -> bool:
        return self.run.found(self.run.store).exists()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is stored whole, or not at all. One inside another is part of it."""
        if self._open:
            yield
            return
        with self._connected() as database, database:
            database.execute("BEGIN IMMEDIATE")
            for statement in _SCHEMA:
                database.execute(statement)
            self._open = database
            try:
                yield
            finally:
                self._open = None

    # Answers and edits

    def answers(self) -> list[Answer]:
        """The standing ones, the latest last."""
        return self._answers(f"undone IS NULL AND NOT {_IS_EDIT}")

    def edits(self) -> list[Answer]:
        return self._answers(f"undone IS NULL AND {_IS_EDIT}")

    def answers_to_audit(self, number: int) -> list[Answer]:
        return self._answers("undone IS NULL AND audit = ?", number)

    def everything(self) -> list[Answer]:
        """Answers and edits, standing or undone."""
        return self._answers("TRUE")

    def version(self, *, of_edits: bool) -> str | None:
        """A digest of the standing answers, or of the standing edits."""
        kind = _IS_EDIT if of_edits else f"NOT {_IS_EDIT}"
        rows = f"answers JOIN actions USING (call) WHERE undone IS NULL AND {kind}"
        calls = self._select(f'SELECT call, max("order") FROM {rows} GROUP BY call ORDER BY 2')
        return digest(calls) if calls else None

    def versions(self) -> list[str | None]:
        return [self.version(of_edits=True), self.version(of_edits=False)]

    def was_edited(self) -> bool:
        return bool(self._select(f"SELECT 1 FROM answers WHERE {_IS_EDIT} LIMIT 1"))

    def action(self, call: str) -> Action | None:
        for (undone,) in self._select("SELECT undone FROM actions WHERE call = ?", call):
            return Action(call, self._answers("call = ?", call), undone is not None)
        return None

    def actions(self) -> list[Action]:
        """Standing or undone, the latest last."""
        by_call, undone = defaultdict(list), self.undone_calls()
        for answer in self.everything():
            by_call[answer.call].append(answer)
        return [Action(call, answers, call in undone) for call, answers in by_call.items()]

    def last_call(self, besides: Collection[str] = ()) -> str:
        """Of the standing actions. It is empty if there is none."""
        others = f"call NOT IN ({', '.join('?' * len(besides))})"
        rows = self._select(
            f'{_ANSWERS} WHERE undone IS NULL AND {others} ORDER BY "order" DESC LIMIT 1', *besides
        )
        return _answer(rows[0]).call if rows else ""

    def undone_calls(self) -> set[str]:
        return {call for (call,) in self._select("SELECT call FROM actions WHERE undone IS NOT NULL")}

    def add(self, call: str, given: Sequence[Answer]) -> Action:
        """One that has the id of a stored action, or says what the last one says, is that action again."""
        if not given:
            return self.action(call) or Action(call, [])
        with self.transaction():
            given, last = self.with_class_ids(given), self.action(self.last_call())
            if same := self.action(call) or (last if last and _repeats(given, last.answers) else None):
                return same
            self._execute("UPDATE actions SET is_next = 0")
            return Action(call, self.insert(replace(answer, call=call) for answer in given))

    def with_class_ids(self, answers: Sequence[Answer]) -> list[Answer]:
        lineage = self.lineage()
        known = len(lineage.classes)
        found = lineage.with_ids(answers)
        if len(lineage.classes) > known:
            self.put("classes", lineage.model_dump())
        return found

    def insert(self, answers: Iterable[Answer]) -> list[Answer]:
        """After all others. Each names its call."""
        with self.transaction():
            [(highest,)] = self._select('SELECT coalesce(max("order"), 0) FROM answers')
            numbered = [replace(answer, order=order) for order, answer in enumerate(answers, highest + 1)]
            for answer in numbered:
                cells = vars(answer) | {"notes": json.dumps(answer.notes)}
                self._execute("INSERT OR IGNORE INTO actions (call) VALUES (?)", answer.call)
                self._execute(f"INSERT INTO answers VALUES ({', '.join('?' * len(cells))})", *cells.values())
        return numbered

    def set_notes(self, order: int, notes: dict[str, str]) -> None:
        self._execute('UPDATE answers SET notes = ? WHERE "order" = ?', json.dumps(notes), order)

    def undo(self, call: str) -> Action:
        with self.transaction():
            action = self.action(call)
            if action is None:
                raise CaproError("There is nothing to undo.")
            turn = "(SELECT coalesce(max(undone), 0) + 1 FROM actions)"
            self._execute(f"UPDATE actions SET undone = {turn}, is_next = 1 WHERE call = ?", action.call)
        return replace(action, is_undone=True)

    def redo(self, call: str | None = None) -> Action:
        """By default the action that was last undone, unless a new one has come since."""
        with self.transaction():
            waiting = self._select("SELECT call FROM actions WHERE is_next ORDER BY undone DESC LIMIT 1")
            action = self.action(call or (waiting[0][0] if waiting else ""))
            if action is None:
                raise CaproError("There is nothing to redo.")
            self._execute("UPDATE actions SET undone = NULL, is_next = 0 WHERE call = ?", action.call)
        return replace(action, is_undone=False)

    def bar_redo(self, call: str) -> None:
        """Only a redo that names it can give this action again."""
        self._execute("UPDATE actions SET is_next = 0 WHERE call = ?", call)

    # Records

    def lineage(self) -> Lineage:
        return Lineage.model_validate(self.get("classes") or {})

    def get(self, name: str) -> Any:
        rows = self._select("SELECT json FROM records WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def starting_with(self, prefix: str) -> dict[str, Any]:
        """The records whose names do, under the rest of their names."""
        rows = self._select("SELECT * FROM records WHERE substr(name, 1, ?) = ?", len(prefix), prefix)
        return {name.removeprefix(prefix): json.loads(value) for name, value in rows}

    def put(self, name: str, value: Any) -> None:
        self._execute("REPLACE INTO records VALUES (?, ?)", name, json.dumps(value))

    def get_table(self, name: str) -> pa.Table | None:
        rows = self._select("SELECT parquet FROM tables WHERE name = ?", name)
        return pq.ParquetFile(pa.BufferReader(rows[0][0])).read() if rows else None

    def put_table(self, name: str, table: pa.Table) -> None:
        pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
        self._execute("REPLACE INTO tables VALUES (?, ?)", name, sink.getvalue().to_pybytes())

    # SQL

    def _answers(self, condition: str, *values: object) -> list[Answer]:
        return list(map(_answer, self._select(f'{_ANSWERS} WHERE {condition} ORDER BY "order"', *values)))

    def _select(self, query: str, *values: object) -> list[Any]:
        if self._open:
            return self._open.execute(query, values).fetchall()
        if not self.exists():
            return []
        with self._connected() as database:
            # The file has no tables if its first transaction failed.
            has_tables = database.execute("SELECT 1 FROM sqlite_master").fetchone()
            return database.execute(query, values).fetchall() if has_tables else []

    def _execute(self, statement: str, *values: object) -> None:
        with self.transaction():
            self._select(statement, *values)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self.run.answers_lock():
            file = self.run.found(self.run.store)
            try:
                with closing(sqlite3.connect(file, isolation_level=None)) as database:
                    yield database
            except sqlite3.OperationalError as error:
                raise CaproError(f"{file} cannot be used: {error}. Check its disk and its rights.") from None
            except sqlite3.DatabaseError:
                raise CaproError(
                    f"{file} is damaged. Restore it. Or move it and corrections.csv away, clean the run, "
                    "and give corrections.csv to `capro correct`."
                ) from None


def new_call() -> str:
    return f"call-{uuid.uuid4().hex[:16]}"


def _answer(row: Sequence[Any]) -> Answer:
    cells = dict(zip(_FIELDS, row, strict=True))
    cells.update(origin=Origin(cells["origin"]), spreads=bool(cells["spreads"]))
    return Answer(**cells | {"notes": json.loads(cells["notes"])})


def _repeats(given: Sequence[Answer], stored: Sequence[Answer]) -> bool:
    def said(answer: Answer) -> tuple[object, ...]:
        subject = answer.id, answer.pictures, answer.class_id, answer.audit
        return *subject, answer.action, answer.spreads, answer.text

    return list(map(said, given)) == list(map(said, stored))
