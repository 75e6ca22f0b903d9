"""Running the stages as the tasks of a Prefect flow."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..data.errors import CaproError
from ..data.markdown import as_text
from ..pipeline import artifacts, tables
from ..stages.verdict.classes import by_need

# Prefect reads these when it is imported.
os.environ["DO_NOT_TRACK"] = "1"
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
os.environ["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"
for _name in ("PREFECT_LOGGING_LEVEL", "PREFECT_SERVER_LOGGING_LEVEL", "PREFECT_LOGGING_INTERNAL_LEVEL"):
    os.environ.setdefault(_name, "CRITICAL")

from prefect import flow, task  # noqa: E402
from prefect.artifacts import create_table_artifact  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402
from prefect.context import FlowRunContext  # noqa: E402
from prefect.settings import PREFECT_API_URL  # noqa: E402

Call = Callable[[str, Callable[[], Any]], object]

_MOST_ROWS = 1000


def run_as_flow(run: Path, body: Callable[[Call], None]) -> None:
    """Run `body` as a flow, or in the one that is running. It is given a way to run work as a task.

    Without a server no one would see the flow, so then the work is done directly.
    """
    url = PREFECT_API_URL.value()
    if FlowRunContext.get():
        body(_as_task)
        return
    if not url:
        body(lambda name, work: work())
        return

    def clean(folder: str) -> None:
        body(_as_task)
        show_classes(run)

    name = run.name.replace("{", "(").replace("}", ")")
    with _bypassing_proxy(url):
        _check_server(url)
        flow(name="capro-clean", flow_run_name=lambda: name, persist_result=False)(clean)(str(run))
        _flush_events()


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
        create_table_artifact(rows, key="capro-classes", description="The classes, the neediest first.")


def _as_task(name: str, work: Callable[[], Any]) -> object:
    # capro's keys decide what is stale: Prefect's cache would miss a deleted artifact.
    @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
    def stage() -> Any:
        return work()

    return stage()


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


def _flush_events() -> None:
    """Tasks reach the server as events, which must all be sent before the process ends."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all()
