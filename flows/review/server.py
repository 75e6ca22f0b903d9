"""Serving the app on loopback, and saying how to reach it."""

import os
import secrets
import shlex
import socket
from contextlib import suppress

import uvicorn

from ...data.errors import CaproError
from ...pipeline.display.console import out
from ...pipeline.run import Run
from .app import create_app
from .served_run import ServedRun

HOST, USUAL_PORT = "127.0.0.1", 8765


def serve(run: Run, port: int | None) -> None:
    token = secrets.token_hex(24)
    app = create_app(ServedRun(run), token)
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        out.print(directions(listener.getsockname()[1], token))
        uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])


def directions(port: int, token: str) -> str:
    address = f"http://{HOST}:{port}/?token={token}"
    lines = [f"Open {address} in a browser. Every answer is stored at once, and Ctrl-C stops."]
    if "SSH_CONNECTION" in os.environ:
        machine = shlex.quote(f"{os.environ.get('USER', 'USER')}@{socket.gethostname()}")
        lines += ["First run this on your own computer:", f"  ssh -L {port}:{HOST}:{port} {machine}"]
    return "\n".join(lines)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise CaproError(f"Port {port} cannot be used ({error.strerror}). Give another --port.") from None
