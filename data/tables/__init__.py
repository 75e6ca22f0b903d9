"""Rows of a table, as people really save one: CSV, TSV, JSON, Parquet or an Excel workbook."""

from collections.abc import Collection
from pathlib import Path

from ..errors import CaproError
from .base import Table, column_name, labels_of, parts_of, text_of
from .delimited import DelimitedTable
from .json_rows import JsonTable
from .lines import COMPRESSIONS, plain_suffix
from .parquet import ParquetTable
from .workbook import WorkbookTable

__all__ = [
    "SUFFIXES",
    "ParquetTable",
    "Table",
    "column_name",
    "labels_of",
    "open_table",
    "parts_of",
    "text_of",
]

_PARQUET, _JSON, _WORKBOOK = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
_TEXT = (".csv", ".tsv", *_JSON)
SUFFIXES = (*_PARQUET, *_WORKBOOK, *(text + packed for text in _TEXT for packed in ("", *COMPRESSIONS)))


def open_table(path: Path, known: Collection[str], encoding: str = "utf-8") -> Table:
    """Open a table by its suffix. `known` column names tell the header from a title above it."""
    if not path.is_file():
        raise CaproError(f"{path} is not a file. Check the path.")
    suffix = plain_suffix(path)
    if suffix in (".xls", ".ods", ".numbers"):
        raise CaproError(
            f"{path} is a spreadsheet of a kind that is not read. Save it as .xlsx or 'CSV UTF-8'."
        )
    if suffix in _PARQUET:
        return ParquetTable.open(path)
    if suffix in _WORKBOOK:
        return WorkbookTable.open(path, known)
    if suffix in _JSON:
        return JsonTable.open(path, encoding)
    return DelimitedTable.open(path, known, encoding)
