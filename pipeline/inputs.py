"""The user's files: where they are after a run has moved, and whether they have changed since."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ..data.images.locations import LOCATION_COLUMNS, BadImage, Location, content_hash, locations_of
from . import artifacts, tables
from .files import fingerprint, is_same_version
from .records import Description

if TYPE_CHECKING:
    from .run import Run

DATA, CLASSES, VALIDATION = "the data", "the classes table", "the validation set"
TRUSTED = f"{DATA} that is trusted"
_IMAGES_COMPARED = 20


@dataclass(frozen=True)
class Inputs:
    data: Path
    classes: Path | None = None
    val: Path | None = None
    more: tuple[Path, ...] = ()
    """Further places with data."""
    trusted: Path | None = None
    """A place whose labels the user vouches for."""

    @classmethod
    def of_names(cls, paths: Mapping[str, Path]) -> "Inputs":
        data, *more = (path for name, path in paths.items() if name.startswith(DATA) and name != TRUSTED)
        return cls(data, paths.get(CLASSES), paths.get(VALIDATION), tuple(more), paths.get(TRUSTED))

    @property
    def places(self) -> list[Path]:
        return [self.data, *self.more, *filter(None, [self.trusted])]

    def by_name(self) -> dict[str, Path | None]:
        """Each under a phrase for `capro status`."""
        more = {f"{DATA} of place {number}": place for number, place in enumerate(self.more, 2)}
        return {DATA: self.data, **more, TRUSTED: self.trusted, CLASSES: self.classes, VALIDATION: self.val}


@dataclass
class Whereabouts:
    """What has become of the paths that a run remembers."""

    paths: dict[str, Path] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)
    """For each folder that has moved with the run, where it now is."""
    strangers: dict[str, Path] = field(default_factory=dict)
    """Files that stand where an input would if it had moved with the run, and hold something else."""
    is_in_a_copy: bool = False
    """Whether anything of the run's own is beside it, so that a stranger may be an input that was edited."""

    def of(self, path: str) -> str:
        old = max((old for old in self.moves if Path(path).is_relative_to(old)), key=len, default=None)
        return path if old is None else self.moves[old] + path.removeprefix(old)

    def of_each(self, paths: pa.ChunkedArray) -> pa.ChunkedArray:
        moved = paths
        for old in sorted(self.moves, key=len):
            renewed = pc.utf8_replace_slice(paths, 0, len(old), self.moves[old])
            is_within = pc.or_(pc.starts_with(paths, old + os.sep), pc.equal(paths, old))
            moved = pc.if_else(is_within, renewed, moved)
        return moved


def locate(run: "Run", description: Description) -> Whereabouts:
    """A file beside a moved run is taken for an input by its content, and never by its name alone."""
    found = Whereabouts(
        moves={} if description.place == str(run.path) else {description.place: str(run.path)}
    )
    for name, remembered in description.inputs.items():
        was, beside = Path(remembered.path), Path(os.path.normpath(run.path / remembered.from_run))
        is_inside = beside.is_relative_to(run.path)
        found.paths[name] = beside if is_inside else was
        if is_inside or beside == was or not beside.exists():
            continue
        move = _move_between(was, beside)
        has_images = _holds_the_images(run, Whereabouts(moves=move))
        is_unchanged = not _has_changed(run, name, beside)
        if name.startswith(DATA):  # A folder may have grown since. A table's images may have stayed behind.
            is_own = has_images if beside.is_dir() and has_images is not None else is_unchanged
            is_own = is_own and has_images is not False
        else:
            is_own = is_unchanged
        found.is_in_a_copy |= bool(has_images) or (is_own and name.startswith(DATA))
        if is_own:
            found.paths[name] = beside
            found.moves |= move if has_images else {str(was): str(beside)}
        else:
            found.strangers[name] = beside
    return found


def why_changed(run: "Run") -> str | None:
    """How the user's files differ from what the run read. What is out of reach is taken to be unchanged."""
    found = run.whereabouts
    if found.strangers and found.is_in_a_copy:
        return f"{next(iter(found.strangers))} changed"
    for name, path in run.inputs().by_name().items():
        if (path is None or path.exists()) and _has_changed(run, name, path):
            return f"{name} changed"
    return _changed_image(run)


def _has_changed(run: "Run", name: str, now: Path | None) -> bool:
    record = (name == CLASSES and run.stored_record("classes")) or run.stored_record("list")
    return record is None or record.inputs.get(name) != (now and fingerprint(now))


def _move_between(was: Path, now: Path) -> dict[str, str]:
    """The outermost folder that the two paths show to have moved."""
    while was.name == now.name and was.parent.name and now.parent.name:
        was, now = was.parent, now.parent
    return {str(was): str(now)}


def _holds_the_images(run: "Run", moved: Whereabouts) -> bool | None:
    """Whether a sample of the run's images lies where they would after that move. None if no file does."""
    try:
        rows = artifacts.read_table(run.file(tables.ROWS), ["content", *LOCATION_COLUMNS])
    except (OSError, pa.ArrowException):
        return None
    rows = rows.filter(
        pc.and_(rows["content"].is_valid(), pc.not_equal(moved.of_each(rows["file"]), rows["file"]))
    )
    rows = rows.take(pa.array(range(0, len(rows), len(rows) // _IMAGES_COMPARED + 1), pa.int64()))
    places = (place._replace(file=moved.of(place.file)) for place in locations_of(rows))
    hashes = zip(map(_hash_at, places), rows["content"].to_pylist(), strict=True)
    same = [now == before for now, before in hashes if now]
    return 2 * sum(same) > len(rows) if same else None


def _changed_image(run: "Run") -> str | None:
    """A file with other times is read, since a copy has those too."""
    if run.fault(tables.FILES) or run.fault(tables.ROWS):
        return "its list of images is damaged"
    files = artifacts.each_row(run.read(tables.FILES))
    touched = pa.array(
        [row["file"] for row in files if not is_same_version(row["file"], row["stamp"])], pa.string()
    )
    if not len(touched):
        return None
    rows = run.read(tables.ROWS, ["content", *LOCATION_COLUMNS])
    suspects = rows.filter(pc.and_(pc.is_in(rows["file"], touched), rows["content"].is_valid()))
    is_any_there = len(suspects) < pc.count(rows["content"]).as_py()
    missing = None
    for location, content in zip(locations_of(suspects), suspects["content"].to_pylist(), strict=True):
        if (now := _hash_at(location)) is None:
            missing = missing or location
        elif now != content:
            return f"an image changed: {location}"
        else:
            is_any_there = True
    return f"an image is gone: {missing}" if missing and is_any_there else None


def _hash_at(location: Location) -> str | None:
    try:
        return content_hash(location.read())
    except BadImage:
        return None
