"""NUS-WIDE. `train` and `all` carry the web labels, `test` the human ones."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..classes.specs import ClassSpec
from ..errors import CaproError
from ..images.locations import Location
from .base import Reading, Sample, Source, text_lines

_LISTS = {"train": "TrainImagelist.txt", "test": "TestImagelist.txt", "all": "Imagelist.txt"}


def _classes(source: Source) -> list[ClassSpec]:
    return [ClassSpec(name) for name in text_lines(source.path / "Concepts81.txt")]


def _aligned(path: Path, count: int) -> Iterator[str]:
    if (lines := sum(1 for _ in text_lines(path))) != count:
        raise CaproError(f"{path} has {lines:,} lines for {count:,} images. Download it again.")
    return text_lines(path)


def _flags(path: Path, count: int) -> np.ndarray:
    try:
        return np.loadtxt(_aligned(path, count), dtype=np.int8, ndmin=2) == 1
    except ValueError as error:
        raise CaproError(f"{path} is not a table of zeros and ones ({error}). Download it again.") from None


def _samples(source: Source) -> Iterator[Sample]:
    split = source.settings.split or ("test" if source.held_out else "train")
    if split not in _LISTS:
        raise CaproError(f"data.split: NUS-WIDE has {', '.join(_LISTS)}, but no '{split}'.")
    source.notes.splits, source.notes.split = list(_LISTS), split
    root, names = source.path, [spec.name for spec in _classes(source)]
    every, chosen = (root / "ImageList" / _LISTS[name] for name in ("all", split))
    wanted = np.array(pc.is_in(*(pa.array(text_lines(path), pa.string()) for path in (every, chosen))))
    tags = _aligned(root / "NUS_WID_Tags" / "All_Tags.txt", len(wanted))
    if split == "test":
        truth = root / "Groundtruth" / "AllLabels"
        flags = np.hstack([_flags(truth / f"Labels_{name}.txt", len(wanted)) for name in names])
    else:
        flags = _flags(root / "NUS_WID_Tags" / "AllTags81.txt", len(wanted))
    if flags.shape[1] != len(names):
        raise CaproError(f"{root / 'Concepts81.txt'} names {len(names)} classes, not {flags.shape[1]}.")
    images = source.image_root(root / "Flickr")
    for written, tag_line, row in compress(zip(text_lines(every), tags, flags, strict=True), wanted):
        name, labels = written.replace("\\", "/"), [names[column] for column in np.flatnonzero(row)]
        yield Sample(name, Location(str(images / name)), labels, ", ".join(tag_line.split()[1:]))


def is_marked(source: Source) -> bool:
    return (source.path / "Concepts81.txt").exists()


def reading(source: Source) -> Reading:
    return Reading("nus-wide", source, lambda: _samples(source), lambda: _classes(source))
