"""Splits that each row states itself, in a column of a table or a field of a sidecar."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from .. import walking
from ..errors import CaproError
from ..tables import Table, column_name, text_of
from . import splits
from .base import NO_SPLIT, OTHER_SPLIT, Reading, Sample

_ONLY_SPLITS = ("split", "splits", "split_name", "data_split", "dataset_split", "train_test_split")
_MAYBE_SPLITS = ("subset", "set", "partition", "data_set", "dataset", "fold", "phase", "usage", "stage")
_FLAGS, _IS_VALID, _FOLDER = "flags such as is_train", "is_valid", "the image's folder"
_TELLERS = (*_ONLY_SPLITS, *_MAYBE_SPLITS, _FLAGS, _IS_VALID, _FOLDER)
"""What may tell a row's split. The first that does is obeyed."""
_TRUTH = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n"), False),
}

_Tally = Mapping[str, Counter[str]]
"""For each teller, how many rows have each value."""


def samples(reading: Reading) -> Iterator[Sample]:
    """The reading's samples of the wanted split. It is read twice only if a row seems to state one."""
    notes, asked = reading.source.notes, reading.source.settings.split
    rest = reading.samples()
    ahead = list(islice(rest, walking.BATCH))  # From here on, `notes.split` is what files and folders chose.
    rows = chain(ahead, rest)
    is_unmet = not splits.fits(asked, notes.split) if asked else False
    if not is_unmet and not splits.fits("train", notes.split):
        yield from rows
        return
    given = 0
    if not is_unmet and not any(_may_state_split(reading, sample) for sample in ahead):
        for sample in rows:
            if _may_state_split(reading, sample):
                break
            given += 1
            yield sample
        else:
            return
    everything = reading.samples() if given else rows
    yield from _chosen(reading, _tally(_marks(reading, sample) for sample in everything), given)


def holds_validation(table: Table) -> bool:
    columns = [name for name in table.plain_columns() if _teller_of(name)]
    tally = _tally(_marks_in(row) for _, row in table.rows(columns)) if columns else {}
    teller = _teller(tally, asked=None)
    return teller is not None and "validation" in map(splits.kind_of, tally[teller])


def _chosen(reading: Reading, tally: _Tally, given: int) -> Iterator[Sample]:
    """`given` samples, which state no split, have been yielded already."""
    source, notes = reading.source, reading.source.notes
    asked = source.settings.split
    teller = _teller(tally, asked)
    if teller is None:
        yield from islice(reading.samples(), given, None)
        return
    split_of = {
        value: value if splits.kind_of(value) or (asked and value == _value(asked)) else notes.split
        for value in tally[teller]
    }
    wanted = splits.chosen(set(split_of.values()), _value(asked), source.held_out)
    is_exact = wanted is None or (wanted == _value(asked) and not splits.is_plain(wanted))
    read = {
        value
        for value, split in split_of.items()
        if (split == wanted if is_exact else splits.named(wanted or "", filter(None, [split])))
    }
    if given and splits.kind_of(wanted) != splits.kind_of(notes.split):
        raise CaproError(
            f"{source.path}: its first {given:,} rows are in no split, and later ones are.\n"
            "Give every row its split, or keep the two parts in places of their own."
        )
    notes.row_splits, notes.row_split = sorted(filter(None, set(split_of.values()))), wanted
    notes.columns["split"] = teller
    for sample in islice(reading.samples(), given, None):
        value = _marks(reading, sample).get(teller, "")
        if value in read:
            yield sample
        else:
            why = OTHER_SPLIT if split_of.get(value) else NO_SPLIT
            notes.left_out[why].append(str(sample.location or sample.id or sample.name))


def _tally(rows: Iterable[dict[str, str]]) -> _Tally:
    """A row that lacks a teller counts as blank."""
    tally, count = defaultdict[str, Counter[str]](Counter), 0
    for marks in rows:
        count += 1
        for teller, value in marks.items():
            tally[teller][value] += 1
    return {teller: values + Counter({"": count - values.total()}) for teller, values in tally.items()}


def _teller(tally: _Tally, asked: str | None) -> str | None:
    return next((name for name in _TELLERS if name in tally and _tells(name, tally[name], asked)), None)


def _tells(teller: str, values: Counter[str], asked: str | None) -> bool:
    if teller == _IS_VALID:  # fastai's flag for validation. Where most rows have it, it means "sound".
        return 0 < values["validation"] < values["train"]
    filled = values.keys() - {""}
    if splits.among(filled) or (_value(asked) in filled and not splits.kind_of(asked)):
        return True
    plain = {splits.kind_of(value) for value in filled if splits.is_plain(value)}
    kinds = set(map(splits.kind_of, filled)) - {None}
    # Beside other words, "train" may be a vehicle and "dev" a stage of work.
    return bool(plain) and (teller in _ONLY_SPLITS or len(kinds) > 1 or "test" in plain)


def _may_state_split(reading: Reading, sample: Sample) -> bool:
    return any(not value or splits.kind_of(value) for value in _marks(reading, sample).values())


def _marks(reading: Reading, sample: Sample) -> dict[str, str]:
    """What each teller says of a sample. A table that is in no split may name images that lie in one."""
    marks, source = _marks_in(sample.own), reading.source
    if reading.layout == "table" and source.notes.split is None and source.tree.splits and sample.location:
        file = Path(sample.location.file)
        if file.is_relative_to(source.path):
            folder = source.tree.split(source.inventory.folder_of(file))
            words = map(splits.word_in, sample.labels)
            is_its_class = source.tree.is_beside_classes and splits.word_in(folder or "") in words
            marks[_FOLDER] = "" if is_its_class else _value(folder)
    return marks


def _marks_in(cells: Mapping[str, Any]) -> dict[str, str]:
    marks, flags = {}, {}
    for heading, cell in cells.items():
        teller = _teller_of(heading)
        if teller == _FLAGS:
            flags[splits.kind_of_flag(heading) or ""] = cell
        elif teller == _IS_VALID:
            marks[teller] = _flagged({"validation": cell})
        elif teller:
            marks[teller] = _value(cell)
    return marks | {_FLAGS: _flagged(flags)} if flags else marks


def _flagged(cells: Mapping[str, Any]) -> str:
    """The split that flags for these kinds give. What `is_train` denies is held out."""
    flags = {kind: _TRUTH.get(_value(cell)) for kind, cell in cells.items()}
    if raised := [kind for kind in ("test", "validation", "train") if flags.get(kind)]:
        return raised[0]
    if "train" in flags:
        return "test" if flags["train"] is False else ""
    return "train"


@lru_cache(maxsize=4096)
def _teller_of(heading: str) -> str | None:
    name = column_name(heading)
    if name in (*_ONLY_SPLITS, *_MAYBE_SPLITS, _IS_VALID):
        return name
    return _FLAGS if splits.kind_of_flag(heading) else None


def _value(cell: Any) -> str:
    """`PublicTest` and ` public test` are one."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text_of(cell)[:200]).casefold().split())
