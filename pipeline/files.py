"""Writing files whole or not at all, telling when they change, and locking."""

import hashlib
import json
import os
import socket
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..data.errors import CaproError
from ..data.walking import walk

_READ_WHOLE_BELOW = 64 * 2**20


class InUse(CaproError):
    """Another process holds the lock."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes `path` once the writing has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise with_place(error, path) from None
    finally:
        partial.unlink(missing_ok=True)


def with_place(error: OSError, path: Path) -> OSError:
    """A failed write names no file, and then no one can tell which disk is full."""
    return OSError(error.errno, error.strerror, str(path)) if error.errno and not error.filename else error


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed process left. Only the holder of the folder's lock may do this."""
    for file in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        file.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """The JSON file that makes a folder a run or a model, if this release can read it."""
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        newer = stored["format"] > version
    except (ValueError, KeyError, TypeError):
        raise CaproError(f"{path} is damaged. Restore it, or use another folder.") from None
    if newer:
        raise CaproError(f"{path} has format {stored['format']}; this capro reads {version}. Upgrade capro.")
    return stored


def digest(value: Any) -> str:
    """A digest of anything that JSON can hold."""
    return digest_lines([json.dumps(value, sort_keys=True)])


def digest_lines(lines: Iterable[str]) -> str:
    hasher = hashlib.sha256()
    for line in lines:
        hasher.update(line.encode(errors="backslashreplace") + b"\n")
    return hasher.hexdigest()[:20]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def stamp(file: str | Path) -> str:
    """Size and times of change: it differs whenever the file does, and costs no reading."""
    try:
        status = os.stat(file)  # noqa: PTH116 (called for every image)
    except (OSError, ValueError):
        return "absent"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def is_same_version(file: str, stamped: str) -> bool:
    """By its size and the time of its last edit, which survive a move, a change of rights and most copies."""
    return stamp(file).split(":")[:2] == stamped.split(":")[:2]


def fingerprint(path: Path) -> str:
    """Of what a file or a folder holds, wherever it lies."""
    if path.is_file() and path.stat().st_size < _READ_WHOLE_BELOW:
        return digest_file(path)
    return digest_lines(f"{file.relative_to(path)} {stamp(file).split(':')[:2]}" for file in walk(path))


def digest_named(folder: Path, suffix: str = "") -> list[Path]:
    """The entries that are named by a digest, and so are capro's own."""
    return sorted(folder.glob("[0-9a-f]" * 20 + suffix))


@contextmanager
def locked(path: Path, what: str, patience: float = 0) -> Iterator[None]:
    """Hold a lock that ends with the process; or, after waiting `patience` seconds, say who has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock, holder = FileLock(path), path.with_suffix(".holder")
    try:
        lock.acquire(timeout=patience, poll_interval=0.01)
    except Timeout:
        who = holder.read_text(encoding="utf-8") if holder.exists() else "another process"
        raise InUse(f"{what} is in use by {who}.\nWait for it to end, or stop it.") from None
    try:
        command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:]])
        with suppress(OSError):  # A run on a full disk can still be exported.
            holder.write_text(
                f"process {os.getpid()} on {socket.gethostname()} ({command})", "utf-8", "replace"
            )
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()
