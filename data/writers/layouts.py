"""The layouts for training: class folders, WebDataset, Hugging Face's Parquet, and a plain table."""

import io
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..batching import batched
from ..spreadsheets import write_csv
from .collection import Collection, Item, put

_ROW_GROUP = 100


def imagefolder(collection: Collection, to: Path) -> None:
    """An image with several labels lies under its first; metadata.jsonl has them all."""
    with (to / "metadata.jsonl").open("w", encoding="utf-8") as metadata:
        for item in collection.items:
            name = f"{collection.folders[item.labels[0]]}/{item.file_name}"
            put(to / name, item)
            metadata.write(json.dumps({"file_name": name, **collection.describe(item)}, default=str) + "\n")
    numbers = {collection.folders[name]: number for number, name in enumerate(collection.classes)}
    (_root(collection, to) / "class_to_idx.json").write_text(json.dumps(numbers, indent=1), encoding="utf-8")


def webdataset(collection: Collection, to: Path) -> None:
    numbers = {name: number for number, name in enumerate(collection.classes)}
    for shard, items in enumerate(collection.shards()):
        with tarfile.open(to / f"{collection.split or 'train'}-{shard:05d}.tar", "w") as tar:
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
    write_csv(_root(collection, to) / "classes.csv", ["cls", "name"], enumerate(collection.classes))


def _root(collection: Collection, to: Path) -> Path:
    """In a split's folder, `datasets` would take a list of the classes for the data."""
    return to.parent if collection.split else to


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
            **({"added_labels": pa.string()} if collection.multi_label else {}),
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

    folder = to if collection.split else to / "data"
    folder.mkdir(exist_ok=True)
    for shard, items in enumerate(collection.shards()):
        name = f"{collection.split or 'train'}-{shard:05d}-of-{collection.shard_count:05d}.parquet"
        with pq.ParquetWriter(folder / name, schema) as writer:
            for rows in batched(map(row, items), _ROW_GROUP):
                writer.write_table(pa.Table.from_pylist(rows, schema))


def csv(collection: Collection, to: Path) -> None:
    def rows() -> Iterator[list[object]]:
        for item in collection.items:
            name = f"images/{item.path}"
            put(to / name, item)
            added = ["|".join(item.added_labels)] * collection.multi_label
            yield [item.id, name, "|".join(item.labels), item.caption, item.score, *added, *item.own.values()]

    header = ["id", "image", "label", "caption", "score", *["added_labels"] * collection.multi_label]
    write_csv(to / "data.csv", [*header, *collection.own.names], rows())
