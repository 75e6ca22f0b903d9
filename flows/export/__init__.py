"""Taking a run's kept and relabelled images elsewhere."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import CaproError, did_you_mean
from ...data.images.locations import LOCATION_COLUMNS, BadImage, Location, content_hash, locations_of
from ...data.privacy import public, public_ids
from ...data.writers import WRITERS, splits
from ...data.writers.collection import Collection, Item
from ...data.writers.portable import portable
from ...pipeline import artifacts, tables
from ...pipeline.display.console import progress
from ...pipeline.display.roots import roots_of
from ...pipeline.folders import check_free, whole_folder
from ...pipeline.run import Run
from ...pipeline.runner import Pipeline
from ...stages.numerics.vectors import evenly
from . import splitting
from .card import data_card

_JUDGEMENT = ("verdict", "reason", "explanation", "web_labels")
_TABLES_READ = (
    *(tables.ROWS, tables.CLASSES, tables.DROPPED, tables.TWINS),
    *(tables.PROTOTYPES, tables.MANIFEST, tables.CLASS_SUMMARY),
)
_SUFFIX_SAMPLE = 50


def export_run(
    pipeline: Pipeline, to: Path, form: str, split: str | Sequence[float] | None, seed: int
) -> int:
    run, to = pipeline.job.run, to.expanduser().resolve()
    if form not in WRITERS:
        raise CaproError(
            f"The format '{form}' is not one of {', '.join(WRITERS)}.{did_you_mean(form, WRITERS)}"
        )
    shares = None if split is None else splits.shares_of(split)
    check_free(to)
    with run.lock() if os.access(run.path, os.W_OK) else nullcontext():
        pipeline.require(_TABLES_READ)
        roots = roots_of(run)
        rows, own = _rows(run, roots, with_dropped=form == "fiftyone")
        parts = splitting.divide(run, rows, shares, seed) if shares else {"": np.arange(len(rows))}
        card = data_card(run, roots, form, {name: rows["labels"].take(at) for name, at in parts.items()})
        classes = run.read(tables.CLASSES, ["name", "multi_label"])

    names, multi_label = classes["name"].to_pylist(), classes["multi_label"][0].as_py()
    whole = Collection(iter(()), len(rows), names, multi_label, own.schema, _commonest_suffix(rows), None)
    with whole_folder(to) as written, progress("exporting", len(rows)) as advance:
        for name, at in parts.items():
            (written / name).mkdir(exist_ok=True)
            items = _items(rows.take(at), own.take(at) if own.num_columns else own, at, roots, advance)
            WRITERS[form](replace(whole, items=items, count=len(at), split=name or None), written / name)
        (written / "README.md").write_text(card, encoding="utf-8")
    return len(rows)


def _rows(run: Run, roots: Sequence[Path], with_dropped: bool) -> tuple[pa.Table, pa.Table]:
    """The manifest's rows, each with its image's location; and apart from those, the user's own columns."""
    manifest = run.read(tables.MANIFEST)
    found = run.read(tables.ROWS, ["content", *LOCATION_COLUMNS])
    found = found.append_column("public_id", public_ids(manifest["id"], roots))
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


def _commonest_suffix(rows: pa.Table) -> str:
    some = rows.take(evenly(len(rows), _SUFFIX_SAMPLE))
    suffixes = [
        portable(_read(*row))[1] for row in zip(locations_of(some), some["content"].to_pylist(), strict=True)
    ]
    return max(sorted(set(suffixes)), key=suffixes.count)


def _read(location: Location, content: str) -> bytes:
    try:
        data = location.read()
    except BadImage:
        data = b""
    if content_hash(data) != content:
        raise CaproError(f"{location} has changed since it was judged. Run `capro clean` again.")
    return data


def _items(
    rows: pa.Table, own: pa.Table, numbers: np.ndarray, roots: Sequence[Path], advance: Callable[[int], None]
) -> Iterator[Item]:
    """All that a writer learns of an image, without what is private."""
    own_cells = artifacts.each_row(own)
    for number, row, location in zip(numbers, artifacts.each_row(rows), locations_of(rows), strict=True):
        data, suffix = portable(_read(location, row["content"]))
        score = None if row["score"] is None else round(row["score"], 4)
        judgement = {name: public(row[name], roots) for name in _JUDGEMENT}
        yield Item(
            f"{number:08d}",
            suffix,
            data,
            row["public_id"],
            public(row["caption"], roots),
            row["labels"],
            row["added_labels"],
            score,
            public(next(own_cells, {}), roots),
            judgement,
        )
        advance(1)
