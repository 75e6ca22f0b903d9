"""How one place was read, and what under it has no row."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CaproError, some
from ..readers import Reading, Source, splits
from ..readers.base import OTHER_SPLIT
from ..tables import text_of

_OTHER_TABLE = "it is a table that this reading does not use"
_OUTPUT = "capro wrote it, and reads it only if it is named as the data"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Account:
    path: Path
    layout: str
    rows: int
    splits: list[str]
    split: str | None
    columns: dict[str, str]
    left_out: dict[str, list[str]]
    """Files and members, under the reason that they have no row."""
    hint: str = ""
    """What may have kept its labels from being found."""
    upper_folders: dict[str, str] = field(default_factory=dict)
    """For each label such as `apple/scab`, the class that it has if only the upper folder counts."""

    @classmethod
    def of(cls, reading: Reading, files: pa.ChunkedArray) -> "Account":
        """`files` has the file of each row that the reading gave."""
        notes, given = reading.source.notes, reading.outer or reading.source
        found = sorted({*notes.splits, *notes.row_splits})
        split = notes.row_split if notes.row_splits else notes.split
        _check_split(given, found, split)
        for source in filter(None, (reading.outer, reading.source)):
            _note_the_unread(source, files)
        roots = [f"{source.inventory.root}{os.sep}" for source in (reading.source, given)]
        left_out = {
            why: list(
                dict.fromkeys(text_of(name).removeprefix(roots[0]).removeprefix(roots[1]) for name in names)
            )
            for why, names in notes.left_out.items()
            if names
        }
        hint = reading.source.inventory.hint() if reading.layout.startswith("folders") else ""
        return cls(
            given.path,
            reading.layout,
            len(files),
            found,
            split,
            notes.columns,
            left_out,
            hint,
            notes.upper_folders,
        )

    def announce(self) -> None:
        """The short form of `capro inspect`."""
        split = f" of its split '{self.split}'" if self.split else ""
        log.info(f"Reading {self.rows:,} rows{split} from {self.path} (layout: {self.layout}).")
        for why, names in self.left_out.items():
            level = logging.INFO if why in (OTHER_SPLIT, _OTHER_TABLE, _OUTPUT) else logging.WARNING
            log.log(level, f"Left out ({why}): {some(names, 3)}.")


def _check_split(source: Source, found: list[str], split: str | None) -> None:
    """`data.split` must name the split that was read, or DATA itself."""
    asked, own_names = source.settings.split, [source.path.name, *splits.among([source.path.parent.name])]
    if not asked or splits.fits(asked, split) or (not source.notes.splits and splits.named(asked, own_names)):
        return
    if found:
        raise CaproError(f"data.split: {source.path} has no '{asked}', only {some(found, 10)}.")
    raise CaproError(
        f"data.split is '{asked}', but {source.path} has no splits: no such folder, file or column.\n"
        "Take the setting back: --set data.split=default."
    )


def _note_the_unread(source: Source, files: pa.ChunkedArray) -> None:
    if source.path.is_file():
        return
    inventory, notes = source.inventory, source.notes
    named = pa.array(
        map(os.fsencode, (name for names in notes.left_out.values() for name in names)), pa.binary()
    )
    counted = pa.concat_arrays([pc.unique(files.drop_null()).cast(pa.binary()), named])
    for name in inventory.images.filter(pc.invert(pc.is_in(inventory.images, counted))).to_pylist():
        image = Path(os.fsdecode(name))
        if text_of(image) == str(image):  # Another has a row that says `unreadable`.
            notes.left_out[_why_unread(source, image)].append(str(image))
    notes.left_out[_OUTPUT] += map(str, inventory.output)
    unused = [file for file in (*inventory.tars, *inventory.archives) if file not in notes.used]
    notes.left_out["it is an archive that this reading does not use"] += map(str, unused)
    notes.left_out[_OTHER_TABLE] += [str(file) for file in inventory.tables if file not in notes.used]


def _why_unread(source: Source, image: Path) -> str:
    folder = source.inventory.folder_of(image)
    if folder[:1] in source.inventory.copies:
        return "its folder repeats the class folders around it"
    if source.tree.split(folder) not in (None, source.notes.split) and source.notes.split:
        return OTHER_SPLIT
    return source.notes.skipped_folders.get(image.parent, "no row that is read names it")
