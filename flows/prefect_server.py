"""A Prefect server of capro's own, on Prefect's local database. It binds to loopback and asks for a secret.

Importing this loads no Prefect, so a cleaning can start the server first and load its models meanwhile.
"""

import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
_LAST_EVENTS = 2
"""Seconds that the server stays after its cleaning, to store the last states and log lines."""


class Server(NamedTuple):
    address: str
    secret: str
    process: "subprocess.Popen[str]"

    def why_not_ready(self) -> str | None:
        """It waits until the server answers or has ended."""
        assert self.process.stdout
        last = "it ended without a word"
        for line in self.process.stdout:
            if line == "ready\n":
                return None
            last = line.strip() or last
        return last


@contextmanager
def started(port: int = 0, with_page: bool = False) -> Iterator[Server]:
    """The server ends soon after the block does, or this process."""
    secret = f"capro:{secrets.token_urlsafe(24)}"
    with socket.create_server(("127.0.0.1", port)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings = {
            "PREFECT_SERVER_API_AUTH_STRING": secret,
            "PREFECT_SERVER_UI_ENABLED": str(with_page),
            "PREFECT_SERVER_UI_API_URL": f"{address}/api",
            "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        }
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno())],
            env=os.environ | NO_TELEMETRY | settings,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # After a Ctrl-C it must still record that the flow was stopped.
        )
    try:
        yield Server(address, secret, process)
    finally:
        threading.Thread(target=process.communicate, daemon=True).start()


def _serve(listener: socket.socket) -> None:
    import time

    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    Path(settings.home).mkdir(parents=True, exist_ok=True)
    lock = FileLock(Path(settings.home) / ".capro-start.lock", thread_local=False)
    app = create_app(ephemeral=not settings.server.ui.enabled, webserver_only=settings.server.ui.enabled)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=_LAST_EVENTS))

    def follow_the_parent() -> None:
        while not server.started:
            time.sleep(0.05)
        lock.release()
        with suppress(BrokenPipeError):  # The cleaning has ended already.
            os.write(1, b"ready\n")
        for stream in (1, 2):  # No one reads on, and a full pipe would stop the server.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        sys.stdin.read()
        time.sleep(_LAST_EVENTS)
        server.should_exit = True

    lock.acquire()  # Two servers must not make the database's tables at once.
    threading.Thread(target=follow_the_parent, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
