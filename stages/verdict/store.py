"""RUN/corrections.csv: every answer in the order given, each tied to its picture."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...data.corrections import Correction, open_corrections, read_corrections, write_corrections
from ...pipeline import artifacts
from ...pipeline.files import atomic
from ...pipeline.records import Record
from ...pipeline.run import Run


def stored(run: Run) -> list[Correction]:
    return read_corrections(open_corrections(run.corrections)) if run.corrections.exists() else []


def add(run: Run, given: Sequence[Correction]) -> None:
    """Store these, which `tied` has seen, as one call: all of them, or none."""
    with run.answers_lock():
        earlier = stored(run)
        call = str(1 + max(map(_number, earlier), default=0))
        _write(run.corrections, earlier + [answer._replace(call=call) for answer in given])


def add_file(run: Run, given: Sequence[Correction], with_new_data: bool) -> None:
    """A file that is given again still means the pictures that it meant the first time.

    Its ids are those of the manifest that the person saw. But the web labels are those of any new data.
    """
    calls = [list(answers) for _, answers in groupby(stored(run), key=_number)]
    same = [call for call in calls if [answer[:3] for answer in call] == [answer[:3] for answer in given]]
    if not same:
        add(run, [answer._replace(web_labels="") if with_new_data else answer for answer in tied(run, given)])
    elif same[-1] is not calls[-1]:
        add(run, same[-1])


def remove_last_call(run: Run) -> list[Correction]:
    """Lines without a call, which an earlier release or a person wrote, are never removed."""
    with run.answers_lock():
        answers = stored(run)
        last = max(map(_number, answers), default=0)
        if not last:
            return []
        _write(run.corrections, [answer for answer in answers if _number(answer) != last])
        return [answer for answer in answers if _number(answer) == last]


def tie_loose_answers(run: Run) -> None:
    """Tie those that have only an id to the pictures that the run now has under it."""
    with run.answers_lock():
        answers = stored(run)
        if (renewed := tied(run, answers)) != answers:
            _write(run.corrections, renewed)


def tied(run: Run, answers: Sequence[Correction]) -> list[Correction]:
    """An answer that is tied already, or whose id has no readable picture, stays as it is."""
    loose = pa.array({answer.id for answer in answers if not answer.pictures}, pa.string())
    if not len(loose) or not (Record.read(run, "ingest") and Record.read(run, "dedupe")):
        return list(answers)
    ties = _ties(run, loose)
    return [answer if answer.pictures else answer._replace(**ties.get(answer.id, {})) for answer in answers]


def _ties(run: Run, ids: pa.Array) -> dict[str, dict[str, str]]:
    rows = artifacts.read_table(run.table("ingest/rows"), ["id", "content", "labels"])
    dropped = artifacts.read_table(run.table("dedupe/dropped"))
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
