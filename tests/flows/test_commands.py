import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from functools import partial

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.main import get_command

import capro
from capro.flows import prefect_server
from capro.flows.cli import app, printing
from capro.pipeline.display.console import out
from capro.stages import STAGES
from capro.stages.verdict.manifest import VERDICTS
from helpers import BIN, ROOT, background, command, flags, free_port, invoke, listens, manifest, wait_for


def test_first_contact_with_the_default_models_and_no_standing_server(_first_contact, tmp_path):
    run, done = _first_contact
    assert f"capro train --run {run}" in done.stdout and "sailboat" in done.stdout
    ours = (*(stage.name for stage in STAGES), "Warning:", "Reading", "  ")
    assert [line for line in done.stderr.splitlines() if not line.startswith(ours)] == []
    found = manifest(run)
    right = found.index.str.contains("bird|rodent|palm_tree|sailboat")
    assert ((found["verdict"] == "keep") == right).mean() > 0.95
    assert found.loc["images/broken.jpg", "reason"] == "unreadable"

    run = shutil.copytree(run, tmp_path / "run")
    assert "top1" in invoke("train", "--run", run)
    assert json.loads(invoke("evaluate", run / "demo/val.csv", "--run", run, "--json"))["top1"] > 0.95
    stranger = run / "demo/images/tower_crane-0.jpg"
    assert "none of these" in invoke("predict", stranger, "--run", run, "--to", tmp_path / "p.parquet")
    assert list(pd.read_parquet(tmp_path / "p.parquet").columns[:4]) == ["id", "labels", "scores", "known"]


def test_by_default_it_is_a_flow_whose_tasks_the_page_shows_behind_a_secret(_first_contact, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(_first_contact[0].parent / "prefect"))
    with (
        prefect_server.started(with_page=True) as server,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        assert (
            server.why_not_ready() is None
            and "<html"
            in client.get(
                f"{server.address}/login", headers={"Accept": "text/html"}, follow_redirects=True
            ).text
        )
        assert client.post(f"{server.address}/api/flow_runs/filter").status_code == 401
        flows, tasks, logs = (
            client.post(f"{server.address}/api/{kind}/filter", auth=tuple(server.secret.split(":"))).json()
            for kind in ("flow_runs", "task_runs", "logs")
        )
    assert [(flow["name"], flow["state_type"]) for flow in flows] == [("run", "COMPLETED")]
    assert {(task["name"], task["state_type"]) for task in tasks} == {(x.name, "COMPLETED") for x in STAGES}
    by_name = {task["name"]: task for task in tasks}
    assert {edge["id"] for edge in by_name["rerank"]["task_inputs"]["after"]} >= {by_name["neighbors"]["id"]}
    assert any("It wrote graph.parquet, and counted" in line["message"] for line in logs)


@pytest.mark.slow
def test_the_server_ends_with_a_cleaning_that_ended_before_it_was_ready(_first_contact, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(_first_contact[0].parent / "prefect"))
    with prefect_server.started() as server:
        server.process.stdout.close()
    assert server.process.wait(timeout=120) == 0


def test_a_cleaning_goes_on_if_the_server_cannot_start(homonym_run, tmp_path):
    broken = {
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:////no/such/db",
    }
    settings = flags({"runtime.prefect": True, "verdict.keep_above": 0.6})
    done = command("clean", "--run", homonym_run, *settings, env=os.environ | broken)
    assert "goes on without Prefect" in done.stderr and "Manifest:" in done.stdout


@pytest.mark.slow
def test_a_standing_server_shows_the_run_and_its_stages_and_runs_a_deployment(run, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    environment = os.environ | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_UI_ENABLED": "false",
        "DO_NOT_TRACK": "1",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }

    def listed(kind):
        time.sleep(0.3)
        return httpx.post(f"{url}/{kind}/filter", trust_env=False, timeout=60).json()

    def states(kind):
        return {(entry["name"], entry["state_type"]) for entry in listed(kind)}

    with background(
        BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, env=environment
    ):
        wait_for(lambda: listens(port))
        command("clean", "--run", run, *flags({"runtime.prefect": True, "match.top_k": 3}), env=environment)
        assert states("flow_runs") == {("run", "COMPLETED")}
        wait_for(
            lambda: (
                states("task_runs")
                == {
                    (name, "COMPLETED")
                    for name in ("match", "features", "evidence", "answers", "verdict", "report")
                }
            ),
            60,
        )

        parameters = {"run": str(run), "settings": {"match.top_k": 4}}
        script = f"from capro.flows.deploy import clean; clean.serve('nightly', parameters={parameters})"
        with background(sys.executable, "-c", script, cwd=tmp_path, env=environment):
            wait_for(lambda: listed("deployments"))
            deployment = f"{url}/deployments/{listed('deployments')[0]['id']}"
            start = partial(httpx.post, f"{deployment}/create_flow_run", trust_env=False, timeout=60)
            wait_for(lambda: start(json={"name": "served"}).status_code != 503)  # while its database is busy
            wait_for(
                lambda: states("flow_runs") & {("served", end) for end in ("COMPLETED", "FAILED", "CRASHED")}
            )
        assert states("flow_runs") == {("run", "COMPLETED"), ("served", "COMPLETED")}
        assert manifest(run)["anchor_for"].map(len).sum() == 16
        assert ["sailboat" in table["data"] for table in listed("artifacts")] == [True, True]


def test_with_nothing_to_do_no_heavy_library_is_imported(run):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = command("clean", "--run", run, *flags({"runtime.prefect": True}), env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Nothing to do" in done.stdout and "pyarrow" in imported
    assert not imported & {"torch", "prefect", "dask", "faiss", "nltk", "sklearn", "transformers"}


def test_a_mistake_is_a_few_lines_and_no_traceback(tmp_path):
    done = command("clean", tmp_path / "no[bold].csv", "--run", tmp_path / "run", check=False)
    assert (done.returncode, done.stderr) == (
        1,
        f"Error: {tmp_path}/no[bold].csv does not exist. Check the path.\n",
    )


def test_every_command_that_reads_a_run_takes_the_common_options():
    for name, found in get_command(app).commands.items():
        options = {option for parameter in found.params for option in parameter.opts}
        assert "--run" not in options or name == "export-model" or {"--config", "--set"} <= options, name


def test_status_show_and_senses(run):
    (run / "stages/rerank/graph.parquet").unlink()
    status = invoke("status", "--run", run)
    assert "stale: graph.parquet is missing" in status and "stale: waits for rerank" in status
    assert "Next:" not in invoke("stage", "rerank", "--run", run)
    shown = invoke("show", "rerank", "--run", run)
    assert all(part in shown for part in ("120 rows", "neighbors", "list<string>", "edges"))
    assert "duplicate_of" in invoke("show", "manifest", "--run", run)
    assert "top_k changed from 50 to 3" in invoke("status", "--run", run, "--set", "match.top_k=3")
    assert "images.size = 64  (chosen)" in invoke("settings", "--run", run)
    assert re.fullmatch(r"capro \d\S+\n", invoke("--version"))
    with pytest.raises(capro.CaproError, match=r"Only a cleaning can change match\.top_k"):
        invoke("questions", "--run", run, "--set", "match.top_k=3")
    assert "crane,crane.n.05," in invoke("senses", "crane")


@pytest.mark.parametrize("fixture", ["run", "multi_label_run"])
def test_the_closing_table_adds_up_to_its_total_line(fixture, request, monkeypatch):
    run = request.getfixturevalue(fixture)
    if fixture == "run":
        table = run / "scrape/scrape.csv"
        table.write_text(table.read_text() + "images/bird-0.jpg,palm,\nimages/bird-val0.jpg,heron,\n")
    monkeypatch.setattr(printing, "MOST_ROWS", 2)
    shown = invoke("clean", "--run", run)
    rows = np.array(re.findall(r"(?m)^ \S.*?" + r" +(\d+)" * 5 + r"(?: |$)", shown), int)
    total = re.search(r"All (\d+) \w+: (.*)", shown)
    counts = dict(reversed(part.split()) for part in total[2].split(", "))
    assert (rows[:, 1:].sum(axis=1) == rows[:, 0]).all() and "more)" in shown
    assert rows.sum(axis=0).tolist() == [int(total[1]), *(int(counts.get(name, 0)) for name in VERDICTS)]
    assert fixture != "run" or int(total[1]) == len(manifest(run))


def test_predict_counts_its_labels_the_unknown_and_the_unreadable():
    rows = {"labels": [["crane"], ["crane", "iris"], [], []], "problem": [None, None, None, "unreadable"]}
    with out.capture() as shown:
        printing.prediction_summary(pa.table(rows))
    lines = [line.strip().rpartition(" ") for line in shown.get().splitlines()]
    counts = {label.strip(): int(count) for label, _, count in lines if count.isdigit()}
    assert counts == {"crane": 2, "iris": 1, "(none of these)": 1, "(unreadable)": 1}


def test_the_trainer_starts_without_prefect_dask_faiss_or_nltk(homonym_run):
    script = (
        "import runpy, sys;"
        "sys.modules.update(dict.fromkeys(['prefect', 'dask', 'distributed', 'faiss', 'nltk']));"
        "import capro.stages.judge.judge, capro.stages.feedback.select, capro.stages.shared.anchors;"
        "runpy.run_module('capro.train', run_name='__main__')"
    )
    subprocess.run(
        [sys.executable, "-c", script, "--run", homonym_run, "--set", "train.epochs=2"], check=True
    )
    assert (homonym_run / "models/default/weights.safetensors").exists()


@pytest.mark.parametrize("data", ["my scrape.csv", "it's $(odd); `x`.csv"])
def test_make_passes_a_path_as_one_word(data):
    make = ["make", "-ns", "-o", ".venv/.ready", "clean-data", f"DATA={data}", "SET=a.b=1 c.d=2"]
    printed = subprocess.run(make, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    words = shlex.split(printed.replace("\\\n", ""))
    assert words[1:] == ["clean", data, "--run", "runs/default", "--set", "a.b=1", "--set", "c.d=2"]
