"""Zips and compressed tars. They are unpacked once, and then read as the folder that they hold."""

import hashlib
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from ..errors import CaproError
from ..images.decoding import image_suffixes
from ..images.locations import MAX_BYTES
from .base import Source
from .scratch import temporary_folder

_MOST_GROWTH, _LEAST_ROOM = 50, 2**30
"""An archive may unpack to this many times its size, or to this many bytes. Images hardly compress."""
_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | Any]


def images_in(archives: Sequence[Path]) -> int:
    names = (PurePosixPath(member.name) for archive in archives for member in _members(archive))
    return sum(name.suffix.lower() in image_suffixes() and not name.name.startswith(".") for name in names)


def unpacked(source: Source, archives: Sequence[Path]) -> Path:
    """The folder with their contents. Several archives each get a folder of their own name in it."""
    stamps = [(archive.name, archive.stat().st_size, archive.stat().st_mtime_ns) for archive in archives]
    folder = (source.scratch or temporary_folder()) / hashlib.sha256(repr(stamps).encode()).hexdigest()[:20]
    if not folder.exists():
        unfinished = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        try:
            for archive in archives:
                own = _SUFFIX.sub("", str(archive.relative_to(source.path))) if len(archives) > 1 else ""
                _unpack(archive, unfinished, own)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    return _past_wrappers(folder)


def _unpack(archive: Path, to: Path, own_folder: str) -> None:
    """Only plain files are written, and only under `to`."""
    room = max(_MOST_GROWTH * archive.stat().st_size, _LEAST_ROOM)
    for member in _members(archive):
        room -= member.size
        if room < 0:
            raise CaproError(f"{archive} unpacks to over {_MOST_GROWTH} times its size. Unpack it yourself.")
        is_image = PurePosixPath(member.name).suffix.lower() in image_suffixes()
        if is_image and member.size > MAX_BYTES:
            raise CaproError(f"{archive}: {member.name} is over {MAX_BYTES // 2**20} MiB. Take it out.")
        parts = [part for part in re.split(r"[/\\]", member.name) if part not in ("", ".", "..")]
        repeats_own_name = parts[:1] == [Path(own_folder).name]  # as when a folder was packed by its name
        file = to.joinpath(own_folder, *parts[repeats_own_name:])
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with member.open() as packed, file.open("wb") as written:
                shutil.copyfileobj(packed, written)
        except _DAMAGE as error:
            raise _damaged(archive, error) from None


def _members(archive: Path) -> Iterator[_Member]:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as packed:
                files = (entry for entry in packed.infolist() if not entry.is_dir())
                yield from (
                    _Member(file.filename, file.file_size, partial(packed.open, file)) for file in files
                )
        else:
            with tarfile.open(archive) as tar:
                yield from (_Member(m.name, m.size, partial(tar.extractfile, m)) for m in tar if m.isfile())
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError)
"""zipfile raises the last for a password or a method that it lacks."""


def _damaged(archive: Path, error: Exception) -> CaproError:
    return CaproError(f"{archive} cannot be unpacked ({str(error).splitlines()[0]}). Download it again.")


def _past_wrappers(folder: Path) -> Path:
    """A lone folder that holds images may be a class, and one that holds none is a wrapper."""
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    if len(entries) != 1 or not entries[0].is_dir():
        return folder
    holds_images = any(file.suffix.lower() in image_suffixes() for file in entries[0].iterdir())
    return folder if holds_images else _past_wrappers(entries[0])
