"""What must not be passed on: the secrets in URLs, and the absolute paths of the user's machine.

A run keeps the user's ids and columns as they are. They are redacted on their way out.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .urls import SIGNS, without_secrets

UrlFilter = Callable[[str], str]
"""What is done to the URLs in a text. `str` keeps them whole."""

_URL = r"""(?<!file)://[^\s"<>/][^\s"<>]*"""
_FOREIGN_START = r"[A-Za-z]:[\\/]|\\\\+[\w.$-]+\\|//[\w$-]+/"
"""A Windows drive or share. A host with a dot after `//` is that of a URL without its scheme."""
_LETTER = r"""[^\s"<>|\\/]"""
_FOLDER = rf"""(?:[^\s"<>|\\/.,:;]+ ){{0,3}}{_LETTER}*[\\/]"""


def without_private(text: str, roots: Sequence[Path] = (), urls: UrlFilter = without_secrets) -> str:
    """Without secrets and absolute paths. One under a root becomes relative, and any other its last name."""
    text = urls(text)
    return _paths(tuple(roots)).sub(_shortened, text) if "/" in text or "\\" in text else text


def public(value: Any, roots: Sequence[Path] = (), urls: UrlFilter = without_secrets) -> Any:
    """`without_private` for every text in a cell, or in anything that JSON can hold."""
    if isinstance(value, dict):
        return {key: public(part, roots, urls) for key, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [public(part, roots, urls) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    return without_private(value, roots, urls) if isinstance(value, str) else value


def public_ids(
    ids: pa.ChunkedArray, roots: Sequence[Path], urls: UrlFilter = without_secrets
) -> pa.ChunkedArray:
    """All the ids of a run, `without_private` and still unique. One that needs no change is never renamed."""
    suspects = np.flatnonzero(np.array(pc.match_substring_regex(ids, _suspicious(roots), ignore_case=True)))
    changed = {
        row: redacted
        for row, id_ in zip(suspects.tolist(), ids.take(suspects).to_pylist(), strict=True)
        if (redacted := without_private(id_, roots, urls)) != id_
    }
    if not changed:
        return ids
    rows = np.arange(len(ids))
    rows[list(changed)] = len(ids) + np.arange(len(changed))
    names = _numbered(list(changed.values()), taken=ids.filter(rows < len(ids)))
    return pa.chunked_array([*ids.chunks, pa.array(names, ids.type)]).take(rows)


@cache
def _top_folders() -> frozenset[str]:
    """What a local path starts with, as `/wiki/Crane` does not."""
    names = {"home", "Users", "Volumes"}
    with suppress(OSError):
        names |= {path.name for path in Path("/").iterdir()}
    return frozenset(names)


@cache
def _paths(roots: tuple[Path, ...]) -> re.Pattern[str]:
    """It matches URLs too, so that the paths within them are passed over."""
    folders = sorted((str(root) for root in roots if root.is_absolute() and root.name), key=len, reverse=True)
    known = "|".join(map(re.escape, folders)) or "(?!)"
    start = rf"file://[\w.-]*/|/(?:{'|'.join(map(re.escape, _top_folders()))})/|{_FOREIGN_START}"
    return re.compile(
        rf"(?P<url>{_URL})|(?<![\w.~%*)\]-])(?:"
        rf"(?:file://)?(?:(?:{known})/+(?={_LETTER})|(?P<root>{known})/?(?![\w/-]|\.\w))"
        rf"|(?P<other>(?:{start})(?:{_FOLDER})*{_LETTER}*))"
    )


def _shortened(found: re.Match[str]) -> str:
    if path := found["root"] or found["other"]:
        return re.split(r"[\\/]", path.rstrip("\\/"))[-1]
    return found["url"] or ""


def _suspicious(roots: Sequence[Path]) -> str:
    """For Arrow: it matches all that `without_private` would change, and little else."""
    tops = _top_folders() | {part for root in roots for part in root.parts[1:2]}
    local = "|".join(re.escape(name) for name in tops if name.isprintable())
    return rf"(?s){SIGNS}|file://|(^|\W)(/({local})\b|[a-z]:[\\/]|\\\\)|(^|[^\w:]|\W:)//"


def _numbered(names: list[str], taken: pa.ChunkedArray) -> list[str]:
    """A repeat gets `#2`, `#3` and so on, as that of a path does in a listing."""
    while True:
        times = Counter(taken.filter(pc.is_in(taken, pa.array(names, taken.type))).to_pylist())
        numbered = []
        for name in names:
            times[name] += 1
            numbered.append(name if times[name] == 1 else f"{name}#{times[name]}")
        if numbered == names:
            return names
        names = numbered
