"""The first sheet of an Excel workbook."""

import logging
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

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkbookTable(Table):
    header_line: int

    @classmethod
    def open(cls, path: Path, known: Collection[str]) -> "WorkbookTable":
        with closing(_workbook(path)) as workbook:
            if others := workbook.sheetnames[1:]:
                log.warning(f"{path}: only its first sheet is read, and not {some(others)}.")
        candidates = list(islice(_filled_rows(path), HEADER_WITHIN))
        if not candidates:
            raise CaproError(
                f"{path}: its first sheet is empty. It needs a header, and a row for each entry."
            )
        names = set(map(column_name, known))
        number, headings = max(candidates, key=lambda row: len(names.intersection(map(column_name, row[1]))))
        return cls(path, [heading.strip() for heading in headings], number)

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        places = {name: self.columns.index(name) for name in columns}
        for number, cells in _filled_rows(self.path):
            if number > self.header_line:
                cells += [""] * (len(self.columns) - len(cells))
                yield number, {name: cells[place] for name, place in places.items()}


def _filled_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    with closing(_workbook(path)) as workbook:
        sheet = workbook.worksheets[0]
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
