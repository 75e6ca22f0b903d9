"""WebDataset: tar members grouped by their base name, and read in place."""

import json
import logging
import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath

from ..captions import MAX_CAPTION
from ..errors import CaproError
from ..images import image_suffixes
from ..locations import Location
from ..tables import parts_of, text_of
from .base import Layout, Sample, Source, with_suffix

_MAX_METADATA = 100 * MAX_CAPTION
_COMPRESSED = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".zip")

log = logging.getLogger(__name__)


def members(path: Path) -> list[Location]:
    """The files of a tar, up to the place where it may be cut short."""
    found: list[Location] = []
    size, end = path.stat().st_size, 0
    try:
        with tarfile.open(path, "r:") as tar:
            for member in tar:
                end = member.offset_data + member.size
                if member.isfile():
                    found.append(Location(str(path), text_of(member.name), member.offset_data, member.size))
            tar.fileobj.seek(tar.offset)
            whole = tar.fileobj.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
    except tarfile.TarError:
        whole = False
    if not whole or end > size:
        log.warning(f"{path} is cut short or damaged: only its first {len(found):,} files can be read.")
    return found


class TarMembers:
    """Finds members by name, listing each tar once."""

    def __init__(self) -> None:
        self._tars: dict[str, dict[str | None, Location]] = {}

    def locate(self, file: str, member: str) -> Location | None:
        if file not in self._tars:
            self._tars[file] = {m.member: m for m in members(Path(file))} if Path(file).is_file() else {}
        return self._tars[file].get(member)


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
    return with_suffix(source.path, [".tar"], depth=1)


def _samples(source: Source) -> Iterator[Sample]:
    tars = source.in_split(_tars(source)) if source.path.is_dir() else _tars(source)
    for tar in tars:
        visible = [m for m in members(tar) if not PurePosixPath(m.member or "").name.startswith(".")]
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
