"""The names that people give to the parts of a data set."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

_KINDS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_FILLERS = {"set", "data", "dataset", "images", "imgs", "img", "split"}
_JOINED = re.compile(rf"({'|'.join(_KINDS)})(?:{'|'.join(_FILLERS)})?")


def _words(name: str) -> list[str]:
    """Without numbers and fillers: `Train_Set`, `trainset` and `train2017` are all just "train"."""
    words = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if word not in _FILLERS]
    return [joined[1] if (joined := _JOINED.fullmatch(word)) else word for word in words]


def word_in(name: str) -> str | None:
    return next((word for word in _words(name) if word in _KINDS), None)


@lru_cache(maxsize=4096)
def kind_of(name: str | None) -> str | None:
    return _KINDS.get(word_in(name or "") or "")


def is_plain(name: str) -> bool:
    """Whether it says no more than a split's name, as `Test_Set` does and "steam train" does not."""
    return len(_words(name)) == 1 and kind_of(name) is not None


def is_held_out(name: str) -> bool:
    """Whether the name alone marks validation or test data. A class may well be called "valid"."""
    return is_plain(name) and word_in(name) in ("val", "validation", "test", "testing", "holdout")


def kind_of_flag(heading: str) -> str | None:
    """Of a column such as `is_train`."""
    flag = re.fullmatch(r"is(.+?)(?:image)?", heading.strip().lower())
    return kind_of(flag[1]) if flag and is_plain(flag[1]) else None


def among(folders: Collection[str]) -> set[str]:
    """Those of these sibling folders that are splits.

    Vehicles may have a class called "train" or "steam train". So names count only if two differ in just
    their kind of split, as `seg_train` and `seg_test` do, or if nothing else stands beside them.
    """
    rest = {name: tuple(w for w in _words(name) if w not in _KINDS) for name in folders if kind_of(name)}
    if len(rest) == len(folders) and not any(rest.values()):
        return set(rest)
    return {a for a in rest for b in rest if rest[a] == rest[b] and kind_of(a) != kind_of(b)}


def named(asked: str, found: Iterable[str]) -> str | None:
    """The split of that name, or else of that kind."""
    fitting = [name for name in found if _is_same(name, asked) or kind_of(name) == (kind_of(asked) or "")]
    return min(fitting, key=lambda name: not _is_same(name, asked), default=None)


def _is_same(name: str, other: str) -> bool:
    return "".join(name.casefold().split()) == "".join(other.casefold().split())


def fits(asked: str, split: str | None) -> bool:
    """Whether that split is the one asked for. What is in no split serves for training."""
    return kind_of(asked) == "train" if split is None else named(asked, [split]) is not None


def chosen(found: Collection[str | None], asked: str | None, held_out: bool) -> str | None:
    """None stands for what is in no split. One that is asked for and not found may be a part of `train`."""
    if asked:
        return named(asked, sorted(filter(None, found))) or _preferred(found, held_out=False)
    return _preferred(found, held_out)


def _preferred(found: Iterable[str | None], held_out: bool) -> str | None:
    order = ["validation", "test", None, "train"] if held_out else ["train", None, "validation", "test"]
    return min(found, key=lambda name: (order.index(kind_of(name)), name or ""))
