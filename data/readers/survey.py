"""Choosing how to read DATA: each reader says what it would account for, and the most explains it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..classes.specs import label_key
from ..errors import CaproError, some
from . import archives, folders, img2dataset, nuswide, row_splits, splits, table, tars, webvision
from .base import OTHER_SPLIT, Reading, Sample, Source

_MARKED = {"webvision": webvision, "nus-wide": nuswide, "img2dataset": img2dataset}
"""Layouts that a file of their own gives away. They hold tables, tars and folders too."""
_CLOSE = 0.5
"""A reading that explains this share of what the best one does is a rival."""
_SAME = 0.9
"""A table that names this share of the images of another reading is their description, and no rival."""


def survey(source: Source) -> Reading:
    reading = _choose(source)
    if reading.layout == "archive":
        return _unpacked(reading)
    return reading._replace(samples=partial(row_splits.samples, reading))


def _choose(source: Source) -> Reading:
    if not source.path.exists():
        raise CaproError(f"{source.path} does not exist. Check the path.")
    layout = source.settings.layout
    for name, reader in _MARKED.items():
        if layout == name or (layout == "auto" and reader.is_marked(source)):
            return reader.reading(source)
    found = _readings(source)
    if not found and (output := source.inventory.output):
        raise CaproError(
            f"{source.path} holds no data but what capro wrote: {some(list(map(str, output)), 3)}.\n"
            "That is read only if you name it itself as the data."
        )
    if not found:
        wanted = (
            "images, archives or tables of images" if layout == "auto" else f"data of the layout '{layout}'"
        )
        cure = source.inventory.hint() or " Check the path, or set data.image_column."
        raise CaproError(f"{source.path} holds no {wanted}.{cure}")
    found = _of_wanted_split(found, source)
    return found[0] if len(found) == 1 else _best(found)


def _of_wanted_split(readings: list[Reading], source: Source) -> list[Reading]:
    """Files such as `test.tar` beside class folders are another split, and no other way to read them."""
    kinds = [{_held_out_kind(file, source) for file in reading.files} or {None} for reading in readings]
    apart = [reading for reading, found in zip(readings, kinds, strict=True) if None not in found]
    others = [reading for reading in readings if reading not in apart]
    if not apart or not others:
        return readings
    tables = [file for reading in apart if reading.layout == "table" for file in reading.files]
    named = {row.location.file for row in table.samples_of(tables, source.for_counting()) if row.location}
    if not any(_has_training_images(reading, named) for reading in others):
        return readings
    asked = source.settings.split
    if splits.kind_of(asked) in set().union(*kinds) - {None} if asked else source.held_out:
        return apart
    files = [file for reading in apart for file in reading.files]
    source.notes.used.update(files)
    source.notes.left_out[OTHER_SPLIT] += map(str, files)
    return [reading._replace(samples=partial(_without, reading, named)) for reading in others]


def _held_out_kind(file: Path, source: Source) -> str | None:
    names = (*source.inventory.folder_of(file), file.name.partition(".")[0].partition("-0")[0])
    held_out = (name for name in names if splits.is_held_out(name) and label_key(name) not in source.known)
    return splits.kind_of(next(held_out, None))


def _has_training_images(reading: Reading, held_out: set[str]) -> bool:
    """Class folders have none if a table for testing describes them."""
    source, count = reading.source, reading.explains()
    if reading.layout != "folders" or not count:
        return count > 0
    images = (image for image in source.inventory.each_image() if str(image) not in held_out)
    parts = (source.tree.split(source.inventory.folder_of(image)) for image in images)
    return sum(splits.fits("train", part) for part in parts) > (1 - _SAME) * count


def _without(reading: Reading, held_out: set[str]) -> Iterator[Sample]:
    for sample in reading.samples():
        if sample.location and sample.location.file in held_out:
            reading.source.notes.left_out[OTHER_SPLIT].append(str(sample.location))
        else:
            yield sample


def _readings(source: Source) -> list[Reading]:
    inventory = source.inventory
    packed = inventory.archives
    is_one_tar = source.path.is_file() and bool(inventory.tars)
    if is_one_tar and source.settings.layout != "webdataset" and tars.holds_table(source.path):
        return [Reading("archive", source, lambda: iter(()), files=inventory.tars)]
    is_other_file = source.path.is_file() and bool(inventory.folders or inventory.tars or packed)
    by_layout = {
        "table": lambda: [] if is_other_file else table.readings(source),
        "webdataset": lambda: tars.readings(source),
        "archive": lambda: [_packed(source)] if packed else [],
        "folders": lambda: folders.readings(source),
    }
    return [
        found
        for name, read in by_layout.items()
        if source.settings.layout in ("auto", name)
        for found in read()
    ]


def _packed(source: Source) -> Reading:
    files = source.inventory.archives
    return Reading(
        "archive", source, lambda: iter(()), explains=lambda: archives.images_in(files), files=files
    )


def _best(readings: list[Reading]) -> Reading:
    """Of equals the first wins, so a table wins over the bare folders that it describes."""
    counts = [reading.explains() for reading in readings]
    described = max(
        (n for reading, n in zip(readings, counts, strict=True) if reading.layout == "table"), default=0
    )
    ranked = [
        (count, reading)
        for count, reading in zip(counts, readings, strict=True)
        if reading.layout == "table" or not described or described < _SAME * count
    ]
    ranked.sort(key=lambda entry: -entry[0])
    if not ranked[0][0]:  # Nothing has labels, as in a folder of photos to predict.
        return readings[0] if readings[0].source.needs_labels else readings[-1]
    rivals = [(count, reading) for count, reading in ranked if count >= _CLOSE * ranked[0][0]]
    if len({reading.layout for _, reading in rivals}) > 1:
        ways = "\n".join(f"  {_way(reading, count)}" for count, reading in rivals)
        raise CaproError(f"{readings[0].source.path} can be read in more than one way. Choose one:\n{ways}")
    return ranked[0][1]


def _way(reading: Reading, count: int) -> str:
    files = some([file.name for file in reading.files], 3) or "the class folders"
    return f"--set data.layout={reading.layout} reads {count:,} images from {files}"


def _unpacked(reading: Reading) -> Reading:
    source = reading.source
    source.notes.used.update(reading.files)
    settings = source.settings.model_copy(update={"layout": "auto"})
    inner = survey(replace(source, path=archives.unpacked(source, reading.files), settings=settings))
    return inner._replace(layout=f"{inner.layout}, unpacked", outer=source)
