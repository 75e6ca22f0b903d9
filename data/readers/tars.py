"""WebDataset: tar members grouped by their base name, and read in place."""

import hashlib
import json
import logging
import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath

import numpy as np

from ..captions import MAX_CAPTION
from ..errors import CaproError
from ..images import image_suffixes
from ..locations import Location
from ..tables import parts_of, text_of
from ..walking import walk
from .base import Layout, Sample, Source

_MAX_METADATA = 100 * MAX_CAPTION
_COMPRESSED = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".zip")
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


def _key_and_suffix(member: Location) -> tuple[str, str]:
    path = PurePosixPath(member.member or "")
    stem, _, suffix = path.name.partition(".")
    return str(path.parent / stem), suffix.lower()


def _text(member: Location | None) -> str:
    if member is None:
        return ""
    return (
        member._replace(length=min(member.length or 0, _MAX_METADATA)).read().decode("utf-8-sig", "replace")
    )


def parse_json(text: str) -> object:
    """A sample's metadata. If it is damaged, the image still has its worth."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _tars(source: Source) -> list[Path]:
    if source.path.name.lower().endswith(_COMPRESSED):
        raise CaproError(f"{source.path} is compressed, so its images cannot be read in place. Unpack it.")
    return list(walk(source.path, [".tar"], depth=1))


def _samples(source: Source) -> Iterator[Sample]:
    tars = source.in_split(_tars(source)) if source.path.is_dir() else _tars(source)
    for tar in tars:
        visible = (m for m in members(tar) if not PurePosixPath(m.member or "").name.startswith("."))
        for key, group in groupby(visible, lambda member: _key_and_suffix(member)[0]):
            parts = {_key_and_suffix(member)[1]: member for member in group}
            images = (m for suffix, m in parts.items() if "." + suffix.split(".")[-1] in image_suffixes())
            labels, caption = source.describe(parse_json(_text(parts.get("json"))))
            yield Sample(
                key,
                next(images, None),
                labels or parts_of(_text(parts.get("cls"))),
                _text(parts.get("txt")).strip() or caption,
            )


LAYOUT = Layout(lambda source: bool(_tars(source)), _samples)
