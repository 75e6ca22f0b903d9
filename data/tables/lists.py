"""Lists with no header: on each line an image's path or URL, and perhaps its label."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import CaproError
from .base import Row, Table
from .lines import encoding_of, lines, plain_suffix

SUFFIXES = (".txt", ".lst", ".csv", ".tsv")
_IMAGE = r"(?:https?|s3|gs)://\S+?|[^,;\t\n]*?\.(?:jpe?g|png|gif|webp|bmp|tiff?|heic|avif)"
_LINE = re.compile(
    rf"(?P<image>{_IMAGE})(?:(?:\s*[;\t]\s*|\s+|,\s*(?=[^/=&?]*$))(?P<label>[^\t]+))?", re.IGNORECASE
)
_LINES_TRIED = 20


@dataclass(frozen=True)
class ListTable(Table):
    encoding: str

    @classmethod
    def open(cls, path: Path, encoding: str) -> "ListTable | None":
        """None unless it starts with an image, and most of its first lines have one."""
        if plain_suffix(path) not in SUFFIXES:
            return None
        encoding = encoding_of(path, encoding)
        first = [cells for _, cells in islice(_cells(path, encoding), _LINES_TRIED)]
        found = list(filter(None, first))
        if not first or not first[0] or len(found) < 0.9 * len(first):
            return None
        labels = list(filter(None, (label for _, label in found)))
        if 2 * sum(bool(re.search("[,;]", label)) for label in labels) > len(found):
            raise CaproError(
                f"{path} has several columns, and no header. Add one, such as: image,label,caption"
            )
        return cls(path, ["image", "label"] if 2 * len(labels) > len(found) else ["image"], encoding)

    def rows(self, columns: Collection[str]) -> Iterator[tuple[int, Row]]:
        for number, cells in _cells(self.path, self.encoding):
            yield number, {name: (cells or ("", ""))[self.places[name]] for name in columns}


def _cells(path: Path, encoding: str) -> Iterator[tuple[int, tuple[str, str] | None]]:
    for number, line in enumerate(map(str.strip, lines(path, encoding)), 1):
        if line.strip(",;") and not line.startswith("#"):
            plain = "\t".join(next(csv.reader([line]))).strip() if line.startswith('"') else line
            found = _LINE.fullmatch(plain) if len(plain) < 10_000 else None
            yield number, found and (found["image"], (found["label"] or "").strip('"'))
