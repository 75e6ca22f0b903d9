"""Images in class folders, in one flat folder, or a single image."""

from collections.abc import Iterator
from pathlib import Path

from ..captions import MAX_CAPTION
from ..images import image_suffixes
from ..locations import Location
from .base import Layout, Sample, Source, is_split, walk, with_suffix
from .tars import parse_json


def _beside(image: Path, suffix: str) -> str:
    try:
        with image.with_suffix(suffix).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(100 * MAX_CAPTION).strip()
    except OSError:
        return ""


def _samples(source: Source) -> Iterator[Sample]:
    root = source.path if source.path.is_dir() else source.path.parent
    images = with_suffix(source.path, image_suffixes())
    # Vehicles may have a class called "train": splits are splits only if nothing else stands beside them.
    tops = {image.relative_to(root).parts[0] for image in images}
    has_splits = all(map(is_split, tops))
    for image in source.in_split(images, by_file_name=False) if has_splits else images:
        relative = image.relative_to(root)
        folders = relative.parts[1 if has_splits else 0 : -1]
        labels, caption = source.describe(parse_json(_beside(image, ".json")))
        yield Sample(
            relative.as_posix(),
            Location(str(image)),
            folders[:1] or labels,
            _beside(image, ".txt") or caption or image.stem,
        )


LAYOUT = Layout(
    lambda source: any(file.suffix.lower() in image_suffixes() for file in walk(source.path)), _samples
)
