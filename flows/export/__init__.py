"""Taking a run's kept and relabelled images elsewhere."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data import storage
from ...data.errors import CaproError, did_you_mean
from ...data.fetching import is_download
from ...data.images.locations import LOCATION_COLUMNS, BadImage, Location, content_hash, locations_of
from ...data.privacy import public, public_ids
from ...data.urls import NumberedUrls, without_secrets
from ...data.writers import WRITERS, splits
from ...data.writers.collection import Collection, Item
from ...data.writers.columns import loadable
from ...data.writers.features import front_matter
from ...data.writers.names import class_folders, safe_names
from ...data.writers.portable import portable
from ...pipeline import artifacts, tables
from ...pipeline.display.activity import progress
from ...pipeline.display.roots import roots_of
from ...pipeline.folders import CARD, destination
from ...pipeline.run import Run
from ...pipeline.runner import Pipeline
from . import choosing, mixing, splitting
from .card import data_card

_JUDGEMENT = ("verdict", "reason", "explanation", "web_labels")
_TABLES_READ = (
    *(tables.ROWS, tables.CLASSES, tables.DROPPED, tables.TWINS),
    *(tables.PROTOTYPES, tables.MANIFEST, tables.CLASS_SUMMARY),
)
_STREAMED = ("webdataset", "parquet")


@dataclass(frozen=True)
class Options:
    form: str
    split: str | Sequence[float] | None = None
    seed: int = 0
    group_by: str | None = None
    max_per_class: int | None = None
    balance: bool = False
    link: bool = False
    keep_names: bool = False
    keep_urls: bool = False

    def check(self, to: str | Path) -> None:
        form, has_files = self.form, self.form not in _STREAMED
        faults = {
            f"The format '{form}' is not one of {', '.join(WRITERS)}.{did_you_mean(form, WRITERS)}": (
                form not in WRITERS
            ),
            "Groups are kept together within splits, so give a split too.": self.group_by
            and self.split is None,
            "The most images of a class must be at least 1.": self.max_per_class is not None
            and self.max_per_class < 1,
            "Links need a folder of this machine, and a format that has a file for each image.": (
                self.link and (storage.is_url(to) or not has_files)
            ),
        }
        if fault := next((words for words, holds in faults.items() if holds), None):
            raise CaproError(fault)


def export_run(pipeline: Pipeline, to: str | Path, options: Options) -> int:
    options.check(to)
    run, form = pipeline.job.run, options.form
    shares = None if options.split is None else splits.shares_of(options.split)
    with destination(to) as written:
        with run.lock():
            pipeline.require(_TABLES_READ)
            roots, (rows, own) = roots_of(run), _chosen_rows(run, options)
            parts = {"": np.arange(len(rows))}
            if shares:
                parts = splitting.divide(run, rows, shares, options.seed, options.group_by)
            labels = {name: rows["labels"].take(at) for name, at in parts.items()}
            card, classes = (
                data_card(run, roots, form, labels),
                run.read(tables.CLASSES, ["name", "multi_label"]),
            )
        names, multi_label = classes["name"].to_pylist(), classes["multi_label"][0].as_py()
        if form in _STREAMED:
            parts = {name: mixing.mixed(rows, at, options.seed) for name, at in parts.items()}
        own = loadable(own, parts.values(), form)
        rows, folders = rows.append_column("key", _keys(rows, options)), _folders(names, labels.values())
        whole = Collection(iter(()), 0, names, multi_label, own.schema, None, folders)
        redact = partial(public, roots=roots, urls=str if options.keep_urls else NumberedUrls())
        suffixes = set[str]()

        def counted(item: Item) -> Item:
            suffixes.add(item.suffix)
            advance(1)
            return item

        with progress("exporting", len(rows)) as advance:
            for name, at in parts.items():
                (written / name).mkdir(exist_ok=True)
                with mixing.seekable(rows, at, written) as locations:
                    cells = own.take(at) if own.num_columns else own
                    items = map(counted, _items(rows.take(at), cells, locations, redact, options.link))
                    part = replace(whole, items=items, count=len(at), split=name or None)
                    WRITERS[form](part, written / name)
        header = front_matter(whole, suffixes) if form == "webdataset" else ""
        (written / CARD).write_text(header + card, encoding="utf-8")
    return len(rows)


def _chosen_rows(run: Run, options: Options) -> tuple[pa.Table, pa.Table]:
    is_capped = options.max_per_class or options.balance
    rows, own = _rows(run, options.keep_urls, with_dropped=options.form == "fiftyone" and not is_capped)
    if not is_capped:
        return rows, own
    stays = choosing.capped(run, rows, options.max_per_class, options.balance)
    return rows.filter(stays), own.filter(stays) if own.num_columns else own


def _keys(rows: pa.Table, options: Options) -> pa.Array:
    """By default from the picture alone, so that a path holds the same one in every export."""
    if options.keep_names:
        names: Iterable[str] = map(_own_name, rows["public_id"].to_pylist(), locations_of(rows))
    else:
        names = (content[:16] for content in rows["content"].to_pylist())
    return pa.array(safe_names(names, punctuation="_ ,'()+-" + "." * (options.form != "webdataset")))


def _own_name(id_: str, location: Location) -> str:
    """A download is stored under a hash of its URL, with which a reader could try out passwords."""
    if "://" in id_:
        return PurePosixPath(urlsplit(id_).path).stem
    return PurePosixPath(without_secrets(id_ if is_download(location.file) else location.name)).stem


def _folders(names: list[str], labels: Iterable[pa.ChunkedArray]) -> dict[str, str]:
    present = [set(pc.list_flatten(pc.list_slice(lists, 0, 1)).unique().to_pylist()) for lists in labels]
    return class_folders({name: sum(name not in found for found in present) for name in names})


def _rows(run: Run, keep_urls: bool, with_dropped: bool) -> tuple[pa.Table, pa.Table]:
    """The manifest's rows, each with its image's location; and apart from those, the user's own columns."""
    manifest = run.read(tables.MANIFEST)
    found = run.read(tables.ROWS, ["content", *LOCATION_COLUMNS])
    ids = public_ids(manifest["id"], roots_of(run), str if keep_urls else without_secrets)
    found = found.append_column("public_id", ids)
    wanted = (
        found["content"].is_valid()
        if with_dropped
        else pc.greater(pc.list_value_length(manifest["labels"]), 0)
    )
    manifest, found = manifest.filter(wanted), found.filter(wanted)
    if not len(manifest) or found["file"].null_count:
        cause = "has vectors in place of images" if len(manifest) else "kept no image"
        raise CaproError(f"{run.path} {cause}, so there are no files to export. Use its manifest.parquet.")
    columns = dict(zip(manifest.column_names, manifest.columns, strict=True))
    ours = {name: columns.pop(name) for name in tables.MANIFEST.columns}
    return pa.table(ours | dict(zip(found.column_names, found.columns, strict=True))), pa.table(columns)


def _read(location: Location, content: str) -> bytes:
    try:
        data = location.read()
    except BadImage:
        data = b""
    if content_hash(data) != content:
        raise CaproError(f"{location} has changed since it was judged. Run `capro clean` again.")
    return data


def _items(
    rows: pa.Table, own: pa.Table, locations: Iterable[Location], redact: Callable[[Any], Any], link: bool
) -> Iterator[Item]:
    """All that a writer learns of an image, without what is private."""
    own_cells = artifacts.each_row(own)
    for row, location in zip(artifacts.each_row(rows), locations, strict=True):
        data, suffix = portable(original := _read(location, row["content"]))
        score = None if row["score"] is None else round(row["score"], 4)
        judgement = {name: redact(row[name]) for name in _JUDGEMENT}
        yield Item(
            row["key"],
            suffix,
            data,
            row["public_id"],
            redact(row["caption"]),
            row["labels"],
            row["added_labels"],
            score,
            redact(next(own_cells, {})),
            judgement,
            location.file if link and location.member is None and data == original else None,
        )
