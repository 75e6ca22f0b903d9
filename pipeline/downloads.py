"""Fetching a list of URLs into a folder, with a table of those that failed."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.fetching import Failure, FetchSettings, is_fetched
from . import artifacts
from .display.activity import progress
from .files import remove_partial_files
from .tables import FAILURES

_CAUSES_SHOWN = 4

log = logging.getLogger(__name__)


def fetch(urls: pa.Array, folder: Path, settings: FetchSettings) -> pa.Table:
    """The failures among these distinct URLs. One whose file is there already costs nothing."""
    rows = artifacts.each_row(pa.table({"url": urls}))
    missing = urls.filter(np.fromiter((not is_fetched(row["url"], folder) for row in rows), bool, len(urls)))
    if not len(missing):
        return FAILURES.schema.empty_table()

    from ..data.fetching.downloader import download

    remove_partial_files(folder)
    failures = []
    # Lists are often sorted by host, and then one host's limit would hold up all the others.
    shuffled = pa.table({"url": missing.take(np.random.default_rng(0).permutation(len(missing)))})
    with progress("fetching images", len(missing)) as advance:

        def report(url: str, failure: Failure | None) -> None:
            if failure:
                failures.append({"url": url, **failure._asdict(), "rounds": int(failure.was_tried)})
            advance(1)

        download((row["url"] for row in artifacts.each_row(shuffled)), folder, settings, report)
    return pa.Table.from_pylist(failures, FAILURES.schema).sort_by("url")


def warn_of(failures: pa.Table, total: int) -> None:
    if len(failures):
        log.warning(f"Of {total:,} URLs, {len(failures):,} were not downloaded: {causes(failures['cause'])}.")


def causes(column: pa.ChunkedArray) -> str:
    commonest = list(artifacts.tally(column).items())[:_CAUSES_SHOWN]
    return "; ".join(f"{cause} ({count:,})" for cause, count in commonest)


def worth_another_round(failures: pa.Table, settings: FetchSettings) -> pa.ChunkedArray:
    return pc.and_(failures["may_pass"], pc.less(failures["rounds"], settings.rounds))
