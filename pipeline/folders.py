"""Writing a folder whole or not at all."""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data import storage
from ..data.errors import CaproError
from .files import locked, with_place, write_json

CARD = "README.md"
_MOVING = "moving.json"
_WORKSHOP = ".{}.capro-partial"


def check_free(to: Path) -> None:
    """What a killed writer left does not count."""
    if to.is_file() or (to.exists() and set(to.iterdir()) - _leftovers(to)):
        raise CaproError(f"{to} is not empty, and an export never writes over files. Give a new folder.")


def _leftovers(to: Path) -> set[Path]:
    workshops = set(to.glob(_WORKSHOP.format("*")))
    lists = (workshop / _MOVING for workshop in workshops)
    return workshops | {
        to / name for file in lists if file.exists() for name in json.loads(file.read_bytes())
    }


def _remove(entries: Iterable[Path]) -> None:
    for entry in entries:
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)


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
            _remove({written, *_leftovers(to)} - {workshop})
            written.mkdir()
            yield written
            if stays or not _is_replaced(written, to):
                _move_in(written, to, workshop / _MOVING)
        except OSError as error:
            raise with_place(error, to) from None
        finally:
            shutil.rmtree(workshop, ignore_errors=True)


def _is_replaced(written: Path, to: Path) -> bool:
    """A folder may be a mount of its parent's own disk, which only the attempt shows."""
    try:
        written.replace(to)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        return False
    return True


def _move_in(written: Path, to: Path, note: Path) -> None:
    """The card comes last. The note tells the next writer what to clear after a kill."""
    names = sorted((entry.name for entry in written.iterdir()), key=lambda name: name == CARD)
    write_json(note, names)
    try:
        for name in names:
            shutil.move(written / name, to / name)
    except BaseException:
        _remove(to / name for name in names)
        raise


@contextmanager
def destination(to: str | Path) -> Iterator[Path]:
    """The same for a folder or an fsspec URL."""
    if not storage.is_url(to):
        check_free(folder := Path(to).expanduser().resolve())
        with whole_folder(folder) as written:
            yield written
        return
    storage.check_free(url := storage.checked(to))
    with TemporaryDirectory(prefix="capro-") as scratch:
        yield Path(scratch)
        storage.upload(Path(scratch), url, last=CARD)
