"""The tables that a person fills in: writing them, and reading them as a spreadsheet leaves them."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...data.errors import CaproError, did_you_mean
from ...data.images.locations import content_hash
from ...data.privacy import public_ids
from ...data.settings import DataSettings
from ...data.tables import Table, open_table, text_of
from ...data.tables.memory import MemoryTable, is_in_memory
from ...data.urls import without_secrets
from ...pipeline import artifacts, tables
from ...pipeline.display.roots import roots_of
from ...pipeline.run import Run
from ...pipeline.settings import build
from .answer import ACTIONS, Answer, ClassNames, Origin, is_same_number

HEADER = ["id", "label", "action", "image", "check"]
"""`check` names the image and the class once more, in a way that no spreadsheet changes."""
STORED_HEADER = [
    "id",
    "action",
    "label",
    "call",
    "pictures",
    "dropped_as",
    "origin",
    "spread",
    "order",
    "text",
]
"""Of a run's own corrections.csv."""


def rows_of_form(run: Run, pairs: pa.Table) -> list[list[str | None]]:
    """An id that holds a secret gives way to its public id."""
    rows = run.read(tables.ROWS, ["id", "image"])
    rows = rows.append_column("public_id", public_ids(rows["id"], roots_of(run)))
    asked = artifacts.rows_for(pairs["id"], rows).append_column("label", pairs["label"])
    return [
        [
            row["id"] if without_secrets(row["id"]) == row["id"] else row["public_id"],
            row["label"],
            "",
            row["image"],
            f"row-{_mark(row['id'])}-{_mark(row['label'])[:6]}",
        ]
        for row in asked.to_pylist()
    ]


def answer_in(cells: dict[str, str], where: str) -> Answer:
    action = cells["action"].lower()
    if action and action not in ACTIONS:
        hint = did_you_mean(action, ACTIONS)
        raise CaproError(f"{where}: '{cells['action']}' is not keep, drop, relabel, add or prefer.{hint}")
    if action in ("relabel", "add") and cells.get("suggested"):
        return Answer(cells["id"], action, cells["suggested"])
    if action in ("relabel", "add") and not cells.get("label"):
        raise CaproError(f"{where}: '{action}' needs the new class in the 'label' column.")
    return Answer(cells["id"], action, cells.get("label", ""))


def stored_answer_in(cells: dict[str, str], where: str) -> Answer:
    """From a row of a run's own corrections.csv. In other files, such columns mean something else."""
    order, origin = cells.get("order", "").removesuffix(".0"), cells.get("origin", "").lower()
    edit = Answer("", cells["action"].lower(), cells.get("label", ""), text=cells.get("text", ""))
    return replace(
        edit if edit.is_edit else answer_in(cells, where),
        call=cells.get("call", "").removesuffix(".0"),
        pictures=cells.get("pictures", ""),
        dropped_as=cells.get("dropped_as", ""),
        origin=Origin(origin) if origin in list(Origin) else Origin.PICK,
        spreads=cells.get("spread", "").lower() not in ("no", "false", "0"),
        order=int(order) if order.isdecimal() else 0,
    )


def cells_in(table: Table, optional: list[str]) -> list[tuple[str, dict[str, str]]]:
    """Where each row stands, and its cells under `id`, `action` and such of these columns as there are."""
    columns = [
        table.require(["id"]),
        table.require(["action"]),
        *filter(None, (table.find([x]) for x in optional)),
    ]
    return [
        (table.place(line), {name: text_of(row.get(name)).strip() for name in columns})
        for line, row in table.rows(columns)
    ]


@dataclass(frozen=True)
class Line:
    answer: Answer
    """Its action may be empty."""
    image: str = ""
    check: str = ""


@dataclass(frozen=True)
class Batch:
    """The rows of one file, or of one table in memory."""

    lines: list[Line]
    path: Path
    is_file: bool

    @classmethod
    def read(cls, run: Run, source: Any) -> "Batch":
        if is_in_memory(source):
            table: Table = MemoryTable.open(source)
        else:
            encoding = build(DataSettings, run.settings()).encoding
            table = open_table(Path(source).expanduser(), HEADER[:3], encoding)
        parse = stored_answer_in if table.find(["pictures"]) else answer_in
        rows = cells_in(table, [*HEADER, *STORED_HEADER, "suggested"])
        lines = [Line(parse(x, where), x.get("image", ""), x.get("check", "")) for where, x in rows]
        lines.sort(key=lambda line: line.answer.order or math.inf)  # A row that a person added has none.
        return cls(lines, table.path, is_file=not is_in_memory(source))

    @property
    def answers(self) -> list[Answer]:
        """A row without an action says nothing."""
        return [line.answer for line in self.lines if line.answer.action]

    def in_run(self, run: Run) -> "Batch":
        """With the ids and the classes as the run has them."""
        rows = _Rows(run)
        names = ClassNames(run.read(tables.CLASSES, ["name"])["name"].to_pylist())
        lines = [
            replace(line, answer=replace(line.answer, id=id_, label=_label(line, names)))
            for line, id_ in zip(self.lines, rows.meant_by(self), strict=True)
        ]
        return replace(self, lines=lines)


class _Rows:
    def __init__(self, run: Run) -> None:
        self.run, self.table = run, run.read(tables.ROWS, ["id", "image"])

    def meant_by(self, batch: Batch) -> list[str]:
        """A report or a form shows an id without what is private in it, and an answer may use that."""
        ids, named = self.table["id"], pa.array([line.answer.id for line in batch.lines], pa.string())
        row = artifacts.positions(named, ids)
        if (unknown := row < 0).any():
            row[unknown] = artifacts.positions(named, public_ids(ids, roots_of(self.run)))[unknown]
        found = self.table.take(pa.array(row, mask=row < 0)).to_pylist()
        return [self._meant(line, own, batch.path) for line, own in zip(batch.lines, found, strict=True)]

    def _meant(self, line: Line, row: dict[str, Any], path: Path) -> str:
        """A spreadsheet turns the id 007 into 7, which may be another row's."""
        written, marks = line.answer.id, line.check.split("-")
        if len(marks) == 3:
            agrees = row["id"] is not None and _mark(row["id"]) == marks[1]
            others = [] if agrees else self._by_mark.get(marks[1], [])
        else:
            others = [] if line.image in ("", row["image"]) else self._by_image.get(line.image, [])
        if len(others) != 1:
            return str(row["id"] or written)
        if row["id"] is None or is_same_number(written, others[0]) or not line.answer.action:
            return others[0]
        raise CaproError(
            f"{path}: the row with the id '{written}' shows the image of '{others[0]}'. "
            "Mend its id, or empty its cells under `image` and `check`. No answer was stored."
        )

    @cached_property
    def _by_mark(self) -> dict[str, list[str]]:
        return {_mark(id_): [id_] for id_ in self.table["id"].to_pylist()}

    @cached_property
    def _by_image(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for row in artifacts.each_row(self.table):
            found[row["image"]].append(row["id"])
        return found


def _label(line: Line, names: ClassNames) -> str:
    """A name that is no class stays as it is, unless it is the form's own and was spoilt in saving."""
    label = line.answer.label
    if not label or (found := names.find(label)):
        return label and str(found)
    is_spoilt = line.answer.action not in ("relabel", "add") and (
        "?" in label or not label.isascii() or label[0].isdigit()
    )
    marked = (name for name in names.all if is_spoilt and line.check.endswith(f"-{_mark(name)[:6]}"))
    return next(marked, label)


def _mark(text: str) -> str:
    return content_hash(text.encode(errors="replace"))[:12]
