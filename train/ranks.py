"""Starting a training process on each GPU of this machine."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.errors import CaproError

MEETING_PLACE = "CAPRO_MEETING_PLACE"
"""The ranks find each other through a private file, where `torchrun` would open a port."""


def is_a_rank() -> bool:
    return "WORLD_SIZE" in os.environ


def run_ranks(count: int, arguments: Sequence[str]) -> None:
    """Run `python -m capro.train` that many times. If one fails the others would wait, so they are ended."""
    with TemporaryDirectory(prefix="capro-") as folder:
        shared = {"WORLD_SIZE": str(count), MEETING_PLACE: Path(folder, "ranks").as_uri()}
        if sys.platform == "linux":
            shared |= {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
        ranks = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", "capro.train", *arguments],
                env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(count)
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
