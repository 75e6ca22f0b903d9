"""What a writer is given."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

SHARD = 10_000


class Item(NamedTuple):
    key: str
    """A number: no user's text becomes a file's or a member's name."""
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

    @property
    def file_name(self) -> str:
        return f"{self.key}.{self.suffix}"


@dataclass(frozen=True)
class Collection:
    """The images of one split."""

    items: Iterator[Item]
    count: int
    classes: Sequence[str]
    multi_label: bool
    own: pa.Schema
    suffix: str
    """The commonest among the images of all the splits."""
    split: str | None
    """None if the set is not split."""

    def describe(self, item: Item) -> dict[str, Any]:
        labels = {"labels": item.labels, "added_labels": item.added_labels}
        label = labels if self.multi_label else {"label": item.labels[0]}
        return {"id": item.id, **label, "caption": item.caption or "", "score": item.score, **item.own}

    def shards(self) -> Iterator[Iterable[Item]]:
        return (chain([first], islice(self.items, SHARD - 1)) for first in self.items)

    @property
    def shard_count(self) -> int:
        return -(-self.count // SHARD)


def put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
