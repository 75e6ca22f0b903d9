"""Images in class folders, in one flat folder, or a single image."""

from collections.abc import Iterator
from pathlib import Path

from ..captions import MAX_CAPTION
from ..images import image_suffixes
from ..locations import Location
from ..walking import walk
from .base import Layout, Sample, Source, is_split
from .tars import parse_json


def _beside(image: Path, suffix: str) -> str:
    try:
        with image.with_suffix(suffix).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(100 * MAX_CAPTION).strip()
    except OSError:
        return ""


def _images(source: Source) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each with the parts of its path within the data."""
    above = len((source.path if source.path.is_dir() else source.path.parent).parts)
    return ((image, image.parts[above:]) for image in walk(source.path, image_suffixes()))


def _splits(source: Source) -> set[str]:
    """Vehicles may have a class called "train": splits are splits only if nothing else stands beside them."""
    found = set()
    for _, (top, *_) in _images(source):
        if not is_split(top):
            return set()
        found.add(top.lower())
    return found


def _samples(source: Source) -> Iterator[Sample]:
    split = source.wanted_split(_splits(source))
    for image, parts in _images(source):
        if split in (None, parts[0].lower()):
            folders = parts[1 if split else 0 : -1]
            labels, caption = source.describe(parse_json(_beside(image, ".json")))
            caption = _beside(image, ".txt") or caption or image.stem
            yield Sample("/".join(parts), Location(str(image)), folders[:1] or labels, caption)


LAYOUT = Layout(lambda source: any(_images(source)), _samples)
