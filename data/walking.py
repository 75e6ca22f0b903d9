"""Going through a folder of any size in a fixed order."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa

from .batching import batched

RUN_MARKER = "run.json"
"""A folder that holds this is a run, and no part of the data around it."""

_ENTRIES = pa.schema([("name", pa.large_binary()), ("is_folder", pa.bool_())])
BATCH = 8192


def walk(root: Path, suffixes: Collection[str] | None = None, depth: int | None = None) -> Iterator[Path]:
    """The files under a folder, without hidden ones, runs and link loops. `suffixes` are in lower case."""
    endings = ("",) if suffixes is None else tuple(suffixes)

    def descend(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        above = (*above, folder.resolve())
        for name, is_folder in _entries(folder, endings):
            path = folder / name
            if not is_folder:
                yield path
            elif (depth is None or len(above) <= depth) and path.resolve() not in above and not _is_run(path):
                yield from descend(path, above)

    if root.is_dir():
        yield from descend(root, ())
    elif root.name.lower().endswith(endings):
        yield root


def _is_run(folder: Path) -> bool:
    """Its lock is there from before its first file."""
    return (folder / ".run.lock").exists() or (
        (folder / RUN_MARKER).is_file() and (folder / "stages").is_dir()
    )


def _entries(folder: Path, endings: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Sorted in Arrow, since one folder may hold a whole scrape."""
    with os.scandir(folder) as found:
        visible = (entry for entry in found if not entry.name.startswith((".", "__MACOSX")))
        wanted = (
            {"name": os.fsencode(entry.name), "is_folder": entry.is_dir()}
            for entry in visible
            if entry.name.lower().endswith(endings) or entry.is_dir()
        )
        batches = (pa.RecordBatch.from_pylist(rows, _ENTRIES) for rows in batched(wanted, BATCH))
        table = pa.Table.from_batches(batches, _ENTRIES)
    for batch in table.sort_by("name").to_batches(BATCH):
        yield from ((os.fsdecode(entry["name"]), entry["is_folder"]) for entry in batch.to_pylist())
