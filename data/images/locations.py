"""Where an image's bytes lie: in a file of their own, in a tar, or in a Parquet cell."""

import errno
import hashlib
import stat
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

MAX_BYTES = 512 * 2**20

LOCATION_FIELDS = [
    ("file", pa.string()),
    ("member", pa.string()),
    ("offset", pa.int64()),
    ("length", pa.int64()),
]
LOCATION_COLUMNS = tuple(name for name, _ in LOCATION_FIELDS)


class BadImage(Exception):
    """An image that cannot be used. `reason` is its code in the manifest."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class TransientError(BadImage):
    """The file could not be read just now, as on a network mount. That says nothing of the image."""


class Location(NamedTuple):
    file: str
    member: str | None = None
    """The name in a tar, or COLUMN/ROW in a Parquet file."""
    offset: int | None = None
    """The first byte in a tar, or the row in a Parquet file."""
    length: int | None = None
    """The number of bytes in a tar."""

    @classmethod
    def in_parquet(cls, file: Path, column: str, row: int) -> "Location":
        return cls(str(file), f"{column}/{row}", row)

    def __str__(self) -> str:
        return self.file if self.member is None else f"{self.file}#{self.member}"

    @property
    def name(self) -> str:
        """Without its folders."""
        return PurePath(self.member or self.file or "").name

    def read(self) -> bytes:
        """The image's original bytes."""
        return self._read(None)

    def start(self, most: int) -> bytes:
        """At most this many of its first bytes, however large it is."""
        return self._read(most)

    def _read(self, most: int | None) -> bytes:
        if not self.file:
            raise BadImage("missing_file")
        try:
            status = Path(self.file).stat()
            if not stat.S_ISREG(status.st_mode):
                raise BadImage("unreadable")
            if self.member is not None and self.offset is not None and self.length is None:
                data = _parquet_cell(self.file, status.st_mtime_ns, self.member, self.offset)
                _check_size(len(data))
                return data
            length = status.st_size if self.length is None else self.length
            length = length if most is None else min(length, most)
            _check_size(length)
            with Path(self.file).open("rb") as file:
                file.seek(self.offset or 0)
                return file.read(length)
        except (FileNotFoundError, NotADirectoryError):
            raise BadImage("missing_file") from None
        except OSError as error:
            is_lasting = error.errno in (None, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)
            raise (BadImage if is_lasting else TransientError)("unreadable") from None
        except (ValueError, pa.ArrowException):
            raise BadImage("unreadable") from None


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def locations_of(table: pa.Table) -> Iterator[Location]:
    """The location of each row of a table that has the location columns."""
    for batch in table.select(LOCATION_COLUMNS).to_batches(4096):
        yield from map(Location, *(column.to_pylist() for column in batch.columns))


def _check_size(length: int) -> None:
    if length > MAX_BYTES:
        raise BadImage("too_large")


_ROW_GROUP_LOCK = threading.Lock()


def _parquet_cell(file: str, modified: int, member: str, row: int) -> bytes:
    column = member.rpartition("/")[0]
    metadata = _metadata(file, modified)
    for group in range(metadata.num_row_groups):
        if row < (size := metadata.row_group(group).num_rows):
            with _ROW_GROUP_LOCK:
                cell = _row_group(file, modified, column, group)[row].as_py()
            return (cell["bytes"] if isinstance(cell, dict) else cell) or b""
        row -= size
    raise BadImage("missing_file")


# `modified` is part of both cache keys, so that a file written again is read again.
@lru_cache(maxsize=256)
def _metadata(file: str, modified: int) -> pq.FileMetaData:
    return pq.read_metadata(file)


@lru_cache(maxsize=4)
def _row_group(file: str, modified: int, column: str, group: int) -> pa.ChunkedArray:
    with pq.ParquetFile(file, metadata=_metadata(file, modified)) as parquet:
        return parquet.read_row_group(group, columns=[column], use_threads=False).column(0)
