"""Object storage, and whatever else fsspec reads.

What a URL names is copied once to `FOLDER/capro-remote/PROTOCOL/PATH`, which the readers then read.
A copy has the size of its object, and a time made from the object's version. So a listing shows what is new.
"""

import os
import re
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from .batching import batched
from .errors import CaproError

COPIES = "capro-remote"
STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "adl", "oss", "hf", "memory")
"""The protocols that a table's cells may use. Others name any host, which a table must not choose."""

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+):/+(.*)", re.DOTALL)
"""A path object keeps only one of the two slashes."""
_EXTRAS = {"s3": "capro[s3]", "s3a": "capro[s3]", "gs": "capro[gcs]", "gcs": "capro[gcs]"}
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "created")
_AT_A_TIME, _BATCH = 64, 8192

Info = Mapping[str, Any]


def is_url(place: object) -> bool:
    return bool(_URL.fullmatch(str(place)))


def copy_of(url: str | os.PathLike[str], folder: Path) -> Path:
    """Where it lies under this folder, once it has been copied."""
    protocol, path = _parts(url)
    if protocol == "file":
        return Path("/", path)
    if not path or ".." in PurePosixPath(path).parts:
        raise CaproError(f"{protocol}://{path} names no bucket, or leads out of it. Give the whole path.")
    return folder / COPIES / protocol / path


def url_of(copy: str | Path) -> str | None:
    _, found, rest = str(copy).rpartition(f"{os.sep}{COPIES}{os.sep}")
    return rest.replace(os.sep, "://", 1) if found else None


def checked(url: str | os.PathLike[str]) -> str:
    """A run remembers its places, so none may hold a secret."""
    protocol, path = _parts(url)
    parts = urlsplit(f"{protocol}://{path}")
    if parts.password or (parts.query and "=" in parts.query):
        raise CaproError(
            f"This {protocol} URL holds a password or a query, which would be stored with the run.\n"
            "Give the plain URL, and the keys in the environment or in fsspec's own settings."
        )
    return f"{protocol}://{path}"


def refresh(place: Path) -> None:
    """Make the copy of a file or a whole folder the same as its original. A local place needs nothing."""
    if (url := url_of(place)) is None:
        return
    with _opened(url) as (system, path):
        listed = system.find(path, detail=True)
        if not listed:
            raise CaproError(f"{url} does not exist, or holds nothing. Check the URL.")
        wanted = {
            place.joinpath(*parts): info
            for name, info in listed.items()
            if ".." not in (parts := PurePosixPath(name.removeprefix(path).lstrip("/")).parts)
            and not name.endswith("/")
        }
        for file in place.rglob("*") if place.is_dir() else ():
            if file not in wanted and file.is_file():
                file.unlink()
        _copy_changed(system, wanted)


def refresh_files(files: Iterable[str]) -> None:
    """The same for single files, by a listing of each folder that they are in."""
    folders = defaultdict(set)
    for file in filter(url_of, files):
        folders[Path(file).parent].add(Path(file).name)

    def listing(folder: Path) -> tuple[Any, dict[Path, Info]]:
        with _opened(url_of(folder) or "") as (system, path):
            try:
                listed = system.ls(path, detail=True)
            except FileNotFoundError:
                listed = []
        found = {info["name"].rpartition("/")[2]: info for info in listed if info["type"] == "file"}
        for name in folders[folder] - found.keys():
            if (folder / name).is_file():
                (folder / name).unlink()
        return system, {folder / name: found[name] for name in folders[folder] & found.keys()}

    by_system: dict[Any, dict[Path, Info]] = defaultdict(dict)
    for system, wanted in _each(listing, folders):
        by_system[system] |= wanted
    for system, wanted in by_system.items():
        with _opened(url_of(next(iter(folders))) or ""):
            _copy_changed(system, wanted)


def check_free(url: str) -> None:
    with _opened(url) as (system, path):
        if system.find(path):
            raise CaproError(f"{url} is not empty, and an export never writes over files. Give a new place.")


def upload(folder: Path, url: str, last: str) -> None:
    """The file called `last` comes after all others, and a failure takes back what has arrived."""
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    with _opened(url) as (system, path):

        def put(name: str) -> None:
            system.put_file(str(folder / name), f"{path}/{name}")

        try:
            for parent in {f"{path}/{name}".rpartition("/")[0] for name in names}:
                if system.protocol[0] not in STORES:  # A store has no folders, and would make a bucket.
                    system.makedirs(parent, exist_ok=True)
            list(_each(put, (name for name in names if name != last)))
            put(last)
        except BaseException:
            list(_each(system.rm_file, {f"{path}/{name}" for name in names} & set(system.find(path))))
            raise


def _parts(url: str | os.PathLike[str]) -> tuple[str, str]:
    found = _URL.fullmatch(os.fspath(url))
    assert found
    return found[1].lower(), found[2].rstrip("/")


@contextmanager
def _opened(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url)
        system.invalidate_cache()
        yield system, path.rstrip("/")
    except ImportError as error:
        extra = _EXTRAS.get(_parts(url)[0])
        cure = f"Install it: pip install '{extra}'" if extra else str(error)
        raise CaproError(f"{url} needs a package that is missing. {cure}") from None
    except CaproError:
        raise
    except Exception as error:  # Each store's client raises its own errors.
        raise CaproError(
            f"{url} cannot be used ({type(error).__name__}: {str(error)[:200]}).\n"
            "Check the URL, the keys and the connection. The same command goes on from here."
        ) from None


def _copy_changed(system: Any, wanted: Mapping[Path, Info]) -> None:
    def copy(file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial, time = file.with_name(f".{uuid.uuid4().hex}.partial"), _time_of(wanted[file])
        try:
            system.get_file(wanted[file]["name"], str(partial))
            os.utime(partial, (time, time))
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)

    list(_each(copy, (file for file, info in wanted.items() if not _is_copy(file, info))))


def _is_copy(file: Path, info: Info) -> bool:
    status = file.stat() if file.is_file() else None
    return bool(status and info["size"] in (None, status.st_size) and status.st_mtime == _time_of(info))


def _time_of(info: Info) -> int:
    """An even second of the years 1987 to 2004, which any file system can hold."""
    version = next((info[key] for key in _VERSIONS if info.get(key)), None) or uuid.uuid4()
    return 2**29 + zlib.crc32(str(version).encode()) % 2**28 * 2


def _each(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    with ThreadPoolExecutor(_AT_A_TIME) as pool:
        for batch in batched(items, _BATCH):
            yield from pool.map(work, batch)
