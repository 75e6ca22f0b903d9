"""The files in a tar, found by their place so that they can be read without unpacking."""

import hashlib
import logging
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..images.locations import Location
from ..tables import text_of

_LISTED = np.dtype([("name", "S16"), ("place", np.int64, 2)])

log = logging.getLogger(__name__)


def members(path: Path) -> Iterator[Location]:
    """The files of a tar, up to the place where it may be cut short."""
    size, end, count = path.stat().st_size, 0, 0
    try:
        with tarfile.open(path, "r:") as tar:
            while member := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
                end = member.offset_data + member.size
                if member.isfile():
                    count += 1
                    yield Location(str(path), text_of(member.name), member.offset_data, member.size)
            tar.fileobj.seek(tar.offset)
            whole = tar.fileobj.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
    except tarfile.TarError:
        whole = False
    if not whole or end > size:
        log.warning(f"{path} is cut short or damaged: only its first {count:,} files can be read.")


class TarMembers:
    """Finds members by name. It lists each tar once, and keeps only a digest and a place for each member."""

    def __init__(self) -> None:
        self._tars: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def locate(self, file: str, member: str) -> Location | None:
        if file not in self._tars:
            found = members(Path(file)) if Path(file).is_file() else ()
            listed = np.fromiter(((_digest(m.member or ""), (m.offset, m.length)) for m in found), _LISTED)
            listed = listed[np.argsort(listed["name"], kind="stable")]
            self._tars[file] = listed["name"].copy(), listed["place"].copy()
        (names, places), name = self._tars[file], _digest(member)
        first, end = names.searchsorted(name), names.searchsorted(name, "right")
        # Of members with one name, the last counts.
        return Location(str(Path(file)), member, *places[end - 1].tolist()) if end > first else None


def _digest(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()[:16]
