import contextlib
import secrets
import socket
import threading

import pytest
import uvicorn

from capro.flows.review.app import create_app
from capro.flows.review.served_run import ServedRun
from capro.pipeline.run import Run
from helpers import wait_for


@pytest.fixture
def serve():
    """A function that serves a run on loopback until the test ends, and returns the address to open."""
    with contextlib.ExitStack() as ending:

        def start(run):
            listener = ending.enter_context(socket.create_server(("127.0.0.1", 0)))
            token = secrets.token_hex()
            server = uvicorn.Server(
                uvicorn.Config(create_app(ServedRun(Run.at(run)), token), log_config=None)
            )
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            ending.callback(thread.join)
            ending.callback(setattr, server, "should_exit", True)
            wait_for(lambda: server.started)
            return f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"

        yield start
