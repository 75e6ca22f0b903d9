"""Object storage, and whatever else fsspec reads.

What a URL names is copied once to `FOLDER/capro-remote/PROTOCOL/PATH`, which the readers then read.
A copy has the size of its object, and a time made from the object's version. So a listing shows what is new.
"""

import logging
import os
import re
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from .batching import batched
from .errors import CaproError, install_command, some

COPIES = "capro-remote"
STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "adl", "oss", "hf", "memory")
"""The protocols that a table's cells may use. Others name any host, which a table must not choose."""

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+):/+(.*)", re.DOTALL)
"""A path object keeps only one of the two slashes."""
_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "Last-Modified", "created")
_AT_A_TIME, _BATCH = 64, 8192
_LONGEST_NAME = 255
_LISTS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".tar", ".zip", ".gz", ".tgz")
"""Such a file holds many rows, which would be missing without a trace."""

log = logging.getLogger(__name__)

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
    return rest.replace(os.sep, "/").replace("/", "://", 1) if found else None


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
        wanted = {
            place.joinpath(*parts): info
            for name, info in _objects(system, path).items()
            if ".." not in (parts := PurePosixPath(name.removeprefix(path).lstrip("/")).parts)
        }
        if not wanted:
            raise CaproError(f"{url} does not exist, or holds nothing. Check the URL.")
        kept = set(map(_within_limits, wanted))
        for file in place.rglob("*") if place.is_dir() else ():
            if file not in kept and file.is_file():
                file.unlink()
        _copy_changed(system, wanted)


def refresh_files(files: Iterable[str]) -> None:
    """The same for single files, by a listing of each folder that they are in."""
    folders = defaultdict(set)
    for file in map(Path, filter(url_of, files)):
        if file == _within_limits(file):  # The row of any other is unreadable.
            folders[file.parent].add(file.name)

    def listing(folder: Path) -> tuple[Any, dict[Path, Info]]:
        with _opened(url_of(folder) or "") as (system, path):
            if "http" in system.protocol:  # A web server need not list its folders.
                listed = list(
                    filter(None, _each(partial(_info, system), (f"{path}/{x}" for x in folders[folder])))
                )
            else:
                listed = system.ls(path, detail=True) if system.exists(path) else []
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
    """Every repository on the Hugging Face hub begins with a `.gitattributes`."""
    with _opened(url) as (system, path):
        if any(
            x["size"] != 0 and not name.endswith("/.gitattributes")
            for name, x in _objects(system, path).items()
        ):
            raise CaproError(f"{url} is not empty, and an export never writes over files. Give a new place.")


def upload(folder: Path, url: str, last: str) -> None:
    """The file called `last` comes after all others, and a failure takes back what has arrived."""
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    with _opened(url) as (system, path):
        if _parts(url)[0] == "hf":
            _upload_to_hub(folder, system.resolve_path(path), last)
            return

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


def _upload_to_hub(folder: Path, place: Any, last: str) -> None:
    """Through fsspec each file would be a commit, and the hub allows about 128 an hour."""
    from huggingface_hub import HfApi

    where = {name: getattr(place, name) for name in ("repo_id", "repo_type", "revision", "path_in_repo")}
    HfApi().upload_folder(folder_path=folder, ignore_patterns=[last], **where)
    HfApi().upload_folder(folder_path=folder, allow_patterns=[last], **where)


def _info(system: Any, path: str) -> Info | None:
    with suppress(FileNotFoundError):
        return dict(system.info(path))
    return None


def _objects(system: Any, path: str) -> dict[str, Info]:
    """One file, or those under a folder, without the objects that only mark a folder."""
    info = _info(system, path)
    if info and info["type"] == "file" and info["size"] != 0 and info.get("mimetype") != "text/html":
        return {path: info}
    found = system.find(path, detail=True)
    holders = {PurePosixPath(folder) for folder in {name.rpartition("/")[0] for name in found}}
    folders = {str(folder) for holder in holders for folder in (holder, *holder.parents)}
    return {name: x for name, x in found.items() if x and not name.endswith("/") and name not in folders}


def _parts(url: str | os.PathLike[str]) -> tuple[str, str]:
    found = _URL.fullmatch(os.fspath(url))
    assert found
    return found[1].lower(), found[2].rstrip("/")


@contextmanager
def _opened(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url)
        if "s3" in system.protocol and _has_no_keys(system, path.partition("/")[0]):
            system, path = fsspec.url_to_fs(url, anon=True)  # The bucket may be public.
        system.invalidate_cache()
        yield system, path.rstrip("/")
    except ImportError as error:
        package = _PACKAGES.get(_parts(url)[0])
        cure = f"Install it: {install_command(package)}" if package else str(error)
        raise CaproError(f"{url} needs a package that is missing. {cure}") from None
    except CaproError:
        raise
    except Exception as error:  # Each store's client raises its own errors.
        raise CaproError(
            f"{url} cannot be used ({type(error).__name__}: {str(error)[:200]}).\n"
            "Check the URL, the keys and the connection. The same command goes on from here."
        ) from None


@cache
def _has_no_keys(system: Any, path: str) -> bool:
    from botocore.exceptions import NoCredentialsError

    try:
        with suppress(OSError):
            system.info(path)
    except NoCredentialsError:
        return True
    return False


def _copy_changed(system: Any, wanted: Mapping[Path, Info]) -> None:
    """An image that cannot be had leaves an empty file. So it is an unreadable row, and is tried again."""

    def copy(file: Path) -> str | None:
        name, time, local = wanted[file]["name"], _time_of(wanted[file]), _within_limits(file)
        local.parent.mkdir(parents=True, exist_ok=True)
        unfinished = local.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            if local != file:
                raise PermissionError("its name is too long for a file")
            system.get_file(name, str(unfinished))
            os.utime(unfinished, (time, time))
            unfinished.replace(file)
        except (PermissionError, FileNotFoundError) as error:  # An archived object raises the first.
            if file.suffix.lower() in _LISTS:
                raise CaproError(f"{name} cannot be read: {error}") from None
            if not local.exists() or local.stat().st_size:
                local.write_bytes(b"")
            return f"{name} ({error})"
        finally:
            unfinished.unlink(missing_ok=True)
        return None

    failed = list(filter(None, _each(copy, (x for x, info in wanted.items() if not _is_copy(x, info)))))
    if failed:
        log.warning(f"{len(failed):,} objects cannot be read, and count as unreadable: {some(failed, 2)}")


def _within_limits(file: Path) -> Path:
    """The same path, unless a part of it is too long for a file system."""

    def shortened(part: str) -> str:
        name = os.fsencode(part)
        return part if len(name) <= _LONGEST_NAME else f"{part[:40]}-{zlib.crc32(name):x}{part[-8:]}"

    return Path(*map(shortened, file.parts)) if len(os.fsencode(file)) > _LONGEST_NAME else file


def _is_copy(file: Path, info: Info) -> bool:
    status = file.stat() if file == _within_limits(file) and file.is_file() else None
    return bool(status and info["size"] in (None, status.st_size) and status.st_mtime == _time_of(info))


def _time_of(info: Info) -> int:
    """An even second of the years 1987 to 2004, which any file system can hold."""
    version = next((info[key] for key in _VERSIONS if info.get(key)), None) or uuid.uuid4()
    return 2**29 + zlib.crc32(str(version).encode()) % 2**28 * 2


def _each(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    with ThreadPoolExecutor(_AT_A_TIME) as pool:
        for batch in batched(items, _BATCH):
            yield from pool.map(work, batch)
