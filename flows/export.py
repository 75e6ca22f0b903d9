"""Taking a run's kept and relabelled images elsewhere."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from ..data.errors import CaproError, did_you_mean
from ..data.images.decoding import image_suffixes, suffix_of
from ..data.images.locations import LOCATION_COLUMNS, BadImage, Location, content_hash
from ..data.writers import WRITERS, Collection, Item
from ..pipeline import artifacts
from ..pipeline.console import progress
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..stages.verdict.manifest import MANIFEST
from .card import data_card


def export_run(pipeline: Pipeline, to: Path, form: str) -> int:
    run, to = pipeline.job.run, to.expanduser().resolve()
    if form not in WRITERS:
        raise CaproError(
            f"The format '{form}' is not one of {', '.join(WRITERS)}.{did_you_mean(form, WRITERS)}"
        )
    if to.exists() and (to.is_file() or any(to.iterdir())):
        raise CaproError(f"{to} is not empty, and an export never writes over files. Give a new folder.")
    with run.lock() if os.access(run.path, os.W_OK) else nullcontext():
        if stale := pipeline.first_outdated("verdict"):
            raise CaproError(f"The manifest is out of date ({stale}).\nRun: capro clean --run {run.path}")
        rows, own = _kept_rows(run)
        classes = artifacts.read_table(run.table("ingest/classes"))
        card = data_card(run, artifacts.tally(pc.list_flatten(rows["labels"])), len(rows))
    collection = Collection(
        _items(rows, own),
        len(rows),
        classes["name"].to_pylist(),
        classes["multi_label"][0].as_py(),
        own.schema,
    )
    # An export that fails leaves nothing that could pass for a whole one.
    partial = to / f".{uuid.uuid4().hex}.partial"
    partial.mkdir(parents=True)
    try:
        WRITERS[form](collection, partial)
        (partial / "README.md").write_text(card, encoding="utf-8")
        for entry in list(partial.iterdir()):
            entry.rename(to / entry.name)
    finally:
        shutil.rmtree(partial)
    return len(rows)


def _kept_rows(run: Run) -> tuple[pa.Table, pa.Table]:
    """Each with its image's location, and apart from that the user's own columns."""
    manifest = artifacts.read_table(run.path / "manifest.parquet")
    manifest = manifest.filter(pc.greater(pc.list_value_length(manifest["labels"]), 0))
    kept = manifest.select(["id", "caption", "labels", "score"])
    found = artifacts.read_table(run.table("ingest/rows"), ["id", "content", *LOCATION_COLUMNS])
    found = artifacts.rows_for(kept["id"], found)
    if not len(kept) or found["file"].null_count:
        cause = "has vectors in place of images" if len(kept) else "kept no image"
        raise CaproError(f"{run.path} {cause}, so there are no files to export. Use its manifest.parquet.")
    for name in found.column_names[1:]:
        kept = kept.append_column(name, found[name])
    return kept, manifest.select([name for name in manifest.column_names if name not in MANIFEST.names])


def _items(rows: pa.Table, own: pa.Table) -> Iterator[Item]:
    with progress("exporting", len(rows)) as advance:
        own_cells = artifacts.each_row(own)
        for number, row in enumerate(artifacts.each_row(rows)):
            location = Location(*(row[name] for name in LOCATION_COLUMNS))
            try:
                data = location.read()
            except BadImage:
                data = b""
            if content_hash(data) != row["content"]:
                raise CaproError(f"{location} has changed since it was judged. Run `capro clean` again.")
            suffix = PurePosixPath(str(location)).suffix.lower().replace("jpeg", "jpg")
            suffix = suffix if suffix in image_suffixes() else suffix_of(data)
            score = None if row["score"] is None else round(row["score"], 4)
            yield Item(
                f"{number:08d}",
                suffix[1:],
                data,
                row["id"],
                row["caption"],
                row["labels"],
                score,
                next(own_cells, {}),
            )
            advance(1)
