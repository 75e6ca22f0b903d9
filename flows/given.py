"""From what a caller gives, a path or a table in memory, to a file that the rest of capro reads."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ..data import storage
from ..data.errors import CaproError

NONE = Path("none")
PathLike = str | Path
Given: TypeAlias = PathLike | Any
"""A path, a pandas DataFrame, an Arrow table or a Hugging Face `Dataset`."""


def as_file(given: Given, name: str, run: PathLike | None = None) -> Path:
    """A table in memory is stored in the run, or with no run in a folder that ends with the process."""
    if isinstance(given, str | os.PathLike) and storage.is_url(given):
        return _copied(storage.checked(given), run)
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        # A link to a file stays a link, since a table's images lie beside the name that was given.
        return path.resolve() if path.is_dir() else path.parent.resolve() / path.name

    from ..data.readers.scratch import temporary_folder
    from ..data.tables.memory import stored
    from ..pipeline.run import Run

    return stored(given, Run.at(run).given if run else temporary_folder(), name)


def _copied(url: str, run: PathLike | None) -> Path:
    """A run's copy is made by its cleaning, which holds the lock."""
    from ..data.readers.scratch import temporary_folder
    from ..pipeline.run import Run

    if run:
        return storage.copy_of(url, Run.at(run).path)
    storage.refresh(copy := storage.copy_of(url, temporary_folder()))
    return copy


def as_side_file(given: Given | None, name: str, run: PathLike) -> Path | None:
    """The word `none` stays as it is, and makes a run forget the file that it remembers."""
    if given is None:
        return None
    return NONE if isinstance(given, str | Path) and str(given) == "none" else as_file(given, name, run)


def as_places(data: Given | Sequence[Given], run: PathLike | None = None) -> list[Path]:
    places = [as_file(place, "data", run) for place in (data if isinstance(data, list | tuple) else [data])]
    if not places:
        raise CaproError("The list of places is empty. Give at least one.")
    return list(dict.fromkeys(places))
