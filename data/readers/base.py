"""What every reader takes and gives."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..classes import ClassSpec
from ..errors import CaproError
from ..locations import Location
from ..settings import DataSettings
from ..tables import column_name, parts_of, text_of

IMAGE_COLUMNS = (
    *("image", "file_name", "filename", "image_path", "path", "file_path", "filepath", "file", "img"),
    *("jpg", "png", "webp"),
)
LABEL_COLUMNS = ("label", "labels", "keyword", "query", "class", "class_name", "category", "cls")
CAPTION_COLUMNS = ("caption", "text", "title", "description", "tags", "alt", "alt_text")
ID_COLUMNS = ("id", "image_id")

_HELD_OUT = ("val", "valid", "validation", "dev", "test")
_TRAIN = ("train", "training")

log = logging.getLogger(__name__)


class Sample(NamedTuple):
    """One input row."""

    name: str
    """The image's path as the data writes it: the id of a row that is given none."""
    location: Location | None
    labels: Sequence[str] = ()
    caption: str = ""
    id: str = ""
    problem: str | None = None
    image_vector: Any = None
    text_vector: Any = None


@dataclass(frozen=True)
class Source:
    """DATA, and how to read it."""

    path: Path
    settings: DataSettings = field(default_factory=DataSettings)
    held_out: bool = False
    """Whether it is for validation or prediction, which prefer another split and need no labels."""

    def image_root(self, default: Path) -> Path:
        return Path(self.settings.image_root or default)

    def label_columns(self) -> list[str]:
        return self._preferring(self.settings.label_column, LABEL_COLUMNS)

    def image_columns(self) -> list[str]:
        return self._preferring(self.settings.image_column, IMAGE_COLUMNS)

    def id_columns(self) -> list[str]:
        return self._preferring(self.settings.id_column, ID_COLUMNS)

    def caption_columns(self) -> list[str]:
        return [column_name(name) for name in self.settings.caption_columns or CAPTION_COLUMNS]

    def _preferring(self, named: str | None, common: Sequence[str]) -> list[str]:
        if named is None:
            return list(common)
        return [column_name(named), *(common if self.held_out else ())]

    def describe(self, metadata: Any) -> tuple[list[str], str]:
        """The labels and the caption in a JSON object that stands beside an image."""
        cells = {column_name(k): v for k, v in metadata.items()} if isinstance(metadata, dict) else {}
        label = next((cells[name] for name in self.label_columns() if name in cells), None)
        return parts_of(label), join_caption(cells.get(name) for name in self.caption_columns())

    def in_split(self, files: Sequence[Path]) -> list[Path]:
        """The shards of the wanted split, where folders or file names tell splits apart."""
        found = [_split_of(file.relative_to(self.path)) for file in files]
        wanted = self.wanted_split(set(found))
        return [file for file, split in zip(files, found, strict=True) if split == wanted]

    def wanted_split(self, found: Collection[str | None]) -> str | None:
        """Which of these to read. None stands for files in no split."""
        splits = sorted(filter(None, found))
        if not splits:
            return None
        preferred = (*_HELD_OUT, None, *_TRAIN) if self.held_out else (*_TRAIN, None, *_HELD_OUT)
        wanted = self.settings.split or next(split for split in preferred if split in found)
        if wanted not in found:
            raise CaproError(f"data.split: {self.path} has no '{wanted}', only {', '.join(splits)}.")
        if len(found) > 1 and not self.settings.split:
            others = ", ".join(sorted(split or "unsplit" for split in found if split != wanted))
            log.info(f"{self.path}: leaving out its {others} files; data.split chooses others.")
        return wanted


class Layout(NamedTuple):
    recognises: Callable[[Source], bool]
    samples: Callable[[Source], Iterator[Sample]]
    classes: Callable[[Source], list[ClassSpec]] = lambda source: []
    """The classes that the data set itself declares, in its order."""


def is_split(name: str) -> bool:
    return name.lower() in _TRAIN + _HELD_OUT


def _split_of(relative: Path) -> str | None:
    names = [*relative.parts[:-1], *re.split(r"[-_. ]", relative.name)]
    return next((name.lower() for name in names if is_split(name)), None)


def join_caption(cells: Iterable[Any]) -> str:
    return ". ".join(dict.fromkeys(text for text in map(text_of, cells) if text.strip()))


def text_lines(path: Path) -> Iterator[str]:
    """The filled lines of a data set's own list. Published lists have some broken characters."""
    if not path.is_file():
        raise CaproError(f"{path} is missing. It is part of the data set: unpack it there.")
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        yield from filter(None, map(str.strip, file))
