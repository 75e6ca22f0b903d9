"""What capro passes on holds no secret and no path of this machine, and its ports ask for a secret."""

import os
import subprocess
import sys

_PREFECT = """
import pathlib, time, httpx, pytest
from capro.flows.prefect_flow import PREFECT_API_URL, run_as_flow
from prefect.client.orchestration import get_client
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

def body(call):
    call("a-stage", lambda: None)
    url = PREFECT_API_URL.value()
    assert httpx.post(f"{url}/flow_runs/filter", trust_env=False).status_code == 401
    with pytest.raises(WebSocketException):
        with connect(f"ws{url[4:]}/events/out", subprotocols=["prefect"], proxy=None) as events:
            events.send('{"type": "auth", "token": null}')
            events.recv(60)
    with get_client(sync_client=True) as client:
        while not client.read_task_runs():  # They reach the server as events.
            time.sleep(0.2)

run_as_flow(pathlib.Path("run"), body)
"""


def test_the_temporary_prefect_server_takes_the_tasks_and_refuses_a_request_without_its_secret(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", _PREFECT], cwd=tmp_path, env=environment, check=True, timeout=150)
