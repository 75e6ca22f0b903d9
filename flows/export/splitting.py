"""Which split each exported image is in. The run remembers it, so that it holds when the scrape grows."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import CaproError, did_you_mean, some
from ...data.tables import column_name, text_of
from ...data.writers import splits
from ...pipeline import artifacts, tables
from ...pipeline.files import digest
from ...pipeline.run import Run
from ...stages.dedupe import resized
from ...stages.shared import copies
from . import subfolders

_REMEMBERED = pa.schema([("content", pa.string()), ("split", pa.int8())])

log = logging.getLogger(__name__)


def divide(
    run: Run, rows: pa.Table, shares: Sequence[float], seed: int, group_by: str | None = None
) -> dict[str, np.ndarray]:
    """The places of each split's rows, for the splits that get any."""
    images = run.read(tables.ROWS, ["id", "content", "phash", "colours", *subfolders.COLUMNS])
    images = images.filter(images["content"].is_valid()).combine_chunks()
    file = _file(run, shares, seed, group_by)
    remembered = artifacts.read_table(file) if file.exists() else _REMEMBERED.empty_table()
    known = np.array(artifacts.rows_for(images["content"], remembered, "content")["split"].fill_null(-1))

    group_of_image = _groups(run, images, group_by)
    if not group_by:
        group_of_image = subfolders.joined(images, run.read(tables.DROPPED), group_of_image, known, shares)
    exported, first, group = np.unique(
        group_of_image[artifacts.positions(rows["id"], images["id"])], return_index=True, return_inverse=True
    )
    split_of_group = _earlier(group_of_image, known)

    label, is_kept = _rarest_labels(rows["labels"]), np.array(pc.list_value_length(rows["labels"])) > 0
    speaker = np.zeros(len(exported), np.int64)
    speaker[group] = copies.first_by(group, is_kept * 1.0)  # A group counts under the class of a kept member.
    size = np.maximum(np.bincount(group, is_kept), 1)
    order = np.argsort([_lot(content, seed) for content in rows["content"].take(first).to_pylist()])
    earlier = split_of_group[exported[order]]
    split_of_group[exported[order]] = splits.assign(label[speaker][order], size[order], earlier, shares)

    try:
        now = pa.table([images["content"], np.int8(split_of_group[group_of_image])], schema=_REMEMBERED)
        artifacts.write_table(
            file,
            artifacts.first_of_each(
                pa.concat_tables([now.filter(pc.field("split") >= 0), remembered]), "content"
            ),
        )
    except OSError:
        log.warning(f"{run.path} cannot be written, so these splits are not remembered for a grown scrape.")
    split = split_of_group[exported][group]
    parts = {name: np.flatnonzero(split == place) for place, name in enumerate(splits.NAMES) if shares[place]}
    _warn_of_small_classes(rows["labels"], parts)
    return {name: at for name, at in parts.items() if len(at)}


def outside_training(run: Run, shares: Sequence[float]) -> pa.ChunkedArray:
    """The contents of the images that an export with these shares keeps from training, with their groups."""
    if run.fault(tables.MANIFEST):
        raise CaproError(f"train.split needs verdicts. Run: capro clean --run {run.path}")
    kept = run.read(tables.MANIFEST, ["id", "labels"])
    kept = kept.filter(pc.greater(pc.list_value_length(kept["labels"]), 0))
    content = artifacts.rows_for(kept["id"], run.read(tables.ROWS, ["id", "content"]))["content"]
    divide(run, kept.append_column("content", content), shares, seed=0)
    remembered = artifacts.read_table(_file(run, shares, 0, None))
    return remembered.filter(pc.field("split") > 0)["content"]


def _file(run: Run, shares: Sequence[float], seed: int, group_by: str | None) -> Path:
    grouping = f"-by-{digest(column_name(group_by))}" if group_by else ""
    return run.splits / f"{'-'.join(f'{share:g}' for share in shares)}-seed-{seed}{grouping}.parquet"


def _groups(run: Run, images: pa.Table, group_by: str | None) -> np.ndarray:
    """A number for each image, shared with its copies, and with the near ones that `dedupe` let stand."""
    known = [run.read(tables.DROPPED, ["id", "duplicate_of"]), run.read(tables.TWINS)]
    tied = np.hstack([[artifacts.positions(ids, images["id"]) for ids in table.columns] for table in known]).T
    same_file = np.column_stack(
        [np.arange(len(images)), artifacts.positions(images["content"], images["content"])]
    )
    hashed = np.flatnonzero(images["phash"].is_valid())
    near = hashed[resized.proposed(images.take(hashed).combine_chunks())]
    links = [tied, same_file, near, *([_sharing(run, images, group_by)] if group_by else [])]
    return copies.components(len(images), np.concatenate([x[(x >= 0).all(axis=1)] for x in links]))


def _sharing(run: Run, images: pa.Table, column: str) -> np.ndarray:
    """Each image, and the first with the same cell in the user's column. An empty cell ties nothing."""
    manifest = run.read(tables.MANIFEST)
    own = {column_name(name): name for name in manifest.column_names[len(tables.MANIFEST.columns) :]}
    own.setdefault("id", "id")
    if (name := own.get(f"source_{column_name(column)}") or own.get(column_name(column))) is None:
        raise CaproError(f"The data has no column '{column}' to group by.{did_you_mean(column, own)}")
    cells = manifest[name].take(artifacts.positions(images["id"], manifest["id"])).to_pylist()
    texts = pa.chunked_array([[text_of(cell).strip() or None for cell in cells]], pa.string())
    return np.column_stack([np.arange(len(images)), artifacts.positions(texts, texts)])


def _earlier(group: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each group's split, or -1. Where a new image joins two, train wins, since a model may have seen it."""
    none = len(splits.NAMES)
    earliest = np.full(group.max() + 1, none)
    np.minimum.at(earliest, group[known >= 0], known[known >= 0])
    return np.where(earliest == none, -1, earliest)


def _rarest_labels(labels: pa.ChunkedArray) -> np.ndarray:
    """A number for each row's rarest label, and 0 for none."""
    row, names = artifacts.flatten(labels)
    commonest_first = pa.array(artifacts.tally(names), pa.string())
    rarest = np.zeros(len(labels), np.int64)
    np.maximum.at(rarest, row, artifacts.positions(names, commonest_first) + 1)
    return rarest


def _lot(content: str, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {content}".encode()).digest()[:8]


def _warn_of_small_classes(labels: pa.ChunkedArray, parts: dict[str, np.ndarray]) -> None:
    present = [set(artifacts.tally(pc.list_flatten(labels.take(at)))) for at in parts.values()]
    if small := sorted(set.union(*present) - set.intersection(*present)):
        log.warning(f"These classes have too few distinct images to be in every split: {some(small, 20)}.")
