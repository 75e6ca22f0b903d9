"""Real processes, really killed."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import capro
from capro.pipeline.records import Record
from capro.pipeline.run import Run
from helpers import BIN, assert_same_manifest, background, free_port, listens, manifest, wait_for

SMALL_SHARDS = {"runtime.shard_size": 2, "runtime.batch_size": 2}


def shards(run):
    return len(list(run.glob("cache/encode-images/*/*.parquet")))


@pytest.fixture
def unbroken(run, tmp_path):
    """A finished copy of `run`, which is itself emptied."""
    capro.run_stage("encode-images", run=run, force=True, settings=SMALL_SHARDS)
    capro.clean(run=run)
    copy = shutil.copytree(run, tmp_path / "unbroken")
    for name in ("stages", "cache"):
        shutil.rmtree(run / name)
    return copy


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on_from_its_shards(run, unbroken, stop):
    with background(BIN / "capro", "clean", "--run", run, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: shards(run) >= 2)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(capro.CaproError, match=f"in use by process {process.pid}"):
            capro.clean(run=run)
        process.send_signal(stop)
        process.send_signal(signal.SIGCONT)
        said = process.communicate(timeout=60)[1]
    assert process.returncode != 0 and "Traceback" not in said
    assert stop == signal.SIGKILL or "goes on from here" in said
    done = shards(run)
    capro.clean(run=run)
    counts = Record.read(Run.at(run), "encode-images").counts
    assert 0 < counts["encoded"] <= counts["images"] - 2 * done + 1
    assert_same_manifest(run, unbroken)


def test_a_cluster_gives_the_local_manifest_though_a_worker_dies(run, unbroken, tmp_path):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [BIN / "dask", "worker", address, "--nthreads", "1", "--no-nanny", *local]
    with (
        background(BIN / "dask", "scheduler", "--port", port, *local, cwd=tmp_path),
        background(*worker, cwd=tmp_path) as doomed,
        background(*worker, cwd=tmp_path),
        ThreadPoolExecutor() as pool,
    ):
        wait_for(lambda: listens(port))
        cleaning = pool.submit(capro.clean, run=run, until="verdict", settings={"runtime.scheduler": address})
        wait_for(lambda: shards(run) >= 2 or cleaning.done())
        os.kill(doomed.pid, signal.SIGKILL)
        assert "neighbors" in cleaning.result(timeout=240)
    found, expected = manifest(run), manifest(unbroken)
    assert found[["verdict", "reason"]].equals(expected[["verdict", "reason"]])
    assert found["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-3, nan_ok=True)
