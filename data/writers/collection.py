"""What a writer is given."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

SHARD = 10_000


class Item(NamedTuple):
    key: str
    """The start of its content hash, or a safe form of its original name."""
    suffix: str
    data: bytes
    id: str
    caption: str | None
    labels: list[str]
    added_labels: list[str]
    """Those of them that no tag gave it."""
    score: float | None
    own: dict[str, Any]
    """The user's own columns."""
    judgement: dict[str, Any]
    """Its `verdict`, `reason`, `explanation` and `web_labels`."""
    link_to: str | None = None
    """A file with the same bytes, to link to in place of a copy."""

    @property
    def file_name(self) -> str:
        return f"{self.key}.{self.suffix}"

    @property
    def path(self) -> str:
        """In one of 4,096 folders, so that none is huge."""
        return f"{hashlib.sha256(self.key.encode()).hexdigest()[:3]}/{self.file_name}"


@dataclass(frozen=True)
class Collection:
    """The images of one split."""

    items: Iterator[Item]
    count: int
    classes: Sequence[str]
    multi_label: bool
    own: pa.Schema
    split: str | None
    """None if the set is not split."""
    folders: Mapping[str, str]
    """For each class."""

    def describe(self, item: Item) -> dict[str, Any]:
        labels = {"labels": item.labels, "added_labels": "|".join(item.added_labels)}
        label = labels if self.multi_label else {"label": item.labels[0]}
        return {"id": item.id, **label, "caption": item.caption or "", "score": item.score, **item.own}

    def shards(self) -> Iterator[Iterable[Item]]:
        return (chain([first], islice(self.items, SHARD - 1)) for first in self.items)

    @property
    def shard_count(self) -> int:
        return -(-self.count // SHARD)


def put(path: Path, item: Item) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if item.link_to:
        path.symlink_to(item.link_to)
    else:
        path.write_bytes(item.data)
