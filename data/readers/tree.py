"""What the folders above the images mean: which level holds the splits, and which the classes."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ..classes.specs import SYNSET_ID, label_key
from . import nested, splits
from .nested import HOLDS_IMAGES, Folder

DEEPEST = 5
"""Folders below this level never hold a split or a class."""
_SHARD = re.compile(r"([a-z]+[-_])*\d{4,}", re.IGNORECASE)


@dataclass(frozen=True)
class Tree:
    split_level: int | None
    splits: frozenset[str]
    class_level: int | None
    known: frozenset[str]
    labelled: int
    """The number of images whose folder is plainly a class."""
    has_unsplit: bool = False
    """Whether any image is in no split."""
    is_beside_classes: bool = False
    """Whether the splits are held-out folders that stand among those of the training set."""
    subclasses: frozenset[Folder] = frozenset()
    """With no classes table, the pairs of folders that are read as one class each."""

    @classmethod
    def of(cls, folders: Mapping[Folder, int], known: frozenset[str], is_mined: bool) -> "Tree":
        """`folders` has the number of images in each. Where `is_mined`, only a known class is one."""
        tree = cls._by_levels(folders, known, is_mined)
        if not tree.splits and (lone := _lone_splits(folders, known)):
            level, names = lone
            rest = {folder: n for folder, n in folders.items() if _at(folder, level) not in names}
            tree = cls._by_levels(rest, known, is_mined)
            tree = replace(tree, split_level=level, splits=names, is_beside_classes=True)
        return replace(tree, has_unsplit=any(tree.split(folder) is None for folder in folders))

    @classmethod
    def _by_levels(cls, folders: Mapping[Folder, int], known: frozenset[str], is_mined: bool) -> "Tree":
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
        is_nested = {folder: nested.known_class(_without(folder, split_level), known) for folder in folders}
        if any(matches.values()) or any(is_nested.values()):
            class_level = max(others, key=matches.__getitem__)
            labelled = sum(
                n for x, n in folders.items() if is_nested[x] or not known.isdisjoint(map(label_key, x))
            )
            return cls(split_level, split_names, class_level, known, labelled)
        guessed = (
            None if is_mined else next((level for level in others if not _is_wrapper(level, levels)), None)
        )
        if guessed is None or len(levels[guessed]) == 1 or known:
            return cls(split_level, split_names, guessed, known, 0)
        if guessed + 1 != split_level and nested.is_an_index(folders, guessed):
            guessed += 1
        subclasses = nested.subclasses(folders, guessed) if guessed + 1 != split_level else frozenset()
        return cls(split_level, split_names, guessed, known, levels[guessed].total(), subclasses=subclasses)

    @property
    def parts(self) -> set[str | None]:
        """What there is to choose from. Without a training split, None stands for the images in no split."""
        is_training_set = self.has_unsplit and "train" not in map(splits.kind_of, self.splits)
        return {*self.splits, None} if is_training_set else set(self.splits)

    def split(self, folder: Folder) -> str | None:
        name = _at(folder, self.split_level)
        return name if name in self.splits else None

    def label(self, folder: Folder) -> str | None:
        if known := nested.known_class(
            _without(folder, self.split_level if self.split(folder) else None), self.known
        ):
            return known
        if self.is_beside_classes and self.split_level is not None and self.split(folder):
            return _at(folder, self.split_level + 1)
        if self.class_level is not None and (pair := folder[self.class_level :][:2]) in self.subclasses:
            return "/".join(pair)
        name = _at(folder, self.class_level)
        if label_key(name or "") in self.known:
            return name
        # Where several scrapes were put together, the classes lie at several depths.
        others = (other for level, other in enumerate(folder) if level != self.split_level)
        return next((other for other in others if label_key(other) in self.known), name)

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


def _lone_splits(folders: Collection[Folder], known: frozenset[str]) -> tuple[int, frozenset[str]] | None:
    """The level at which the tree first branches, and its folders such as `test` that are no classes."""
    for level in range(DEEPEST):
        names = {folder[level] for folder in folders if len(folder) > level}
        if len(names) > 1:
            lone = frozenset(n for n in names if splits.is_held_out(n) and label_key(n) not in known)
            return (level, lone) if lone else None
    return None


def _is_wrapper(level: int, levels: list[Counter[str]]) -> bool:
    """Whether one folder only holds the others, or is named for holding images."""
    if len(levels[level]) != 1:
        return False
    below = levels[level + 1] if level + 1 < DEEPEST else Counter[str]()
    holds_only_folders = len(below) > 1 and below.total() == levels[level].total()
    return holds_only_folders or bool(HOLDS_IMAGES.fullmatch(next(iter(levels[level]))))


def _without(folder: Folder, level: int | None) -> Folder:
    return tuple(name for at, name in enumerate(folder) if at != level)


def _at(folder: Folder, level: int | None) -> str | None:
    return folder[level] if level is not None and level < len(folder) else None
