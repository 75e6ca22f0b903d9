"""Images in class folders, in one flat folder, or a single image."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..classes.specs import label_key
from ..images.locations import Location
from ..tables import column_name
from . import sidecars
from .base import NO_SPLIT, OTHER_SPLIT, Reading, Sample, Source
from .nested import Folder


def readings(source: Source) -> list[Reading]:
    if not source.inventory.folders:
        return []
    explained = source.inventory.folders.total() if source.is_mined else source.tree.labelled
    return [Reading("folders", source, lambda: samples(source), explains=lambda: explained)]


def samples(source: Source, wanted: Callable[[Folder], bool] = lambda folder: True) -> Iterator[Sample]:
    inventory, tree = source.inventory, source.tree
    split = source.wanted_split(tree.parts)
    if tree.class_level is not None:
        source.notes.columns.setdefault("label", "the folder's name")
    source.notes.columns.setdefault("caption", "a sidecar, or else the file's name")
    for image in inventory.each_image():
        folder = inventory.folder_of(image)
        if tree.split(folder) != split:
            why = OTHER_SPLIT if tree.split(folder) else NO_SPLIT
            source.notes.skipped_folders[image.parent] = why
        elif wanted(folder):
            stems = [str(image), str(image.parent / image.stem)] if inventory.has_sidecars else []
            labels, caption, own = sidecars.describe(source, stems, _file)
            name = "/".join((*folder, image.name))
            labels = tree.labels(folder, labels)
            if source.known.isdisjoint(map(label_key, labels)) and not tree.labelled:
                labels = _class_in_name(image.stem, source.known) or labels
            yield Sample(
                name, Location(str(image)), labels, caption or image.stem, own=with_folder(own, folder)
            )


def with_folder(own: Mapping[str, Any], folder: Folder) -> Mapping[str, Any]:
    """A sidecar's fields and the column `folder`, unless the sidecar has a field of that name."""
    if not folder or "folder" in map(column_name, own):
        return own
    return {**own, "folder": "/".join(folder)}


def _class_in_name(stem: str, known: frozenset[str]) -> list[str]:
    """The longest class that the name starts with, as in `cat.12` and `great_dane_7`."""
    starts = (stem[: end.end()] for end in re.finditer(r"[^\W\d_]+|\d+", stem))
    spellings = (spelling for start in starts for spelling in (start.replace("-", " "), start))
    return [name for name in spellings if label_key(name) in known][-1:]


def _file(path: str) -> Location | None:
    return Location(path) if os.path.isfile(path) else None  # noqa: PTH113 (asked several times an image)
