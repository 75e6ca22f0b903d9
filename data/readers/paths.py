"""From a path as a table writes it to the file that it means."""

# A Path for each row would be ten times as slow.
# ruff: noqa: PTH112, PTH113, PTH117, PTH118, PTH119, PTH120, PTH122, PTH208

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

from ..images.decoding import image_suffixes
from ..images.locations import Location
from .tar_members import TarMembers

_MOST_FOLDERS = 8
_WINDOWS = re.compile(r"[a-zA-Z]:/|//")


class Finder:
    """A path that leads nowhere is tried as another system would have written it.

    `root_is_given` says that the user named `root`, so that even an absolute path may mean a file under it.
    """

    def __init__(self, root: Path, root_is_given: bool, table_name: str = "") -> None:
        self.root, self.root_is_given, self.table_name = str(root), root_is_given, table_name.casefold()
        self._has_found_one = False
        self._last_folder: str | None = None
        self.tars = TarMembers()
        self._entries = lru_cache(maxsize=256)(_entries)
        self._foreign_root: str | None = None

    def locate(self, written: str) -> Location:
        """`written` has forward slashes. A manifest writes FILE#MEMBER, so that is read too."""
        path = os.path.join(self.root, written)
        if ".." in written:
            path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        file, found, member = path.partition(".tar#")
        if found:
            return self.tars.locate(file + ".tar", member) or Location(path)
        file, found, member = path.partition(".parquet#")
        column, _, row = member.rpartition("/")
        if found and row.isdigit():
            return Location.in_parquet(Path(file + ".parquet"), column, int(row))
        path = os.path.normpath(path)
        if os.path.isfile(path):
            self._has_found_one = True
            return Location(path)
        return Location(
            self._respelt(path) or self._rerooted(written) or self._one_level_down(written) or path
        )

    def _one_level_down(self, written: str) -> str | None:
        """A name in the only folder that has it, or in one named after the table, as `train_images` is."""
        if os.path.isabs(written) or self._has_found_one:  # Then a namesake is a mask, or a thumbnail.
            return None
        found = {}
        for folder in [self._last_folder] if self._last_folder else self._folders:
            path = os.path.join(self.root, folder, written)
            if file := (path if os.path.isfile(path) else self._respelt(path)):
                found[folder] = file
        namesakes = [folder for folder in found if self.table_name and self.table_name in folder.casefold()]
        if len(fitting := namesakes or list(found)) != 1:
            return None
        self._last_folder = fitting[0] if namesakes else None
        return found[fitting[0]]

    @cached_property
    def _folders(self) -> list[str]:
        """Those that may hold a table's images. Among many, a name alone does not tell which is meant."""
        names = [name for names in self._entries(self.root).values() for name in names if "." not in name]
        folders = [name for name in names if os.path.isdir(os.path.join(self.root, name))]
        return folders if len(folders) <= _MOST_FOLDERS else []

    def _respelt(self, path: str) -> str | None:
        """The only file whose name differs just in letter case, Unicode form, or an image's suffix."""
        folder, name = os.path.split(path)
        found = folder if os.path.isdir(folder) or not name else self._respelt(folder)
        matches = self._entries(found).get(_key(name), []) if found else []
        return os.path.join(found, matches[0]) if found and len(matches) == 1 else None

    def _rerooted(self, written: str) -> str | None:
        """An absolute path from another machine, whose start `root` replaces: the same start in every row."""
        if not (_WINDOWS.match(written) or (self.root_is_given and written.startswith("/"))):
            return None
        starts = [written[: slash.end()] for slash in re.finditer("/", written)]
        for start in starts if self._foreign_root is None else set(starts) & {self._foreign_root}:
            path = os.path.normpath(os.path.join(self.root, written[len(start) :].lstrip("/")))
            if found := (path if os.path.isfile(path) else self._respelt(path)):
                self._foreign_root = start
                return found
        return None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _entries(folder: str) -> dict[str, list[str]]:
    """A folder's names by their keys, and its images also by their keys without the suffix."""
    entries = defaultdict(list)
    try:
        names = os.listdir(folder)
    except (OSError, ValueError):
        return {}
    for name in names:
        entries[_key(name)].append(name)
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in image_suffixes():
            entries[_key(stem)].append(name)
    return entries
