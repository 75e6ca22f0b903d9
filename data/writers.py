"""A cleaned set in the layouts that other tools read. Images keep their bytes."""

import io
import json
import logging
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from .batching import batched
from .spreadsheets import write_csv

_SHARD = 10_000
_ROW_GROUP = 100
_TORCHVISION_READS = ("jpg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp")

log = logging.getLogger(__name__)


class Item(NamedTuple):
    key: str
    """A number: no user's text becomes a file's or a member's name."""
    suffix: str
    data: bytes
    id: str
    caption: str | None
    labels: list[str]
    score: float | None
    own: dict[str, Any]
    """The user's own columns."""

    @property
    def file_name(self) -> str:
        return f"{self.key}.{self.suffix}"


@dataclass(frozen=True)
class Collection:
    items: Iterator[Item]
    count: int
    classes: Sequence[str]
    multi_label: bool
    own: pa.Schema

    def describe(self, item: Item) -> dict[str, Any]:
        label = {"labels": item.labels} if self.multi_label else {"label": item.labels[0]}
        return {"id": item.id, **label, "caption": item.caption or "", "score": item.score, **item.own}

    def shards(self) -> Iterator[Iterable[Item]]:
        return (chain([first], islice(self.items, _SHARD - 1)) for first in self.items)


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """A plain, distinct folder name for each class, on any file system."""
    names: dict[str, str] = {}
    taken = {"metadata.jsonl", "readme.md", "con", "nul", "prn", "aux"}
    for name in classes:
        safe = (
            re.sub(r"[^\w .,'()+-]", "_", name).strip(" ._").encode()[:200].decode(errors="ignore") or "class"
        )
        while safe.casefold() in taken:
            safe += "_"
        taken.add(safe.casefold())
        names[name] = safe
    return names


def _put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def imagefolder(collection: Collection, to: Path) -> None:
    """An image with several labels lies under its first; metadata.jsonl has them all."""
    folders, unusual = folder_names(collection.classes), set()
    with (to / "metadata.jsonl").open("w", encoding="utf-8") as metadata:
        for item in collection.items:
            name = f"{folders[item.labels[0]]}/{item.file_name}"
            _put(to / name, item.data)
            metadata.write(json.dumps({"file_name": name, **collection.describe(item)}, default=str) + "\n")
            unusual |= {item.suffix}.difference(_TORCHVISION_READS)
    if unusual:
        log.warning(
            f"torchvision's ImageFolder skips {', '.join(sorted(unusual))} files unless given is_valid_file."
        )


def webdataset(collection: Collection, to: Path) -> None:
    numbers = {name: number for number, name in enumerate(collection.classes)}
    for shard, items in enumerate(collection.shards()):
        with tarfile.open(to / f"train-{shard:05d}.tar", "w") as tar:
            for item in items:
                texts = {
                    "json": json.dumps(collection.describe(item), default=str),
                    "txt": item.caption or "",
                }
                if not collection.multi_label:
                    texts["cls"] = str(numbers[item.labels[0]])
                for suffix, data in {
                    item.suffix: item.data,
                    **{s: t.encode() for s, t in texts.items()},
                }.items():
                    member = tarfile.TarInfo(f"{item.key}.{suffix}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
    write_csv(to / "classes.csv", ["cls", "name"], enumerate(collection.classes))


def parquet(collection: Collection, to: Path) -> None:
    """Hugging Face's layout, with the class names in the schema."""
    numbers = {name: number for number, name in enumerate(collection.classes)}
    label: dict[str, Any] = {"_type": "ClassLabel", "names": list(collection.classes)}
    column, kind = "label", pa.int64()
    if collection.multi_label:
        column, kind, label = "labels", pa.list_(kind), {"_type": "Sequence", "feature": label}
    schema = pa.schema(
        {
            "image": pa.struct({"bytes": pa.binary(), "path": pa.string()}),
            column: kind,
            "id": pa.string(),
            "caption": pa.string(),
            "score": pa.float32(),
            **{field.name: field.type for field in collection.own},
        },
        {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}, column: label}}})},
    )

    def row(item: Item) -> dict[str, Any]:
        labels = [numbers[name] for name in item.labels]
        image = {"bytes": item.data, "path": item.file_name}
        return collection.describe(item) | {
            "image": image,
            column: labels if collection.multi_label else labels[0],
        }

    (to / "data").mkdir()
    shards = -(-collection.count // _SHARD)
    for shard, items in enumerate(collection.shards()):
        with pq.ParquetWriter(to / "data" / f"train-{shard:05d}-of-{shards:05d}.parquet", schema) as writer:
            for rows in batched(map(row, items), _ROW_GROUP):
                writer.write_table(pa.Table.from_pylist(rows, schema))


def csv(collection: Collection, to: Path) -> None:
    def rows() -> Iterator[list[object]]:
        for item in collection.items:
            name = f"images/{item.key[:-4]}/{item.file_name}"
            _put(to / name, item.data)
            yield [item.id, name, "|".join(item.labels), item.caption, item.score, *item.own.values()]

    write_csv(to / "data.csv", ["id", "image", "label", "caption", "score", *collection.own.names], rows())


WRITERS: dict[str, Callable[[Collection, Path], None]] = {
    writer.__name__: writer for writer in (imagefolder, webdataset, parquet, csv)
}
