"""CSV files in which no cell becomes a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

_STARTS_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(cell: str) -> str:
    """An apostrophe tells a spreadsheet that the cell is text."""
    return f"'{cell}" if cell.lstrip("' ").startswith(_STARTS_FORMULA) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        print_csv(file, header, rows)


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """For a person to edit. Excel reads other letters than ASCII only after a byte-order mark."""
    print_csv(buffer := io.StringIO(newline=""), header, rows)
    text = buffer.getvalue()
    path.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def print_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(as_text, header))
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
