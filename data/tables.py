"""Rows of a CSV, TSV, JSON Lines or Parquet file, as people really save them."""

import csv
import difflib
import json
import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import webencodings

from .errors import CaproError, did_you_mean

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *PARQUET, *JSON_LINES)
HEADER_WITHIN = 50
"""The header is looked for in this many lines, which leaves room for a title above it."""

Row = dict[str, Any]

log = logging.getLogger(__name__)

csv.field_size_limit(2**31 - 1)


def column_name(header: str) -> str:
    """`File Name`, `file-name` and ` FILE_NAME ` are one column."""
    return re.sub(r"[\s_-]+", "_", header.strip()).casefold()


def text_of(cell: Any) -> str:
    """A cell as text. A missing one is empty, never the word "nan"."""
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


@dataclass(frozen=True)
class Table:
    """A table file whose columns go by their normalised names."""

    path: Path
    columns: list[str]

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        """Each row with its place: the line of a text file, the 0-based row of a Parquet file."""
        raise NotImplementedError

    def place(self, number: int) -> str:
        """Where a row stands, for a message."""
        return f"{self.path}, line {number}"

    def find(self, names: Collection[str]) -> str | None:
        """The first of these columns that the table has."""
        found = next((name for name in map(column_name, names) if name in self.columns), None)
        if found and self.columns.count(found) > 1:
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


def open_table(path: Path, known: Collection[str], encoding: str = "utf-8") -> Table:
    """Open a table by its suffix. `known` column names tell the header from a title above it."""
    if not path.is_file():
        raise CaproError(f"{path} is not a file. Check the path.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise CaproError(f"{path} is a spreadsheet. Save it as 'CSV UTF-8', and give that file.")
    if path.suffix.lower() in PARQUET:
        return ParquetTable.open(path)
    if path.suffix.lower() in JSON_LINES:
        names = dict.fromkeys(key for _, row in _json_rows(path, encoding) for key in row)
        return JsonLinesTable(path, list(names), encoding)
    return DelimitedTable.open(path, known, encoding)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """The file's lines with their ends. A byte-order mark overrides `encoding`."""
    if webencodings.lookup(encoding) is None:
        raise CaproError(f"data.encoding: '{encoding}' is not an encoding. Try utf-8 or windows-1252.")
    rest = ""
    with path.open("rb") as file:
        try:
            chunks, _ = webencodings.iter_decode(iter(partial(file.read, 1 << 20), b""), encoding, "strict")
            for chunk in chunks:
                *lines, rest = re.split(r"(?<=\n)|(?<=\r)(?=[^\n])", rest + chunk)
                yield from lines
        except UnicodeError as error:
            near = getattr(error, "object", b"")[max(getattr(error, "start", 0) - 20, 0) :][:40]
            raise CaproError(
                f"{path} is not {encoding} text, near {near!r}.\nSave it as UTF-8, or name its encoding: "
                "--set data.encoding=windows-1252 is usual for files from Excel."
            ) from None
    if rest:
        yield rest


def _split_header(line: str) -> tuple[str, list[str]]:
    """A line's separator and names. Only the header is sniffed: captions are full of commas."""
    try:
        separator = csv.Sniffer().sniff(line[:10_000].replace('"', ""), ",;\t|").delimiter
    except csv.Error:  # a single column
        separator = "\t"
    cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return separator, [column_name(cell) for cell in cells]


@dataclass(frozen=True)
class DelimitedTable(Table):
    encoding: str
    separator: str
    header_line: int

    @classmethod
    def open(cls, path: Path, known: Collection[str], encoding: str) -> "DelimitedTable":
        filled = (
            (number, line) for number, line in enumerate(_lines(path, encoding), 1) if re.search(r"\w", line)
        )
        candidates = [(number, *_split_header(line)) for number, line in islice(filled, HEADER_WITHIN)]
        if not candidates:
            raise CaproError(f"{path} is empty. It needs a header, and a row for each entry.")
        names = set(map(column_name, known))
        number, separator, header = max(candidates, key=lambda line: len(names.intersection(line[2])))
        return cls(path, header, encoding, separator, number)

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        places = {name: self.columns.index(name) for name in columns}
        width = len(self.columns)
        body = islice(_lines(self.path, self.encoding), self.header_line, None)
        reader = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                if "".join(cells[width:]).strip():
                    raise CaproError(
                        f"{self.path}, line {line}: {len(cells)} cells under {width} headings.\n"
                        f"Put double quotes around any cell that holds {self.separator!r}."
                    )
                if re.search(r"[^\s`]", "".join(cells)) and not self._repeats_header(cells):
                    cells += [""] * (width - len(cells))
                    yield line, {name: cells[place] for name, place in places.items()}
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise CaproError(
                f"{self.path}, line {line}: a double quote is out of place ({error}).\n"
                'Put quotes around the whole cell, and write each quote inside it twice ("").'
            ) from None

    def _repeats_header(self, cells: list[str]) -> bool:
        """Files joined with `cat` have their headers in the middle."""
        return len(cells) > 1 and all(
            column_name(cell) == name for cell, name in zip(cells, self.columns, strict=False)
        )


def _json_rows(path: Path, encoding: str) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(_lines(path, encoding), 1):
        if line.strip():
            try:
                yield number, {column_name(key): value for key, value in json.loads(line).items()}
            except (ValueError, AttributeError):
                raise CaproError(
                    f"{path}, line {number}: this is not a JSON object. Mend or remove the line."
                ) from None


@dataclass(frozen=True)
class JsonLinesTable(Table):
    encoding: str

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        for number, row in _json_rows(self.path, self.encoding):
            if any(value not in (None, "") for value in row.values()):
                yield number, {name: row.get(name) for name in columns}


@dataclass(frozen=True)
class ParquetTable(Table):
    schema: pa.Schema

    @classmethod
    def open(cls, path: Path) -> "ParquetTable":
        try:
            schema = pq.read_schema(path)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, error) from None
        return cls(path, [column_name(name) for name in schema.names], schema)

    def field(self, column: str) -> pa.Field:
        return self.schema.field(self.columns.index(column))

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        stored = [self.field(name).name for name in columns]
        try:
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                batches = (
                    zip(*(_cells(batch[name]) for name in stored), strict=True)
                    for batch in file.iter_batches(1024, columns=stored)
                )
                for number, cells in enumerate(chain.from_iterable(batches)):
                    yield number, dict(zip(columns, cells, strict=True))
        except (pa.ArrowException, OSError) as error:
            raise _damaged(self.path, error) from None


def _cells(column: pa.Array) -> Any:
    """Python values, but arrays for vectors, whose numbers are too many to box."""
    if pa.types.is_floating(getattr(column.type, "value_type", pa.null())):
        return column.to_numpy(zero_copy_only=False)
    return column.to_pylist()


def _damaged(path: Path, error: Exception) -> CaproError:
    return CaproError(f"{path} is not a whole Parquet file ({error}). Write or download it again.")
