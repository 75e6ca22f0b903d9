"""RUN/corrections-taken.json: what each corrections file held when it was last given.

A file that is given again, as by a Makefile, must not overrule what a person has said since.
"""

from collections.abc import Sequence

from pydantic import BaseModel, TypeAdapter, ValidationError

from ...data.classes.specs import label_key
from ...data.corrections import Correction
from ...data.errors import CaproError
from ...pipeline.files import write_json
from ...pipeline.run import Run
from . import store

Row = tuple[str, str, str]


class Taken(BaseModel):
    rows: list[Row]
    call: str = ""
    """The key in `store.calls` of the last answers that came from it."""
    earlier_rows: list[Row] = []
    """Those of its rows that had been taken before that call."""


_FILES = TypeAdapter(dict[str, Taken])


def new_answers(run: Run, name: str, answers: Sequence[Correction], even_if_undone: bool) -> list[Correction]:
    """Those that the file did not hold last time. A file under a new name is known by its whole content."""
    files, standing = _read(run), store.calls(store.stored(run))

    def rows_of(file: Taken) -> set[Row]:
        is_undone = file.call and file.call not in standing and not even_if_undone
        return _keys(file.earlier_rows if is_undone else file.rows)

    given = _keys([answer[:3] for answer in answers])
    if name in files:
        known = rows_of(files[name])
    else:
        known = given if given in map(rows_of, files.values()) else set()
    return [answer for answer in answers if _key(answer[:3]) not in known]


def note(run: Run, name: str, answers: Sequence[Correction], stored: Sequence[Correction]) -> None:
    """`stored` are those of the file's answers that were new."""
    with run.answers_lock():
        files, rows = _read(run), [answer[:3] for answer in answers]
        if stored:
            earlier = _keys(rows) & _keys(files[name].rows) if name in files else set()
            earlier -= _keys([answer[:3] for answer in stored])
            files[name] = Taken(rows=rows, call=next(iter(store.calls(stored))), earlier_rows=sorted(earlier))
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
