"""One look at everything under DATA, from which each reader takes what is its own."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from .. import tables, walking
from ..batching import batched
from ..errors import CaproError, some
from ..images.decoding import is_image
from ..images.locations import Location
from ..tables.lists import ListTable
from . import splits
from .nested import Folder
from .tree import DEEPEST

ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
"""Those whose images cannot be read in place."""
_UNREAD = (".arrow", ".xml", ".xls", ".ods", ".mat", ".h5", ".hdf5", ".pkl", ".tfrecord", ".rec", ".db")
_MOST_JSON_TABLES = 100
"""A folder with more .json and .txt files than this holds sidecars."""


class Inventory:
    """Without hidden files and capro's output. A second set of the class folders is set aside."""

    def __init__(self, path: Path) -> None:
        self.root = path if path.is_dir() else path.parent
        self.folders = Counter[Folder]()
        """The number of images in each."""
        self.tables: list[Path] = []
        self.tars: list[Path] = []
        self.archives: list[Path] = []
        self.output: list[Path] = []
        """The folders and tables that capro wrote."""
        self.unread: list[Path] = []
        """Some files that may describe the images, and that no reader takes."""
        self.has_sidecars = path.is_file()
        """False if no file could be one, so that none need be looked for."""
        self._beside: tuple[Path | None, list[bytes]] = None, []
        self._json: dict[Path, list[Path]] = defaultdict(list)
        batches = batched(map(os.fsencode, self._sort(path)), walking.BATCH)
        self.images = pa.chunked_array([pa.array(batch, pa.binary()) for batch in batches], pa.binary())
        """The full path of every image, set aside or not. A name need not be Unicode."""
        few = (files for files in self._json.values() if len(files) <= _MOST_JSON_TABLES)
        for file in (file for files in few for file in files if file == path or not self._is_sidecar(file)):
            (self.tables if file == path or _holds_rows(file) else self.unread).append(file)

        self.copies = self._copies()
        self.folders = Counter({key: n for key, n in self.folders.items() if key[:1] not in self.copies})
        for files in (self.tables, self.tars, self.archives):
            files[:] = [file for file in files if self.folder_of(file)[:1] not in self.copies]

    def folder_of(self, file: Path) -> Folder:
        return file.parts[len(self.root.parts) : -1]

    def hint(self) -> str:
        """A sentence for the error of a reading that found no images, or no labels."""
        if not self.unread:
            return ""
        has_arrow = any(file.suffix == ".arrow" for file in self.unread)
        return (
            f"\nThese are not read: {some(sorted(file.name for file in self.unread), 6)}.\n"
            "If they describe the images, join them into one table with the columns image and label."
            + " Or give `capro.clean` what `datasets.load_from_disk` returns."
            * has_arrow
        )

    def each_image(self) -> Iterator[Path]:
        for chunk in self.images.chunks:
            files = (Path(os.fsdecode(name)) for name in chunk.to_pylist())
            yield from (file for file in files if self.folder_of(file)[:1] not in self.copies)

    def _sort(self, path: Path) -> Iterator[Path]:
        """Yield the images, and note the other files."""
        for file in walking.walk(path, note_output=self.output.append):
            name = file.name.lower()
            self.has_sidecars |= name.endswith((".json", ".txt", ".text", ".caption", ".cls"))
            if name.endswith((".json", ".txt", ".lst")):
                if len(self._json[file.parent]) <= _MOST_JSON_TABLES:
                    self._json[file.parent].append(file)
            elif name.endswith(tables.SUFFIXES):
                self.tables.append(file)
            elif name.endswith(".tar"):
                self.tars.append(file)
            elif name.endswith(ARCHIVES):
                self.archives.append(file)
            elif name.endswith(_UNREAD):
                self.unread += [file] * (len(self.unread) < _MOST_JSON_TABLES)
            elif is_image(Location(str(file))):
                self.folders[self.folder_of(file)[:DEEPEST]] += 1
                yield file

    def _is_sidecar(self, file: Path) -> bool:
        if file.suffix.lower() == ".json" or file.stat().st_size > 2**20:
            return False
        start = os.fsencode(file.with_name(file.name.partition(".")[0])) + b"."
        return any(name.startswith(start) for name in self._images_beside(file.parent))

    def _images_beside(self, folder: Path) -> list[bytes]:
        if self._beside[0] != folder:
            with os.scandir(os.fsencode(folder)) as found:
                self._beside = folder, [x.path for x in found if is_image(Location(os.fsdecode(x.path)))]
        return self._beside[1]

    def _copies(self) -> set[Folder]:
        """Top folders whose own folders repeat the others' names. One that is called `test` is a split."""
        inner: dict[str, set[str]] = defaultdict(set)
        for folder in filter(None, [*self.folders, *map(self.folder_of, self.tables + self.tars)]):
            inner[folder[0]].add(folder[1] if len(folder) > 1 else "")
        found: set[Folder] = {
            (top,)
            for top, names in inner.items()
            if len(names - {""}) > 1 and names - {""} <= inner.keys() - {top} and not splits.is_held_out(top)
        }
        if inner.keys() >= {"full", "thumbs"}:  # as Scrapy stores them
            found.add(("thumbs",))
        has_others = len(found) < len(inner) or () in [*self.folders, *map(self.folder_of, self.tables)]
        return found if has_others else set()


def _holds_rows(file: Path) -> bool:
    if not file.is_file():
        return False
    if file.suffix.lower() != ".json":
        try:
            return ListTable.open(file, "windows-1252") is not None
        except CaproError:
            return False
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        return opened.read(4096).lstrip().startswith("[")
