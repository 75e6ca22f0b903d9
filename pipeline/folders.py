"""Writing a folder whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..data.errors import CaproError
from .files import locked

_WORKSHOP = ".{}.capro-partial"


def check_free(to: Path) -> None:
    """What a killed writer left does not count."""
    if to.is_file() or (
        to.exists() and any(not entry.match(_WORKSHOP.format("*")) for entry in to.iterdir())
    ):
        raise CaproError(f"{to} is not empty, and an export never writes over files. Give a new folder.")


@contextmanager
def whole_folder(to: Path) -> Iterator[Path]:
    """Yield a hidden folder, which becomes `to` once the writing has succeeded.

    A folder that is mounted or in use cannot be replaced, so there the entries move in one by one.
    """
    stays = to.exists() and (os.path.ismount(to) or to == Path.cwd() or not os.access(to.parent, os.W_OK))
    workshop = (to if stays else to.parent) / _WORKSHOP.format(to.name)
    with locked(workshop / "lock", f"The folder {to}"):
        written = workshop / "written"
        try:
            check_free(to)
            for leftover in {written, *to.glob(_WORKSHOP.format("*"))} - {workshop}:
                shutil.rmtree(leftover, ignore_errors=True)
            written.mkdir()
            yield written
            for entry in list(written.iterdir()) if stays else [written]:
                entry.replace(to / entry.name if stays else to)
        finally:
            shutil.rmtree(workshop, ignore_errors=True)
