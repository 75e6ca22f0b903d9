"""A cleaning as a Prefect flow, with a task for each stage that runs."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ..data.errors import CaproError
from ..data.markdown import as_text
from ..data.urls import without_secrets
from ..pipeline import artifacts, tables
from ..pipeline.records import Record
from ..pipeline.stage import Stage
from ..stages.verdict.classes import by_need
from . import prefect_server

# Prefect reads these when it is imported. Its log goes to its page, and the terminal stays capro's.
os.environ |= prefect_server.NO_TELEMETRY
os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

Execute = Callable[[Stage], Record]

_MOST_ROWS = 1000
_RETRY_AFTER = [2.0, 10.0]
"""Seconds."""

log = logging.getLogger(__name__)


def has_a_server() -> bool:
    return bool(PREFECT_API_URL.value())


def run_as_flow(
    run: Path, clean: Callable[[Execute], None], execute: Execute, own: prefect_server.Server | None
) -> None:
    """Call `clean` in a flow, or in the one that is running, with `execute` as a task.

    A standing server comes before capro's `own`.
    """
    if FlowRunContext.get():
        clean(_as_tasks(execute))
        return
    if not has_a_server() and (cause := own.why_not_ready() if own else "it did not start"):
        log.warning(f"The cleaning goes on without Prefect, whose server failed: {cause}")
        clean(execute)
        return

    @flow(
        name="capro-clean",
        flow_run_name=lambda: run.name.replace("{", "(").replace("}", ")"),
        persist_result=False,
    )
    def cleaning(folder: str) -> None:
        clean(_as_tasks(execute))
        show_classes(run)

    with ExitStack() as stack:
        if own and not has_a_server():
            stack.enter_context(
                temporary_settings(
                    {PREFECT_API_URL: f"{own.address}/api", PREFECT_API_AUTH_STRING: own.secret}
                )
            )
        stack.enter_context(_bypassing_proxy(PREFECT_API_URL.value()))
        _check_server(PREFECT_API_URL.value())
        stack.callback(_flush)
        cleaning(str(run))


def _as_tasks(execute: Execute) -> Execute:
    written: dict[str, list[str]] = {}

    def as_task(stage: Stage) -> Record:
        records = []

        # capro's keys decide what is stale: Prefect's cache would miss a deleted table.
        @task(
            name=stage.name,
            task_run_name=stage.name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(_RETRY_AFTER) * stage.uses_network,
            retry_delay_seconds=_RETRY_AFTER,
            retry_condition_fn=lambda _task, _run, state: isinstance(state.data, OSError),
        )
        def work(reads: list[str], after: list[list[str]]) -> list[str]:
            logger = get_run_logger()
            logger.info(f"It reads {', '.join(reads) or 'the data'}.")
            records.append(record := execute(stage))
            for warning in record.warnings:
                logger.warning(without_secrets(warning))
            logger.info(f"It wrote {', '.join(record.files)}, and counted {record.counts}.")
            return list(record.files)

        # Prefect draws an edge from each task whose result is passed on.
        written[stage.name] = work(
            list(map(str, stage.reads)), [written[x] for x in stage.needs if x in written]
        )
        return records[-1]

    return as_task


def show_classes(run: Path) -> None:
    """Attach the table by class to the flow that is running."""
    if (file := run / tables.CLASS_SUMMARY.file_name).exists():
        rows = [
            {
                "class": as_text(row["name"]),
                **{name: row[name] for name in ("images", "kept", "review", "drop")},
                "expected precision": row["expected_precision"] and round(row["expected_precision"], 2),
                "doubts": ", ".join(row["doubts"]),
            }
            for row in by_need(artifacts.read_table(file).to_pylist())[:_MOST_ROWS]
        ]
        create_table_artifact(rows, key="capro-classes", description="The classes, the doubted ones first.")


@contextmanager
def _bypassing_proxy(url: str) -> Iterator[None]:
    """A company's proxy cannot reach a server on this machine. Only that server's port is exempted."""
    server, before = urlsplit(url), os.environ.get("no_proxy")
    if server.hostname in ("127.0.0.1", "localhost"):
        exempt = before or os.environ.get("NO_PROXY", "")
        place = server.netloc.rpartition("@")[2]
        os.environ["no_proxy"] = exempt if exempt == "*" else f"{exempt},{place}".lstrip(",")
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before


def _check_server(url: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise CaproError(
                f"No Prefect server answers at {url} ({error}).\n"
                "Start it, or unset PREFECT_API_URL, or use --set runtime.prefect=false."
            )


def _flush() -> None:
    """Tasks reach the server as events, which must all be sent before the process ends, as must the log."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
