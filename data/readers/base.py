"""What every reader takes and gives."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .. import storage
from ..captions import MAX_CAPTION
from ..classes.specs import ClassSpec
from ..errors import CaproError
from ..images.locations import Location
from ..settings import DataSettings
from ..tables import column_name, labels_of, text_of
from . import splits
from .inventory import Inventory
from .scratch import temporary_folder
from .tree import Tree

IMAGE_COLUMNS = (
    *("image", "file_name", "filename", "image_path", "path", "file_path", "filepath", "file", "img"),
    *("jpg", "png", "webp", "images"),
)
URL_COLUMNS = ("image_url", "img_url", "photo_url", "url", "src", "link", "image_urls")
LABEL_COLUMNS = ("label", "labels", "keyword", "query", "class", "class_name", "category", "cls")
CAPTION_COLUMNS = ("caption", "captions", "text", "title", "description", "tags", "alt", "alt_text")
ID_COLUMNS = ("id", "image_id")

_DEEPEST_FIELD = 3
_NOT_THE_IMAGE = ("user", "owner", "author", "uploader", "album", "license", "licence", "board")
OTHER_SPLIT = "it is in another split, which data.split can choose"
NO_SPLIT = "it is in no split"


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
    url: str | None = None
    """Where to fetch an image that has no location yet."""
    cause: str | None = None
    """More about the problem."""
    own: Mapping[str, Any] = {}
    """The user's other columns, by their headings."""


@dataclass
class Notes:
    """What a reader says of its choices while it reads."""

    columns: dict[str, str] = field(default_factory=dict)
    """For each role, such as `label`, what fills it."""
    splits: list[str] = field(default_factory=list)
    split: str | None = None
    """The one of them that is read. Both go by the names of files and folders."""
    row_splits: list[str] = field(default_factory=list)
    row_split: str | None = None
    """The same for the splits that the rows of those files state themselves."""
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Files and members, under the reason that they have no row."""
    skipped_folders: dict[Path, str] = field(default_factory=dict)
    upper_folders: dict[str, str] = field(default_factory=dict)
    """For each label such as `apple/scab`, the class that it has if only the upper folder counts."""
    used: set[Path] = field(default_factory=set)
    """The tables and archives that were read."""


@dataclass(frozen=True)
class Source:
    """DATA, and how to read it."""

    path: Path
    settings: DataSettings = field(default_factory=DataSettings)
    held_out: bool = False
    """Whether it is for validation or prediction, which prefer another split and need no labels."""
    known: frozenset[str] = frozenset()
    """The `label_key` of every class and query, if there is a classes table. They settle what a name is."""
    scratch: Path | None = None
    """Where archives are unpacked. By default it is a folder that ends with the process."""
    notes: Notes = field(default_factory=Notes, compare=False)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.path)

    @cached_property
    def tree(self) -> Tree:
        return self.tree_of(self.inventory.folders)

    def tree_of(self, folders: Mapping[tuple[str, ...], int]) -> Tree:
        tree = Tree.of(folders, self.known, self.is_mined)
        self.notes.upper_folders |= {"/".join(pair): pair[0] for pair in tree.subclasses}
        return tree

    def for_counting(self) -> "Source":
        """The same files in all their splits, read without demands and without notes."""
        settings = self.settings.model_copy(update={"split": None})
        twin = replace(self, settings=settings, held_out=True, notes=Notes())
        vars(twin).update(inventory=self.inventory, tree=self.tree)
        return twin

    @property
    def needs_labels(self) -> bool:
        return not self.held_out and not self.is_mined

    @property
    def is_mined(self) -> bool:
        return not self.held_out and self.settings.unlabelled == "mine"

    def image_root(self, default: Path) -> Path:
        root = self.settings.image_root or default
        return storage.copy_of(storage.checked(root), self.own_folder) if storage.is_url(root) else Path(root)

    @property
    def own_folder(self) -> Path:
        """Where it may keep the images that are not files of this machine."""
        return self.scratch.parent if self.scratch else temporary_folder()

    def label_columns(self) -> list[str]:
        return self._preferring("label_column", LABEL_COLUMNS)

    def image_columns(self) -> list[str]:
        return self._preferring("image_column", (*IMAGE_COLUMNS, *URL_COLUMNS))

    def id_columns(self) -> list[str]:
        return self._preferring("id_column", ID_COLUMNS)

    def caption_columns(self) -> list[str]:
        return [column_name(name) for name in self.settings.caption_columns or CAPTION_COLUMNS]

    def _preferring(self, setting: str, common: Sequence[str]) -> list[str]:
        """A name that only carries over from the scrape need not hold for other data."""
        named = getattr(self.settings, setting)
        if named is None:
            return list(common)
        return [column_name(named), *(common if self.settings.is_inherited(setting) else ())]

    def describe(self, metadata: Any) -> tuple[list[str], str, dict[str, Any]]:
        """The labels, the caption and the user's other fields in an image's JSON sidecar."""
        if not isinstance(metadata, dict):
            return [], "", {}
        cells = {column_name(key): value for key, value in metadata.items()}
        label = next((name for name in self.label_columns() if name in cells), "")
        captions = self.caption_columns()
        own = {key: value for key, value in metadata.items() if column_name(key) not in (label, *captions)}
        caption = join_caption(map(cells.get, captions)) or join_caption(
            _nested(metadata, captions, _DEEPEST_FIELD)
        )
        return labels_of(cells.get(label)), caption, own

    def wanted_split(self, found: Collection[str | None]) -> str | None:
        """Which of these to read. None stands for what is in no split."""
        named = sorted(filter(None, found))
        if not named:
            return None
        wanted = splits.chosen(found, self.settings.split, self.held_out)
        self.notes.splits, self.notes.split = named, wanted
        return wanted

    def in_split(self, split_of: Mapping[Path, str | None]) -> list[Path]:
        """The shards of the wanted split."""
        wanted = self.wanted_split(set(split_of.values()))
        self.notes.used.update(split_of)
        for file, split in split_of.items():
            if split != wanted:
                self.notes.left_out[OTHER_SPLIT if split else NO_SPLIT].append(str(file))
        return [file for file, split in split_of.items() if split == wanted]


class Reading(NamedTuple):
    """One way to read a source."""

    layout: str
    source: Source
    samples: Callable[[], Iterator[Sample]]
    classes: Callable[[], list[ClassSpec]] = list
    """The classes that the data set itself declares, in its order."""
    explains: Callable[[], int] = lambda: 0
    """How many labelled images it accounts for, in all splits. It is asked only if there is a rival."""
    files: Sequence[Path] = ()
    """The tables or archives that it rests on."""
    outer: Source | None = None
    """What was given, if `source` was unpacked from it."""


def _nested(fields: dict[str, Any], names: Collection[str], depth: int) -> Iterator[Any]:
    """The texts under these names within the inner objects. A user's or an album's are not the image's."""
    for key, inner in fields.items() if depth else ():
        if isinstance(inner, dict) and column_name(key) not in _NOT_THE_IMAGE:
            yield from (x for name, x in inner.items() if column_name(name) in names)
            yield from _nested(inner, names, depth - 1)


def join_caption(cells: Iterable[Any]) -> str:
    plain = (_text_within(cell) if isinstance(cell, dict) else cell for cell in cells)
    texts = (text_of(cell[:MAX_CAPTION] if isinstance(cell, str) else cell) for cell in plain)
    return ". ".join(dict.fromkeys(text for text in texts if text.strip()))


def _text_within(cell: dict[str, Any]) -> str:
    """Flickr writes {"_content": "a title"}, and others a text for each language."""
    texts = {key: text for key, text in cell.items() if isinstance(text, str)}
    return next(
        (texts[key] for key in ("_content", "text", "en") if key in texts), next(iter(texts.values()), "")
    )


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", text))


def text_lines(path: Path) -> Iterator[str]:
    """The filled lines of a data set's own list. Published lists have some broken characters."""
    if not path.is_file():
        raise CaproError(f"{path} is missing. It is part of the data set: unpack it there.")
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        yield from filter(None, map(str.strip, file))
