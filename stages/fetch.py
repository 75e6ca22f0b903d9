"""Download the images of rows that give a URL. What has come is never fetched again."""

import pyarrow as pa
import pyarrow.compute as pc

from ..data.fetching import FetchSettings
from ..pipeline import artifacts, downloads, tables
from ..pipeline.stage import Context, Counts, Job, Stage

_NOT_WANTED = "its label is not in the classes table"


def _compute(context: Context) -> Counts:
    job, settings = context.job, context.settings(FetchSettings)
    urls, unwanted = _urls(context.read(tables.LISTED), context.read(tables.LISTED_VALIDATION))
    earlier = _earlier_failures(job)
    earlier = earlier.filter(pc.is_in(earlier["url"], urls))
    is_open = pc.or_(downloads.worth_another_round(earlier, settings), earlier["is_by_setting"])
    settled = earlier.filter(pc.invert(is_open))

    wanted = urls.filter(pc.invert(pc.is_in(urls, settled["url"].combine_chunks())))
    failed = downloads.fetch(wanted, job.run.downloads, settings)
    rounds = pc.add(
        artifacts.rows_for(failed["url"], earlier, "url")["rounds"].fill_null(0), failed["rounds"]
    )
    failures = pa.concat_tables([settled, failed.drop_columns("rounds").append_column("rounds", rounds)])
    downloads.warn_of(failures, len(urls))

    passed_over = {"cause": _NOT_WANTED, "may_pass": False, "is_by_setting": True, "rounds": 0}
    columns = {"url": unwanted} | {
        name: pa.repeat(value, len(unwanted)) for name, value in passed_over.items()
    }
    context.write_parts(tables.FAILURES, [failures.sort_by("url"), pa.table(columns)])
    if not len(urls):
        return {"urls": 0}
    left = len(failures.filter(downloads.worth_another_round(failures, settings)))
    return {"urls": len(urls), "failed": len(failures), "to_try_again": left}


def _urls(rows: pa.Table, validation: pa.Table) -> tuple[pa.Array, pa.Array]:
    """The distinct URLs to fetch, and those that only rows with unknown labels have."""
    has_label, has_class = (
        pc.greater(pc.list_value_length(lists), 0) for lists in (rows["keywords"], rows["labels"])
    )
    chunks = rows["url"].filter(pc.or_(has_class, pc.invert(has_label))).chunks
    chunks += validation["url"].chunks
    wanted, every = (
        pc.unique(pa.chunked_array(chunks, pa.string())).drop_null(),
        pc.unique(rows["url"]).drop_null(),
    )
    return wanted, every.filter(pc.invert(pc.is_in(every, wanted)))


def _earlier_failures(job: Job) -> pa.Table:
    is_lost = job.run.fault(tables.FAILURES)
    return tables.FAILURES.schema.empty_table() if is_lost else job.run.read(tables.FAILURES)


def _unfinished(job: Job) -> str | None:
    record = job.run.record(STAGE.name)
    if not record or not record.counts["urls"]:
        return None
    if left := record.counts["to_try_again"]:
        return f"{left:,} failed downloads may succeed now"
    is_gone = record.counts["failed"] < record.counts["urls"] and not job.run.downloads.exists()
    return "the downloads are gone" if is_gone else None


STAGE = Stage(
    "fetch",
    _compute,
    settings=[FetchSettings],
    reads={tables.LISTED: ["url", "keywords", "labels"], tables.LISTED_VALIDATION: ["url"]},
    outdated=_unfinished,
    uses_network=True,
)
