"""CSV and TSV files."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import CaproError
from ..spreadsheets import from_text
from .base import HEADER_WITHIN, Row, Table, column_name
from .lines import MAX_LINE, encoding_of, lines, too_long

_FILE_OR_URL = re.compile(r"\S*\w\.[A-Za-z]\w{2,3}|\w+://\S+")
_QUOTE_CURE = 'Put quotes around the whole cell, and write each quote inside it twice ("").'

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


@dataclass(frozen=True)
class DelimitedTable(Table):
    encoding: str
    separator: str
    header_line: int

    @classmethod
    def open(cls, path: Path, known: Collection[str], encoding: str) -> "DelimitedTable":
        encoding = encoding_of(path, encoding)
        numbered = enumerate(lines(path, encoding), 1)
        filled = ((number, line) for number, line in numbered if re.search(r"\w", line))
        candidates = [(number, *_split_header(line)) for number, line in islice(filled, HEADER_WITHIN)]
        if not candidates:
            raise CaproError(f"{path} is empty. It needs a header, and a row for each entry.")
        names = set(map(column_name, known))
        number, separator, headings = max(
            candidates, key=lambda line: len(names.intersection(map(column_name, line[2])))
        )
        return cls(path, headings, encoding, separator, number)

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        places, width = {name: self.places[name] for name in columns}, len(self.columns)
        for line, cells in self._records():
            if "".join(cells[width:]).strip():
                raise CaproError(
                    f"{self.place(line)}: {len(cells)} cells under {width} headings.\n"
                    f"Put double quotes around any cell that holds {self.separator!r}."
                )
            if re.search(r"[^\s`]", "".join(cells)) and not self._repeats_header(cells):
                cells += [""] * (width - len(cells))
                yield line, {name: from_text(cells[place]) for name, place in places.items()}

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row, and the line on which it starts."""
        body = islice(lines(self.path, self.encoding), self.header_line, None)
        reader = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                last = self.header_line + reader.line_num
                if last > line and any(self._holds_rows(cell, cells) for cell in cells):
                    raise CaproError(
                        f"{self.place(line)}: a double quote opens here and closes on line {last}, so the "
                        f"rows between would be lost.\n{_QUOTE_CURE}"
                    )
                yield line, cells
                line = last + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(self.path, line) from None
            raise CaproError(
                f"{self.place(line)}: a double quote is out of place ({error}).\n{_QUOTE_CURE}"
            ) from None

    def _holds_rows(self, cell: str, row: list[str]) -> bool:
        """Whether a cell of several lines has the separators of whole rows, and something of their look."""
        breaks = len(list(filter(None, re.split(r"[\r\n]", cell)))) - 1
        if breaks < 1 or cell.count(self.separator) < breaks * max(len(self.columns) - 1, 1):
            return False
        pieces = filter(None, re.split(rf"[\r\n{re.escape(self.separator)}]", cell))
        return self.separator == "\t" or any(
            piece in row or _FILE_OR_URL.fullmatch(piece) for piece in pieces
        )

    def _repeats_header(self, cells: list[str]) -> bool:
        """Files joined with `cat` have their headers in the middle."""
        return len(cells) > 1 and all(
            column_name(cell[:200]) == name[:200] for cell, name in zip(cells, self.columns, strict=False)
        )


def _split_header(line: str) -> tuple[str, list[str]]:
    """A line's separator and headings. Only the header is sniffed: captions are full of commas."""
    try:
        separator = csv.Sniffer().sniff(line[:10_000].replace('"', ""), ",;\t|").delimiter
    except csv.Error:  # a single column
        separator = "\t"
    cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return separator, [cell[:200].strip() for cell in cells]
