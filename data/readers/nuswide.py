"""NUS-WIDE. `train` and `all` carry the web labels, `test` the human ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..classes import ClassSpec
from ..errors import CaproError
from ..locations import Location
from .base import Layout, Sample, Source, text_lines

_LISTS = {"train": "TrainImagelist.txt", "test": "TestImagelist.txt", "all": "Imagelist.txt"}


def _classes(source: Source) -> list[ClassSpec]:
    return [ClassSpec(name) for name in text_lines(source.path / "Concepts81.txt")]


def _aligned(path: Path, count: int) -> list[str]:
    lines = list(text_lines(path))
    if len(lines) != count:
        raise CaproError(f"{path} has {len(lines):,} lines for {count:,} images. Download it again.")
    return lines


def _flags(path: Path, count: int) -> np.ndarray:
    try:
        return np.loadtxt(_aligned(path, count), dtype=np.int8, ndmin=2) == 1
    except ValueError as error:
        raise CaproError(f"{path} is not a table of zeros and ones ({error}). Download it again.") from None


def _samples(source: Source) -> Iterator[Sample]:
    split = source.settings.split or ("test" if source.held_out else "train")
    if split not in _LISTS:
        raise CaproError(f"data.split: NUS-WIDE has {', '.join(_LISTS)}, but no '{split}'.")
    root, names = source.path, [spec.name for spec in _classes(source)]
    every = list(text_lines(root / "ImageList" / _LISTS["all"]))
    wanted = set(text_lines(root / "ImageList" / _LISTS[split]))
    tags = _aligned(root / "NUS_WID_Tags" / "All_Tags.txt", len(every))
    if split == "test":
        truth = root / "Groundtruth" / "AllLabels"
        flags = np.hstack([_flags(truth / f"Labels_{name}.txt", len(every)) for name in names])
    else:
        flags = _flags(root / "NUS_WID_Tags" / "AllTags81.txt", len(every))
    if flags.shape[1] != len(names):
        raise CaproError(f"{root / 'Concepts81.txt'} names {len(names)} classes, not {flags.shape[1]}.")
    images = source.image_root(root / "Flickr")
    for written, tag_line, row in zip(every, tags, flags, strict=True):
        if written in wanted:
            name = written.replace("\\", "/")
            labels = [names[column] for column in np.flatnonzero(row)]
            yield Sample(name, Location(str(images / name)), labels, ", ".join(tag_line.split()[1:]))


LAYOUT = Layout(lambda source: (source.path / "Concepts81.txt").exists(), _samples, _classes)
