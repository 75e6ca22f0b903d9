"""One look at everything under DATA, from which each reader takes what is its own."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from .. import tables, walking
from ..batching import batched
from ..images.decoding import is_image
from ..images.locations import Location
from . import splits
from .tree import DEEPEST, Folder

ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
"""Those whose images cannot be read in place."""
_MOST_JSON_TABLES = 100
"""A folder with more .json files than this holds sidecars."""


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
        self.has_sidecars = path.is_file()
        """False if no file could be one, so that none need be looked for."""
        self._json: dict[Path, list[Path]] = defaultdict(list)
        batches = batched(map(os.fsencode, self._sort(path)), walking.BATCH)
        self.images = pa.chunked_array([pa.array(batch, pa.binary()) for batch in batches], pa.binary())
        """The full path of every image, set aside or not. A name need not be Unicode."""
        few = (files for files in self._json.values() if len(files) <= _MOST_JSON_TABLES)
        self.tables += [file for files in few for file in files if file == path or _is_array(file)]

        self.copies = self._copies()
        self.folders = Counter({key: n for key, n in self.folders.items() if key[:1] not in self.copies})
        for files in (self.tables, self.tars, self.archives):
            files[:] = [file for file in files if self.folder_of(file)[:1] not in self.copies]

    def folder_of(self, file: Path) -> Folder:
        return file.parts[len(self.root.parts) : -1]

    def each_image(self) -> Iterator[Path]:
        for chunk in self.images.chunks:
            files = (Path(os.fsdecode(name)) for name in chunk.to_pylist())
            yield from (file for file in files if self.folder_of(file)[:1] not in self.copies)

    def _sort(self, path: Path) -> Iterator[Path]:
        """Yield the images, and note the other files."""
        for file in walking.walk(path, note_output=self.output.append):
            name = file.name.lower()
            self.has_sidecars |= name.endswith((".json", ".txt", ".text", ".caption", ".cls"))
            if name.endswith(".json"):
                if len(self._json[file.parent]) <= _MOST_JSON_TABLES:
                    self._json[file.parent].append(file)
            elif name.endswith(tables.SUFFIXES):
                self.tables.append(file)
            elif name.endswith(".tar"):
                self.tars.append(file)
            elif name.endswith(ARCHIVES):
                self.archives.append(file)
            elif is_image(Location(str(file))):
                self.folders[self.folder_of(file)[:DEEPEST]] += 1
                yield file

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
        has_others = len(found) < len(inner) or () in [*self.folders, *map(self.folder_of, self.tables)]
        return found if has_others else set()


def _is_array(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        return opened.read(4096).lstrip().startswith("[")
