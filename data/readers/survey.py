"""Choosing how to read DATA: each reader says what it would account for, and the most explains it."""

from dataclasses import replace

from ..errors import CaproError, some
from . import archives, folders, img2dataset, nuswide, table, tars, webvision
from .base import Reading, Source

_MARKED = {"webvision": webvision, "nus-wide": nuswide, "img2dataset": img2dataset}
"""Layouts that a file of their own gives away. They hold tables, tars and folders too."""
_CLOSE = 0.5
"""A reading that explains this share of what the best one does is a rival."""
_SAME = 0.9
"""A table that names this share of the images of another reading is their description, and no rival."""


def survey(source: Source) -> Reading:
    if not source.path.exists():
        raise CaproError(f"{source.path} does not exist. Check the path.")
    layout = source.settings.layout
    for name, reader in _MARKED.items():
        if layout == name or (layout == "auto" and reader.is_marked(source)):
            return reader.reading(source)
    found = _readings(source)
    if not found:
        wanted = (
            "images, archives or tables of images" if layout == "auto" else f"data of the layout '{layout}'"
        )
        raise CaproError(f"{source.path} holds no {wanted}. Check the path, or set data.image_column.")
    chosen = found[0] if len(found) == 1 else _best(found)
    return _unpacked(chosen) if chosen.layout == "archive" else chosen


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
