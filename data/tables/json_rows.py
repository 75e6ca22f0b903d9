"""JSON Lines, and JSON arrays of rows."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import CaproError
from .base import Row, Table, column_name
from .lines import chunks, encoding_of, lines, plain_suffix

MAX_ARRAY = 128 * 2**20
"""Characters in a .json file, which is read whole."""


@dataclass(frozen=True)
class JsonTable(Table):
    encoding: str

    @classmethod
    def open(cls, path: Path, encoding: str) -> "JsonTable":
        encoding = encoding_of(path, encoding)
        keys = dict.fromkeys(key for _, row in _objects(path, encoding) for key in row)
        return cls(path, list({column_name(key): key for key in keys}.values()), encoding)

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        for number, written in _objects(self.path, self.encoding):
            if any(value not in (None, "") for value in written.values()):
                row = {column_name(key): value for key, value in written.items()}
                yield number, {name: row.get(name) for name in columns}


def _objects(path: Path, encoding: str) -> Iterator[tuple[int, Row]]:
    entries = _entries(path, encoding) if plain_suffix(path) == ".json" else _lines(path, encoding)
    for number, entry in entries:
        if not isinstance(entry, dict):
            raise CaproError(f"{path}, line {number}: this is not a JSON object. Mend or remove it.")
        yield number, entry


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines(path, encoding), 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except (ValueError, RecursionError):
            yield number, None


def _entries(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Of an array, or of the one array in an object. pandas and `datasets` write lines under .json too."""
    text = ""
    for chunk in chunks(path, encoding):
        text += chunk
        if len(text) > MAX_ARRAY:
            raise CaproError(
                f"{path} is over {MAX_ARRAY // 2**20} MiB. Save it as JSON Lines (.jsonl) or Parquet, "
                "or shorten a caption that is that long."
            )
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if "Extra data" in str(error):
            return _lines(path, encoding)
        raise CaproError(f"{path} is not whole JSON ({error}). Mend it, or write it again.") from None
    inner = whole.values() if isinstance(whole, dict) else []
    arrays = [value for value in inner if isinstance(value, list) and value and isinstance(value[0], dict)]
    return enumerate(whole if isinstance(whole, list) else arrays[0] if len(arrays) == 1 else [whole], 1)
