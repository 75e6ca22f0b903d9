"""What every kind of table has in common: columns by name, and cells as text."""

import ast
import difflib
import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CaproError, did_you_mean

HEADER_WITHIN = 50
"""The header is looked for in this many lines, which leaves room for a title above it."""

Row = dict[str, Any]

_OBJECT = re.compile(r"\s*\[?\s*\{.{,10000}$", re.DOTALL)
_CHOICE_KEYS = ("choices", "labels", "label", "name")
_QUOTED = r"'([^']*)'" + r'|"([^"]*)"'
_LIST = re.compile(r"\[.*\]|\{.*\}|\(\s*['\"].*\)", re.DOTALL)

log = logging.getLogger(__name__)


def column_name(header: str) -> str:
    """`File Name`, `file-name` and ` FILE_NAME ` are one column."""
    return re.sub(r"[\s_-]+", "_", header.strip()).casefold()


def text_of(cell: Any) -> str:
    """A cell as text. A missing one is empty, never the word "nan"."""
    if isinstance(cell, str) and cell.isascii():
        return str(cell)
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    if isinstance(cell, list | np.ndarray):
        return ", ".join(filter(None, map(text_of, cell)))
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    raw = cell if isinstance(cell, bytes) else str(cell).encode(errors="replace")
    return raw.decode(errors="replace")


def parts_of(cell: Any) -> list[str]:
    """The entries of a list cell, or of a text cell that joins them by `|`."""
    parts = map(text_of, cell) if isinstance(cell, list | np.ndarray) else text_of(cell).split("|")
    return [part.strip() for part in parts if part.strip()]


def labels_of(cell: Any) -> list[str]:
    """The same, but text such as `['a', 'b']`, which is how programs write a list into a CSV, is a list."""
    if (choices := _choices_in(cell)) is not None:
        return parts_of(choices)
    if not (isinstance(cell, str) and _LIST.fullmatch(cell := cell.strip())):
        return parts_of(cell)
    quoted = ["".join(either) for either in re.findall(_QUOTED, cell)]
    return parts_of([_unescaped(text) for text in quoted] or cell[1:-1].split(","))


def _choices_in(cell: Any) -> list[Any] | None:
    """Label Studio writes several as {"choices": ["a", "b"]}, alone or in a list."""
    if isinstance(cell, str) and _OBJECT.match(cell):
        try:
            cell = ast.literal_eval(cell.strip()) if "{'" in cell else json.loads(cell)
        except (ValueError, SyntaxError, RecursionError):
            return None
    objects = [part for part in (cell if isinstance(cell, list) else [cell]) if isinstance(part, dict)]
    lists = [part[key] for part in objects for key in _CHOICE_KEYS if key in part]
    return [label for found in lists for label in parts_of(found)] if lists else None


def _unescaped(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)


@dataclass(frozen=True)
class Table:
    """A table file whose columns go by their normalised names."""

    path: Path
    headings: list[str]
    """As they are written."""

    @cached_property
    def columns(self) -> list[str]:
        return [column_name(heading) for heading in self.headings]

    @cached_property
    def places(self) -> dict[str, int]:
        """Of each column, the first with its name."""
        return {name: place for place, name in reversed(list(enumerate(self.columns)))}

    @cached_property
    def _times(self) -> Counter[str]:
        return Counter(self.columns)

    def plain_columns(self) -> list[str]:
        """Those with a name of their own, whose cells are neither bytes nor vectors."""
        return [name for name in self.columns if name and self._times[name] == 1]

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        """Each row with its place: the line of a text file, the 0-based row of a Parquet file."""
        raise NotImplementedError

    def place(self, number: int) -> str:
        """Where a row stands, for a message."""
        return f"{self.path}, line {number}"

    def find(self, names: Collection[str]) -> str | None:
        """The first of these columns that the table has."""
        found = next((name for name in map(column_name, names) if name in self.places), None)
        if found and self._times[found] > 1:
            raise CaproError(f"{self.path} has two columns called '{found}'. Rename or remove one.")
        return found

    def require(self, names: Collection[str], cure: str = "") -> str:
        if found := self.find(names):
            return found
        wanted = next(iter(names))
        raise CaproError(
            f"{self.path} has no '{wanted}' column; it has: {', '.join(filter(None, self.columns))[:300]}."
            f"{did_you_mean(wanted, self.columns)}\nAdd or rename the column in its header{cure}."
        )

    def warn_of_misspelt(self, absent: Collection[str]) -> None:
        """An optional column that is nearly there would otherwise be passed over in silence."""
        for name in sorted(absent):
            for column in difflib.get_close_matches(name, self.columns, n=1, cutoff=0.8):
                log.warning(f"{self.path}: the column '{column}' is not used. Did you mean '{name}'?")
