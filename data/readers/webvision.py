"""WebVision 1.0. Its splits are `train`, `google`, `flickr` and `val`."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath

from ..classes.specs import ClassSpec
from ..errors import CaproError
from ..images.locations import Location
from .base import Reading, Sample, Source, text_lines
from .sidecars import parse_json

_LISTS = {
    "train": ("train_filelist_google.txt", "train_filelist_flickr.txt"),
    "google": ("train_filelist_google.txt",),
    "flickr": ("train_filelist_flickr.txt",),
    "val": ("val_filelist.txt",),
}

log = logging.getLogger(__name__)


def _classes(source: Source) -> list[ClassSpec]:
    entries = [line.partition(" ") for line in text_lines(source.path / "info" / "synsets.txt")]
    names = [lemmas.split(",")[0].strip() or synset for synset, _, lemmas in entries]
    counts = Counter(name.casefold() for name in names)
    return [
        ClassSpec(name if counts[name.casefold()] == 1 else f"{name} {synset}", synset)
        for name, (synset, _, _) in zip(names, entries, strict=True)
    ]


def _samples(source: Source) -> Iterator[Sample]:
    split = source.settings.split or ("val" if source.held_out else "train")
    if split not in _LISTS:
        raise CaproError(f"data.split: WebVision has {', '.join(_LISTS)}, but no '{split}'.")
    source.notes.splits, source.notes.split = list(_LISTS), split
    lists = [path for name in _LISTS[split] if (path := source.path / "info" / name).exists()]
    if not lists:
        raise CaproError(f"{source.path / 'info'} lacks {_LISTS[split][0]}. Unpack WebVision's info there.")
    names = {str(number): spec.name for number, spec in enumerate(_classes(source))}
    root = source.image_root(source.path) / ("val_images_256" if split == "val" else "")

    @lru_cache(maxsize=8)
    def captions(query: str) -> dict[str, str]:
        file = source.path / f"{query}.json"
        entries = parse_json(file.read_text("utf-8", "replace")) if file.is_file() else []
        if not isinstance(entries, list):
            log.warning(f"{file} is damaged, so its images have no captions.")
            return {}
        return {str(e.get("id")): source.describe(e)[1] for e in entries if isinstance(e, dict)}

    for file_list in lists:
        for line in text_lines(file_list):
            name, _, label = line.rpartition(" ")
            image = PurePosixPath(name)
            caption = "" if split == "val" else captions(str(image.parent)).get(image.stem, "")
            yield Sample(name, Location(str(Path(root, name))), [names.get(label, label)], caption)


def is_marked(source: Source) -> bool:
    return (source.path / "info" / "synsets.txt").exists()


def reading(source: Source) -> Reading:
    return Reading("webvision", source, lambda: _samples(source), lambda: _classes(source))
