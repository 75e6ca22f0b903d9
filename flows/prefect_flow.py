"""Running the stages as the tasks of a Prefect flow."""

import atexit
import os
import secrets
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..data.errors import CaproError
from ..data.markdown import as_text
from ..pipeline import artifacts, tables
from ..pipeline.display.console import working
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
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings  # noqa: E402

Call = Callable[[str, Callable[[], Any]], object]
Server = dict[Any, str]
"""The settings with which a client reaches one."""
_MOST_ROWS, _SECONDS_TO_STOP = 1000, 10


def run_as_flow(run: Path, body: Callable[[Call], None]) -> None:
    """Run `body` as a flow, or in the one that is running. It is given a way to run work as a task."""
    if FlowRunContext.get():
        body(_as_task)
        return

    def clean(folder: str) -> None:
        body(_as_task)
        show_classes(run)

    with _bypassing_proxy(PREFECT_API_URL.value()), working("starting Prefect"):
        server = _standing_server() or _own_server()
    name = run.name.replace("{", "(").replace("}", ")")
    with _bypassing_proxy(server[PREFECT_API_URL]), temporary_settings(server):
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
def _bypassing_proxy(url: str | None) -> Iterator[None]:
    """A company's proxy cannot reach a server on this machine. Only that server's port is exempted."""
    server, before = urlsplit(url or ""), os.environ.get("no_proxy")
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


def _standing_server() -> Server | None:
    from prefect.client.orchestration import get_client

    if url := PREFECT_API_URL.value():
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise CaproError(
                    f"No Prefect server answers at {url} ({error}).\n"
                    "Start it, or unset PREFECT_API_URL, or use --set runtime.prefect=false."
                )
    return {PREFECT_API_URL: url} if url else None


@cache
def _own_server() -> Server:
    """Serve Prefect's API on loopback from a thread, with a database that is thrown away.

    Prefect's own temporary server is a second process, which outlives a `kill -9` and shares one
    SQLite file among all runs. This one asks for a secret, to keep other users of the machine out.
    """
    import uvicorn
    from prefect import settings
    from prefect.server.api.server import create_app

    folder = tempfile.mkdtemp(prefix="capro-prefect-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    listener = socket.create_server(("127.0.0.1", 0))
    login = f"capro:{secrets.token_hex(24)}"
    private = {
        settings.PREFECT_SERVER_API_AUTH_STRING: login,
        settings.PREFECT_SERVER_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{folder}/prefect.db",
        settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
        settings.PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION: False,
        settings.PREFECT_UI_ENABLED: False,
    }
    server = uvicorn.Server(uvicorn.Config(lambda: create_app(ephemeral=True), factory=True, log_config=None))

    def serve() -> None:
        with settings.temporary_settings(private):
            server.run([listener])

    thread = threading.Thread(target=serve, name="prefect-server", daemon=True)
    thread.start()

    @atexit.register
    def stop() -> None:
        """A daemon thread that is inside SQLite when the interpreter ends can crash it."""
        server.should_exit = True
        thread.join(_SECONDS_TO_STOP)

    while not server.started:
        if not thread.is_alive():
            raise CaproError("Prefect's server did not start. To run without it: --set runtime.prefect=false")
        time.sleep(0.05)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    return {PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: login}


def _flush_events() -> None:
    """Tasks reach the server as events, which must all be sent while it is still there."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all()
