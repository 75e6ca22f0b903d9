"""RUN/corrections.csv: every answer in the order given, each tied to its picture."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...data.corrections import Correction, open_corrections, read_corrections, write_corrections
from ...data.errors import CaproError
from ...pipeline import artifacts, tables
from ...pipeline.files import atomic, digest
from ...pipeline.run import Run
from ..evidence.stored import Read


def stored(run: Run) -> list[Correction]:
    return read_corrections(open_corrections(run.corrections)) if run.corrections.exists() else []


def calls(answers: Sequence[Correction]) -> dict[str, list[Correction]]:
    """The answers of each call, the last call last, under a key that no different call ever has.

    Lines without a call, which a person may have written, are in none.
    """
    by_number = defaultdict(list)
    for answer in filter(_number, answers):
        by_number[_number(answer)].append(answer)
    return {digest(by_number[number]): by_number[number] for number in sorted(by_number)}


def add(run: Run, given: Sequence[Correction]) -> list[Correction]:
    """Store these, which `tied` has seen, as one call: all of them, or none."""
    if not given:
        return []
    with run.answers_lock():
        earlier = stored(run)
        call = str(1 + max(map(_number, earlier), default=0))
        numbered = [answer._replace(call=call) for answer in given]
        _write(run.corrections, earlier + numbered)
    return numbered


def remove_call(run: Run, key: str | None = None) -> list[Correction]:
    """By default the last. It returns the answers that it removed."""
    with run.answers_lock():
        answers = stored(run)
        found = calls(answers)
        removed = found.get(key or next(reversed(found), ""))
        if not removed:
            raise CaproError("Those answers were taken back already." if key else "There is nothing to undo.")
        _write(run.corrections, [answer for answer in answers if _number(answer) != _number(removed[0])])
    return removed


def tie_loose_answers(run: Run) -> None:
    """Tie those that have only an id to the pictures that the run now has under it."""
    with run.answers_lock():
        answers = stored(run)
        if can_tie(run) and (renewed := tied(run.read, answers)) != answers:
            _write(run.corrections, renewed)


def can_tie(run: Run) -> bool:
    return not any(map(run.fault, [tables.ROWS, tables.CLASSES, tables.DROPPED]))


def tied(read: Read, answers: Sequence[Correction]) -> list[Correction]:
    """An answer that is tied already, or whose id has no readable picture, stays as it is."""
    loose = pa.array({answer.id for answer in answers if not answer.pictures}, pa.string())
    ties = _ties(read, loose) if len(loose) else {}
    return [answer if answer.pictures else answer._replace(**ties.get(answer.id, {})) for answer in answers]


def _ties(read: Read, ids: pa.Array) -> dict[str, dict[str, str]]:
    rows = read(tables.ROWS, ["id", "content", "labels"])
    dropped = read(tables.DROPPED, ["id", "reason", "duplicate_of"])
    dropped = artifacts.rows_for(rows["id"], dropped)
    is_copy = pc.equal(dropped["reason"], "duplicate").fill_null(False)
    rows = rows.append_column("dropped_as", dropped["reason"].fill_null(""))
    rows = rows.append_column("stays", pc.if_else(is_copy, dropped["duplicate_of"], rows["id"]))
    rows = rows.filter(rows["content"].is_valid())

    answered = rows.filter(pc.is_in(rows["id"], ids))
    copies = defaultdict(list)
    for row in artifacts.each_row(rows.filter(pc.is_in(rows["stays"], answered["stays"].combine_chunks()))):
        copies[row["stays"]].append(row["content"])
    return {
        row["id"]: {
            "pictures": " ".join(dict.fromkeys([row["content"], *copies[row["stays"]]])),
            "web_labels": "|".join(row["labels"]),
            "dropped_as": row["dropped_as"],
        }
        for row in artifacts.each_row(answered)
    }


def _number(answer: Correction) -> int:
    return int(answer.call) if answer.call.isdecimal() else 0


def _write(path: Path, answers: Sequence[Correction]) -> None:
    with atomic(path) as partial:
        write_corrections(partial, answers)
