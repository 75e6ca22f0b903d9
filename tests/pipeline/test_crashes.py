"""Real processes, really killed."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from distributed import Client

import capro
from capro.pipeline.run import Run
from helpers import BIN, assert_same_manifest, background, free_port, listens, manifest, wait_for

SHARD = 4
SMALL_SHARDS = {"runtime.shard_size": SHARD, "runtime.batch_size": SHARD}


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


def test_a_stopped_run_goes_on_from_its_shards(run, unbroken):
    done, cleaning = 0, [BIN / "capro", "clean", "--run", run, "--until", "dedupe"]
    for stop in (signal.SIGKILL, signal.SIGINT):
        with background(*cleaning, stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda done=done: shards(run) >= done + 2)
            process.send_signal(signal.SIGSTOP)
            if stop == signal.SIGKILL:
                with pytest.raises(capro.CaproError, match=f"in use by process {process.pid}"):
                    capro.clean(run=run)
            process.send_signal(stop)
            process.send_signal(signal.SIGCONT)
            said = process.communicate(timeout=60)[1]
        assert process.returncode != 0 and "Traceback" not in said
        assert stop == signal.SIGKILL or "goes on from here" in said
        done = shards(run)
    capro.clean(run=run)
    counts = Run.at(run).record("encode-images").counts
    assert 0 < counts["encoded"] <= counts["images"] - SHARD * (done - 1)
    assert_same_manifest(run, unbroken)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, a client, and two workers that are held to one thread, as by a nanny."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [BIN / "dask", "worker", address, "--nthreads", "2", "--no-nanny", *local]
    options = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}}
    with (
        background(BIN / "dask", "scheduler", "--port", port, *local, **options),
        background(*worker, **options) as first,
        background(*worker, **options) as second,
    ):
        wait_for(lambda: listens(port))
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, (first, second)


@pytest.mark.slow
def test_a_cluster_gives_the_local_manifest_though_a_worker_dies(run, unbroken, homonym_run, cluster, caplog):
    address, client, (doomed, _) = cluster

    def on_a_machine_with_two_gpus():
        from unittest import mock

        import torch

        from capro.pipeline.devices import pick_device

        with (
            mock.patch("capro.pipeline.devices._usable", lambda: [0, 1]),
            mock.patch("torch.cuda.device_count", lambda: 2),
        ):
            return pick_device("auto"), pick_device("cuda:1"), torch.get_num_threads()

    asked = [client.submit(on_a_machine_with_two_gpus, workers=w, pure=False) for w in client.nthreads()]
    assert sorted(client.gather(asked)) == [("cuda:0", "cuda:1", 2), ("cuda:1", "cuda:1", 2)]

    with ThreadPoolExecutor() as pool:
        cleaning = pool.submit(capro.clean, run=run, until="verdict", settings={"runtime.scheduler": address})
        wait_for(lambda: shards(run) >= 2 or cleaning.done())
        os.kill(doomed.pid, signal.SIGKILL)
        assert "neighbors" in cleaning.result(timeout=240)
    found, expected = manifest(run), manifest(unbroken)
    assert found[["verdict", "reason"]].equals(expected[["verdict", "reason"]])
    assert found["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-3, nan_ok=True)

    # A restart cancels every task. Here the scheduler does that to those of the next client.
    def restart(dask_scheduler):
        for other in dask_scheduler.clients.values():
            dask_scheduler.stimulus_cancel(
                [task.key for task in other.wants_what], other.client_key, True, "restart", ""
            )

    shutil.rmtree(run / "cache/encode-images")
    with ThreadPoolExecutor() as pool:
        encoding = pool.submit(capro.run_stage, "encode-images", run=run, force=True)
        wait_for(lambda: shards(run) >= 2 or encoding.done())
        client.run_on_scheduler(restart)
        encoding.result(timeout=240)
    assert "so they are sent again" in caplog.text and shards(run) == shards(unbroken)

    tables = []
    for scheduler in ("default", address):
        settings = {"neighbors.search": "approximate", "runtime.scheduler": scheduler, **SMALL_SHARDS}
        capro.run_stage("neighbors", run=homonym_run, force=True, settings=settings)
        tables.append(pq.read_table(homonym_run / "stages/neighbors/neighbors.parquet"))
    assert tables[0] == tables[1] and Run.at(homonym_run).record("neighbors").counts["recall"] >= 0.9

    def loaded():
        from capro.pipeline import shards

        return {load.__name__ for load in shards._loaded}

    (held,) = client.run(loaded).values()
    assert "load_image_encoder" in held and "_Searcher" not in held
