"""Classes that take several levels of folders, such as `apple/scab`."""

import calendar
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache

from ..classes.specs import label_key

Folder = tuple[str, ...]

HOLDS_IMAGES = re.compile(
    r"(im(a?ge?)?|pic(ture)?|photo|file|download)s?|data(set)?|raw|jpegimages", re.IGNORECASE
)
_MONTHS = {name.casefold() for name in (*calendar.month_name, *calendar.month_abbr)}


@lru_cache(maxsize=1 << 16)
def known_class(folder: Folder, known: frozenset[str]) -> str | None:
    """The key of the class with the words of most levels: `apple/scab`, `Apple - scab` or `scab apple`."""
    for length in range(len(folder), 1, -1):
        for start in range(len(folder) - length + 1):
            words = _words(" ".join(folder[start : start + length]))
            if found := _by_words(known).get(words) or _by_words(known).get(frozenset(words)):
                return found
    return None


def is_an_index(folders: Mapping[Folder, int], level: int) -> bool:
    """Whether that level only sorts the next by its first letter, as in `a/airfield`."""
    steps = [folder[level : level + 2] for folder in folders if len(folder) > level]
    return all(len(x) == 2 and len(x[0]) == 1 < len(x[1]) and x[0].lower() == x[1][0].lower() for x in steps)


def subclasses(folders: Mapping[Folder, int], level: int) -> frozenset[Folder]:
    """The pairs of a class and a folder in it that may be a class too, if most images lie in such folders.

    Folders of clips, batches or dates have numbers in their names.
    """
    sizes: Counter[Folder] = Counter()
    for folder, count in folders.items():
        sizes[folder[level : level + 2]] += count
    named = frozenset(pair for pair in sizes if len(pair) == 2 and _may_be_a_class(pair[1]))
    is_divided = len(named) > len({pair[0] for pair in named})
    return named if is_divided and 2 * sum(sizes[pair] for pair in named) > sizes.total() else frozenset()


def _may_be_a_class(name: str) -> bool:
    return not (re.search(r"\d", name) or name.casefold() in _MONTHS or HOLDS_IMAGES.fullmatch(name))


@cache
def _by_words(known: frozenset[str]) -> dict[tuple[str, ...] | frozenset[str], str]:
    keys = sorted(known)
    return {**{frozenset(_words(key)): key for key in keys}, **{_words(key): key for key in keys}}


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", label_key(text)))
