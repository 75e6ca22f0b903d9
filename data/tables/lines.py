"""The lines of a text file, which may be compressed."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import webencodings

from ..errors import CaproError

MAX_LINE = 16 * 2**20
"""Characters in one row of a text table."""
COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}


class NotText(CaproError):
    """The bytes are not of the encoding."""


def plain_suffix(path: Path) -> str:
    """In lower case, and without that of a compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def encoding_of(path: Path, named: str) -> str:
    """A scrape's tables come from several programs, so one that is valid UTF-8 is read as that."""
    found = webencodings.lookup(named)
    if found is None:
        raise CaproError(f"data.encoding: '{named}' is not an encoding. Try utf-8 or windows-1252.")
    if found.name.startswith(("utf-", "iso-2022")):
        return named
    try:
        for _ in chunks(path, "utf-8"):
            pass
    except CaproError:
        return named
    return "utf-8"


def chunks(path: Path, encoding: str) -> Iterator[str]:
    """The file's text in pieces. A byte-order mark overrides `encoding`."""
    unpack = COMPRESSIONS.get(path.suffix.lower())
    with unpack(path) if unpack else path.open("rb") as file:
        try:
            yield from webencodings.iter_decode(iter(partial(file.read, 1 << 20), b""), encoding, "strict")[0]
        except UnicodeError as error:
            near = getattr(error, "object", b"")[max(getattr(error, "start", 0) - 20, 0) :][:40]
            raise NotText(
                f"{path} is not {encoding} text, near {near!r}.\nSave it as UTF-8, or name its encoding: "
                "--set data.encoding=windows-1252 is usual for files from Excel."
            ) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise CaproError(
                f"{path} is cut short or damaged ({error}). Write or download it again."
            ) from None


def lines(path: Path, encoding: str) -> Iterator[str]:
    """With their ends."""
    rest, count = "", 0
    for chunk in filter(None, chunks(path, encoding)):
        *whole, rest = io.StringIO(rest + chunk, newline="").readlines()
        count += len(whole)
        yield from whole
        if len(rest) > MAX_LINE:
            raise too_long(path, count + 1)
    if rest:
        yield rest


def too_long(path: Path, line: int) -> CaproError:
    return CaproError(
        f"{path}, line {line}: this row is over {MAX_LINE // 2**20} MiB long.\n"
        "Shorten its caption or whichever cell is that long, or close a quote that was left open."
    )
