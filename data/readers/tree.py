"""What the folders above the images mean: which level holds the splits, and which the classes."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ..classes.specs import SYNSET_ID, label_key
from . import splits

DEEPEST = 5
"""Folders below this level never hold a split or a class."""
_NO_CLASS = re.compile(
    r"(im(a?ge?)?|pic(ture)?|photo|file|download)s?|data(set)?|raw|jpegimages", re.IGNORECASE
)
_SHARD = re.compile(r"([a-z]+[-_])*\d{4,}", re.IGNORECASE)

Folder = tuple[str, ...]


@dataclass(frozen=True)
class Tree:
    split_level: int | None
    splits: frozenset[str]
    class_level: int | None
    known: frozenset[str]
    labelled: int
    """The number of images whose folder is plainly a class."""

    @classmethod
    def of(cls, folders: Mapping[Folder, int], known: frozenset[str], is_mined: bool) -> "Tree":
        """`folders` has the number of images in each. Where `is_mined`, only a known class is one."""
        levels = [Counter[str]() for _ in range(DEEPEST)]
        for folder, count in folders.items():
            for level, name in zip(levels, folder, strict=False):
                level[name] += count
        found = [_splits_at(level, levels, known) for level in range(DEEPEST)]
        split_level = next((level for level, names in enumerate(found) if names), None)
        split_names = frozenset(() if split_level is None else found[split_level])

        others = [level for level in range(DEEPEST) if level != split_level and levels[level]]
        matches = {
            level: sum(n for name, n in levels[level].items() if label_key(name) in known) for level in others
        }
        if any(matches.values()):
            class_level = max(others, key=matches.__getitem__)
            return cls(split_level, split_names, class_level, known, matches[class_level])
        guessed = (
            None if is_mined else next((level for level in others if not _is_wrapper(level, levels)), None)
        )
        is_plain = guessed is not None and len(levels[guessed]) > 1 and not known
        return cls(split_level, split_names, guessed, known, levels[guessed or 0].total() if is_plain else 0)

    def split(self, folder: Folder) -> str | None:
        name = _at(folder, self.split_level)
        return name if name in self.splits else None

    def label(self, folder: Folder) -> str | None:
        return _at(folder, self.class_level)

    def labels(self, folder: Folder, beside: list[str]) -> list[str]:
        """The folder's class, unless that is none and the image's own sidecar names one."""
        name = self.label(folder)
        if name is None:
            return beside
        is_shard = _SHARD.fullmatch(name) and not SYNSET_ID.fullmatch(name)
        sidecar_knows = any(label_key(label) in self.known for label in beside)
        return (
            beside if beside and label_key(name) not in self.known and (is_shard or sidecar_knows) else [name]
        )


def _splits_at(level: int, levels: list[Counter[str]], known: frozenset[str]) -> set[str]:
    """Names that are all classes, as "train" may be, are splits only if the classes stand below them."""
    found, below = splits.among(levels[level]), [name for names in levels[level + 1 :] for name in names]
    are_classes = known.issuperset(map(label_key, found)) and known.isdisjoint(map(label_key, below))
    return set() if are_classes else found


def _is_wrapper(level: int, levels: list[Counter[str]]) -> bool:
    """Whether one folder only holds the others, or is named for holding images."""
    if len(levels[level]) != 1:
        return False
    below = levels[level + 1] if level + 1 < DEEPEST else Counter[str]()
    holds_only_folders = len(below) > 1 and below.total() == levels[level].total()
    return holds_only_folders or bool(_NO_CLASS.fullmatch(next(iter(levels[level]))))


def _at(folder: Folder, level: int | None) -> str | None:
    return folder[level] if level is not None and level < len(folder) else None
