"""Starting a training process on each GPU of this machine."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.errors import CaproError
from ..pipeline import devices, workers

MEETING_PLACE = "CAPRO_MEETING_PLACE"
"""The ranks find each other through a private file, where `torchrun` would open a port."""


def is_a_rank() -> bool:
    return "WORLD_SIZE" in os.environ


def on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("WORLD_SIZE") or 1)


def run_ranks(gpus: Sequence[int], cores: int, arguments: Sequence[str]) -> None:
    """Run `python -m capro.train` for each GPU. If one fails the others would wait, so they are ended."""
    with TemporaryDirectory(prefix="capro-") as folder:
        shared = {"WORLD_SIZE": str(len(gpus)), MEETING_PLACE: Path(folder, "ranks").as_uri()}
        shared |= devices.handed_on(gpus) | workers.thread_limits(max(cores // len(gpus), 1))
        if sys.platform == "linux":
            shared |= {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
        ranks = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", "capro.train", *arguments],
                env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(len(gpus))
        ]
        try:
            while None in (codes := [rank.poll() for rank in ranks]) and not any(codes):
                time.sleep(0.2)
        finally:
            for rank in ranks:
                rank.kill()
                rank.wait()
    if any(codes):
        raise CaproError("A training process failed, as it says above. The same command goes on from here.")
