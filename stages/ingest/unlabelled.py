"""Which of the rows that lack only a known label are opened and encoded.

There may be millions, as when the classes table names a few of a scrape's keywords. So only those are opened
that a person has answered for, and the first ones, for which the app suggests a class.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts, tables
from ...pipeline.stage import Job

COLUMNS = ["problem", "content", "cause"]
FIRST = 10_000
_PROBLEMS = ("no_label", "unknown_label")


def is_unlabelled(rows: pa.Table) -> np.ndarray:
    return np.array(pc.is_in(rows["problem"], pa.array(_PROBLEMS)), bool)


def is_unopened(rows: pa.Table) -> np.ndarray:
    """One that was opened has a content hash, or else the cause of its failure."""
    return is_unlabelled(rows) & np.array(pc.and_(rows["content"].is_null(), rows["cause"].is_null()), bool)


def to_open(rows: pa.Table, answered: pa.Table) -> np.ndarray:
    lacks_label, is_answered = is_unlabelled(rows), artifacts.positions(rows["id"], answered["id"]) >= 0
    return lacks_label & (is_answered | (np.cumsum(lacks_label) <= FIRST))


def lost_pictures(rows: pa.Table, answered: pa.Table) -> pa.ChunkedArray:
    """Those that a person kept, which may now lie in unopened rows under other ids."""
    kept = answered["content"].filter(pc.and_(answered["is_kept"], bool(is_unopened(rows).any())))
    return kept.filter(artifacts.positions(kept, rows["content"]) < 0)


def waiting(job: Job) -> str | None:
    """Why the run must be cleaned before all that a person kept can be trained on or exported."""
    record = job.run.record("ingest")
    if not record or sum(record.counts.get(problem, 0) for problem in _PROBLEMS) <= FIRST:
        return None
    answered = job.answered()
    rows = artifacts.rows_for(
        answered["id"].filter(answered["is_kept"]), job.run.read(tables.ROWS, ["id", *COLUMNS])
    )
    count = len(rows["id"].filter(is_unopened(rows)).unique())
    return f"{count:,} rows that were given a class are not encoded yet" if count else None
