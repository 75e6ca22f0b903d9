"""The sheet of an Excel workbook that holds the table."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import CaproError, some
from .base import HEADER_WITHIN, Row, Table, column_name, text_of

MAX_UNPACKED = 512 * 2**20


@dataclass(frozen=True)
class WorkbookTable(Table):
    sheet: str
    header_line: int

    @classmethod
    def open(cls, path: Path, known: Collection[str]) -> "WorkbookTable":
        """The header is the first row, of any visible sheet, with the most `known` names."""
        names = set(map(column_name, known))

        def known_in(table: WorkbookTable) -> set[str]:
            return names.intersection(table.columns)

        with closing(_workbook(path)) as workbook:
            candidates = [
                cls(path, [cell.strip() for cell in cells], sheet.title, number)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
                for number, cells in islice(_filled_rows(sheet), HEADER_WITHIN)
            ]
        if not candidates:
            raise CaproError(f"{path} is empty. It needs a header, and a row for each entry.")
        best = max(candidates, key=lambda table: len(known_in(table)))
        alike = {table.sheet: None for table in candidates if len(known_in(table) & known_in(best)) > 1}
        if len(alike) > 1:
            raise CaproError(
                f"{path} has such a table on several sheets: {some(list(alike))}.\n"
                "Join them on one sheet, or save the one that you mean as a file of its own."
            )
        return best

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        places = {name: self.places[name] for name in columns}
        with closing(_workbook(self.path)) as workbook:
            for number, cells in _filled_rows(workbook[self.sheet]):
                if number > self.header_line:
                    cells += [""] * (len(self.columns) - len(cells))
                    yield number, {name: cells[place] for name, place in places.items()}


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs state them wrongly, and rows would be cut off.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [text_of(value) for value in values]
        if "".join(cells).strip():
            yield number, cells


def _workbook(path: Path) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist() if member.filename.endswith(".xml"))
        if size > MAX_UNPACKED:
            raise CaproError(f"{path} unpacks to over {MAX_UNPACKED // 2**20} MiB. Save it as 'CSV UTF-8'.")
        return openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise CaproError(f"{path} is not a whole Excel workbook ({error}). Save it again.") from None
