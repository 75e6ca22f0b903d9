"""Which images stay in one split because they share a folder below their class, as a clip's frames do."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import label_key
from ...data.errors import some
from ...data.writers import splits
from ...pipeline import artifacts
from ...stages.shared import copies

COLUMNS = ["file", "member", "url", "keywords"]
_FEWEST_GROUPS = 3
_SHARE_SLACK = 3
"""Whole folders may give a split up to so many times its share of a class, or so many times less."""

log = logging.getLogger(__name__)


def joined(
    images: pa.Table, dropped: pa.Table, group: np.ndarray, known: np.ndarray, shares: Sequence[float]
) -> np.ndarray:
    """The images' groups, merged by the highest level of folders at which each class can be divided.

    dropped  the `id` and `reason` of those that `dedupe` dropped
    group    a number that each image shares with its copies
    known    the split that each image already has, or -1
    """
    place, classes, paths = _places(images)
    names, label = np.unique(classes, return_inverse=True)
    reason = artifacts.rows_for(images["id"], dropped)["reason"].fill_null("")
    is_distinct = np.array(pc.equal(reason, ""))
    # A blank frame or a placeholder may lie in every folder, and would chain them all.
    may_join = is_distinct | np.array(pc.equal(reason, "duplicate"))
    label, waiting, settled = label[place], np.ones(len(names), bool), set()
    for depth in range(2, max(map(len, paths)) + 1):
        numbers: dict[tuple[str, ...], int] = {}
        folder = np.array([numbers.setdefault(x[:depth], len(numbers)) if x[1:] else -1 for x in paths])[
            place
        ]
        folder[~(may_join & waiting[label])] = -1
        is_divided = _is_divided(folder, known)
        folder[is_divided] = -1
        fits = waiting & _can_be_divided(label, _merged(group, folder), is_distinct, shares)
        group, waiting = _merged(group, np.where(fits[label], folder, -1)), waiting & ~fits
        settled.update(names[np.unique(label[is_divided])].tolist())

    folders = Counter(name for name, path in set(zip(classes, paths, strict=True)) if path[1:])
    if few := [name for name in names[waiting].tolist() if folders[name] > 1 and name not in settled]:
        log.warning(
            f"These classes have too few or too uneven folders to keep each in one split: {some(few, 20)}. "
            "Their images are divided one by one, unless --group-by names their groups."
        )
    if settled:
        log.warning(
            f"The splits that this run remembers divide folders of {some(sorted(settled), 20)}. "
            "They stay as they are. Another --seed keeps folders whole where there are enough."
        )
    return group


def _places(images: pa.Table) -> tuple[np.ndarray, list[str], list[tuple[str, ...]]]:
    """A number for each image's folder and keywords; and for each number, what `_below_class` gives."""
    tar = pc.replace_substring_regex(images["file"], r"^.*[/\\]|\.tar$", "")  # Its name may be the class.
    paths = pc.coalesce(pc.binary_join_element_wise(tar, images["member"], "/"), images["file"])
    paths = pc.if_else(images["url"].is_valid(), "", paths).fill_null("")
    folders = pc.replace_substring_regex(paths, r"[^/\\]*$", "", max_replacements=1)
    keys = pc.binary_join_element_wise(folders, pc.binary_join(images["keywords"], "\0").fill_null(""), "\0")
    distinct = pc.unique(keys)
    found = [_below_class(*key.split("\0")) for key in distinct.to_pylist()]
    return artifacts.positions(keys, distinct), [name for name, _ in found], [path for _, path in found]


def _below_class(folder: str, *keywords: str) -> tuple[str, tuple[str, ...]]:
    """`a/cat/b/c/` and `cat` give `cat` and ("a/cat", "b", "c"). With no class folder, both are empty."""
    parts, keys = folder.replace("\\", "/").split("/")[:-1], set(map(label_key, filter(None, keywords)))
    for level in reversed(range(len(parts))):
        if label_key(parts[level]) in keys:
            return parts[level], ("/".join(parts[: level + 1]), *parts[level + 1 :])
    return "", ()


def _is_divided(folder: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each image's folder is in several splits already. Joining it would take test images away."""
    placed = np.unique(np.column_stack([folder, known])[(folder >= 0) & (known >= 0)], axis=0)[:, 0]
    return np.isin(folder, np.flatnonzero(np.bincount(placed) > 1))


def _merged(group: np.ndarray, folder: np.ndarray) -> np.ndarray:
    """The groups, where those that share a folder are one. -1 is no folder."""
    count = len(group)
    links = np.column_stack([group, count + folder])[folder >= 0]
    return copies.components(count + folder.max() + 1, links)[group]


def _can_be_divided(
    label: np.ndarray, group: np.ndarray, is_counted: np.ndarray, shares: Sequence[float]
) -> np.ndarray:
    """For each class, whether its whole groups come near the shares."""
    groups, size = np.unique(np.column_stack([label, group])[is_counted], axis=0, return_counts=True)
    held = np.zeros((label.max() + 1, len(shares)))
    np.add.at(held, (groups[:, 0], splits.assign(groups[:, 0], size, np.full(len(size), -1), shares)), size)
    due = held.sum(axis=1, keepdims=True) * shares
    is_near = ((held <= due * _SHARE_SLACK) & (due <= held * _SHARE_SLACK)).all(axis=1)
    return is_near & (np.bincount(groups[:, 0], minlength=len(held)) >= _FEWEST_GROUPS)
