"""RUN/corrections-taken.json: what each corrections file held when it was last given.

A file that is given again, as by a Makefile, must not overrule what a person has said since.
"""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter, ValidationError

from ...data.classes.specs import label_key
from ...data.errors import CaproError
from ...pipeline.files import write_json
from ...pipeline.run import Run
from .answer import Answer
from .store import Action, Store

Row = tuple[str, str, str]


class Taken(BaseModel):
    rows: list[Row]
    call: str = ""
    """The id of the last action that came from it."""
    earlier_rows: list[Row] = []
    """Those of its rows that had been taken before that call."""


_FILES = TypeAdapter(dict[str, Taken])


def new_answers(run: Run, name: str, answers: Sequence[Answer], is_standing: bool) -> list[Answer]:
    """Those that the file did not hold last time.

    Under a new name it is known by its content: always if it `is_standing`, and else if the other is gone.
    """
    files = _read(run)
    undone = set() if is_standing else {action.call for action in Store(run).actions() if action.is_undone}

    def rows_of(file: Taken) -> set[Row]:
        return _keys(file.earlier_rows if file.call in undone else file.rows)

    given = _keys([answer.words for answer in answers])
    if name in files:
        known = rows_of(files[name])
    else:
        others = (file for other, file in files.items() if is_standing or not (run.path / other).exists())
        known = given if given in map(rows_of, others) else set()
    return [answer for answer in answers if _key(answer.words) not in known]


def note(run: Run, name: str, answers: Sequence[Answer], stored: Action) -> None:
    """`stored` has those of the file's answers that were new."""
    with run.answers_lock():
        files, rows = _read(run), [answer.words for answer in answers]
        if stored.answers:
            earlier = _keys(rows) & _keys(files[name].rows) if name in files else set()
            earlier -= _keys([answer.words for answer in stored.answers])
            files[name] = Taken(rows=rows, call=stored.call, earlier_rows=sorted(earlier))
        else:
            files[name] = files.get(name, Taken(rows=[])).model_copy(update={"rows": rows})
        write_json(run.taken, _FILES.dump_python(files))


def _key(row: Row) -> Row:
    return row[0], row[1], label_key(row[2])


def _keys(rows: Sequence[Row]) -> set[Row]:
    return set(map(_key, rows))


def _read(run: Run) -> dict[str, Taken]:
    try:
        return _FILES.validate_json(run.taken.read_bytes()) if run.taken.exists() else {}
    except ValidationError:
        raise CaproError(f"{run.taken} is damaged. Remove it, and every file counts as new once.") from None
