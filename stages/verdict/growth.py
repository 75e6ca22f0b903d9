"""RUN/changes.parquet: what a cleaning changed since the one before."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...data.listing.ids import occurrence
from ...pipeline import artifacts, tables
from ...pipeline.run import Run

SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("id", "change", "before", "after", "labels_before", "labels_after")]
)

log = logging.getLogger(__name__)


def remember(run: Run) -> None:
    """Note the verdicts that a cleaning starts from, unless one that was stopped has noted them already."""
    verdict = run.record("verdict")
    if not verdict or _noted(run).exists() or run.fault(tables.MANIFEST) or run.fault(tables.ROWS):
        return
    if verdict.inputs.get(f"{tables.ROWS}.id") == run.digests(tables.ROWS)["id"]:
        artifacts.write_table(_noted(run), _verdicts(run))


def report(run: Run) -> None:
    """Once the manifest is fresh."""
    if not _noted(run).exists():
        return
    changes = between(artifacts.read_table(_noted(run)), _verdicts(run))
    artifacts.write_parts(run.changes, SCHEMA, [changes])
    _noted(run).unlink()
    counts = artifacts.tally(changes["change"])
    added, gone, flipped = (counts.get(change, 0) for change in ("added", "gone", "flipped"))
    listed = f" They are listed in {run.changes}." if len(changes) else ""
    log.info(
        f"Since the last cleaning: {added:,} rows added, {gone:,} gone, {flipped:,} verdicts flipped.{listed}"
    )


def between(before: pa.Table, after: pa.Table) -> pa.Table:
    """A row is followed by its picture, since ids move when a table without them loses rows."""
    old = before.rename_columns(["picture", "turn", "old_id", "before", "labels_before"])
    new = after.rename_columns(["picture", "turn", "new_id", "after", "labels_after"])
    both = old.join(new, ["picture", "turn"], join_type="full outer")
    differs = pc.or_(
        pc.not_equal(both["before"], both["after"]), pc.not_equal(both["labels_before"], both["labels_after"])
    )
    both = both.filter(differs.fill_null(True))
    change = pc.if_else(
        both["before"].is_null(), "added", pc.if_else(both["after"].is_null(), "gone", "flipped")
    )
    both = both.append_column("id", pc.coalesce(both["new_id"], both["old_id"])).append_column(
        "change", change
    )
    return both.select(SCHEMA.names).sort_by([("change", "ascending"), ("id", "ascending")])


def _verdicts(run: Run) -> pa.Table:
    manifest = run.read(tables.MANIFEST, ["id", "verdict", "labels"])
    picture = pc.coalesce(run.read(tables.ROWS, ["content"])["content"], manifest["id"])
    columns = [
        picture,
        occurrence(picture),
        manifest["id"],
        manifest["verdict"],
        pc.binary_join(manifest["labels"], "|"),
    ]
    return pa.table(columns, ["picture", "turn", "id", "verdict", "labels"])


def _noted(run: Run) -> Path:
    return run.stages / "before.parquet"
