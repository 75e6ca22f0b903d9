"""Tars, read in place: WebDataset's samples, or class folders."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .. import tables, walking
from ..batching import batched
from ..classes.specs import label_key
from ..images.decoding import is_image
from ..images.locations import Location
from . import sidecars, splits
from .base import OTHER_SPLIT, Reading, Sample, Source
from .folders import with_folder
from .nested import Folder
from .tar_members import members
from .tree import DEEPEST, Tree

_MEMBERS = pa.schema(
    {
        "key": pa.string(),
        "name": pa.string(),
        "offset": pa.int64(),
        "length": pa.int64(),
        "is_image": pa.bool_(),
    }
)
_LAYERS = {
    "depth",
    "mask",
    "masks",
    "seg",
    "segmentation",
    "normal",
    "normals",
    "alpha",
    "thumb",
    "thumbnail",
}
"""What `KEY.WORD.png` is called when it is not the sample's picture."""


def readings(source: Source) -> list[Reading]:
    tars = source.inventory.tars
    if not tars:
        return []

    @cache
    def folders() -> Counter[Folder]:
        return sum((_folders(_listed(tar)) for tar in tars), Counter())

    def samples() -> Iterator[Sample]:
        by_name = {tar: _split_of(tar, source) for tar in tars}
        # Shards of WebDataset are many, and flat. Only tars with folders are worth listing twice.
        tree = source.tree_of(folders() if any(_folders(_listed(tars[0]))) else {})
        wanted = {*tree.splits, None} if any(by_name.values()) else {source.wanted_split(tree.parts)}
        source.notes.columns |= {"label": "the folder, .json or .cls", "caption": ".txt or .json"}
        for tar in source.in_split(by_name):
            yield from _tar_samples(tar, source, tree, wanted)

    return [Reading("webdataset", source, samples, explains=lambda: folders().total(), files=tars)]


def holds_table(tar: Path) -> bool:
    names = (member.member or "" for member in members(tar))
    return any(
        name.lower().endswith(tables.SUFFIXES) and not name.lower().endswith(".json") for name in names
    )


def _split_of(tar: Path, source: Source) -> str | None:
    names = [*source.inventory.folder_of(tar), tar.stem] if source.path.is_dir() else []
    return next(filter(None, (splits.word_in(n) for n in names if label_key(n) not in source.known)), None)


def _listed(tar: Path) -> pa.Table:
    """Its visible members, with those of one key together wherever they stand."""

    def rows() -> Iterator[dict[str, object]]:
        for member in members(tar):
            folder, slash, base = (member.member or "").rpartition("/")
            if not base.startswith(".") and "__MACOSX" not in folder:
                key = f"{folder}{slash}{base.partition('.')[0]}".removeprefix("./")
                yield dict(zip(_MEMBERS.names, (key, *member[1:], is_image(member)), strict=True))

    batches = (pa.RecordBatch.from_pylist(batch, _MEMBERS) for batch in batched(rows(), walking.BATCH))
    table = pa.Table.from_batches(batches, _MEMBERS)
    return table.take(pc.sort_indices(pc.index_in(table["key"], table["key"])))


def _rows(table: pa.Table) -> Iterator[dict]:
    return (row for batch in table.to_batches(walking.BATCH) for row in batch.to_pylist())


def _folders(listed: pa.Table) -> Counter[Folder]:
    return Counter(_folder(row["key"])[:DEEPEST] for row in _rows(listed.filter(listed["is_image"])))


def _folder(key: str) -> Folder:
    return tuple(part for part in key.split("/")[:-1] if part not in ("", ".", ".."))


def _tar_samples(tar: Path, source: Source, tree: Tree, wanted: Collection[str | None]) -> Iterator[Sample]:
    own_name = [tar.stem] if label_key(tar.stem) in source.known else []
    for key, group in groupby(_rows(_listed(tar)), lambda row: row["key"]):
        rows = list(group)
        files = {row["name"]: Location(str(tar), row["name"], row["offset"], row["length"]) for row in rows}
        images = list(dict.fromkeys(row["name"] for row in rows if row["is_image"]))
        if tree.split(_folder(key)) not in wanted:
            source.notes.left_out[OTHER_SPLIT] += [str(files[name]) for name in images]
            continue
        pictures = _pictures(images)
        for layer in sorted(set(images) - set(pictures)):
            source.notes.left_out["it is a mask or another layer of a picture"].append(str(files[layer]))
        for name in pictures or list(files)[:1]:  # A labelled sample without an image is a row too.
            labels, caption, own = sidecars.describe(source, _stems(name), files.get)
            is_row = name in pictures or bool(labels)
            labels = _labels(tree, _folder(key), labels) or own_name
            if is_row:
                id_ = key if len(pictures) < 2 else name.removeprefix("./")
                image = files[name] if name in pictures else None
                yield Sample(id_, image, labels, caption, own=with_folder(own, _folder(key)))


def _labels(tree: Tree, folder: Folder, beside: list[str]) -> list[str]:
    """In WebDataset a key may have folders that mean nothing, so a sidecar comes first."""
    return (
        beside
        if beside and label_key(tree.label(folder) or "") not in tree.known
        else tree.labels(folder, beside)
    )


def _stems(name: str) -> list[str]:
    """`a/1.0.jpg` gives itself, `a/1.0` and `a/1`."""
    folder, slash, base = name.rpartition("/")
    parts = base.split(".")
    return [folder + slash + ".".join(parts[:count]) for count in range(len(parts), 0, -1)]


def _pictures(images: list[str]) -> list[str]:
    """The images of one key, but for those that are only a layer of another."""
    pictures = [
        name for name in images if _LAYERS.isdisjoint(name.rpartition("/")[2].lower().split(".")[1:-1])
    ]
    return pictures or images
