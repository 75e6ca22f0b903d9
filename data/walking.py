"""Going through a folder of any size in a fixed order."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pyarrow as pa

from . import written
from .batching import batched

_HIDDEN = (".", "__MACOSX", "~$")
"""The last is how Excel marks a workbook as open."""
_ENTRIES = pa.schema([("name", pa.large_binary()), ("is_folder", pa.bool_())])
BATCH = 8192


def walk(
    root: Path,
    suffixes: Collection[str] | None = None,
    depth: int | None = None,
    note_output: Callable[[Path], None] = lambda path: None,
) -> Iterator[Path]:
    """The files under a folder, without hidden ones, link loops and capro's own output.

    `suffixes` are in lower case. `note_output` is given each folder or table that is passed over as output.
    """
    endings = ("",) if suffixes is None else tuple(suffixes)

    def descend(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        above = (*above, folder.resolve())
        for name, is_folder in _entries(folder, endings):
            path = folder / name
            if written.is_output_folder(path) if is_folder else written.is_output_file(path):
                note_output(path)
            elif not is_folder:
                yield path
            elif (depth is None or len(above) <= depth) and path.resolve() not in above:
                yield from descend(path, above)

    if root.is_dir():
        yield from descend(root, ())
    elif root.name.lower().endswith(endings):
        yield root


def _entries(folder: Path, endings: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Sorted in Arrow, since one folder may hold a whole scrape."""
    with os.scandir(folder) as found:
        visible = (entry for entry in found if not entry.name.startswith(_HIDDEN))
        wanted = (
            {"name": os.fsencode(entry.name), "is_folder": entry.is_dir()}
            for entry in visible
            if entry.name.lower().endswith(endings) or entry.is_dir()
        )
        batches = (pa.RecordBatch.from_pylist(rows, _ENTRIES) for rows in batched(wanted, BATCH))
        table = pa.Table.from_batches(batches, _ENTRIES)
    for batch in table.sort_by("name").to_batches(BATCH):
        yield from ((os.fsdecode(entry["name"]), entry["is_folder"]) for entry in batch.to_pylist())
