"""Files from Debian's packages, without installing them and without root."""

import subprocess
from collections.abc import Sequence
from pathlib import Path


def unpack_packages(names: Sequence[str], scratch: Path) -> Path:
    """Download packages into `scratch`, and return the folder that stands for `/` in them."""
    scratch = scratch.resolve()
    (scratch / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
    subprocess.run(
        [*apt, "update"], capture_output=True, check=False, timeout=300
    )  # One source may be enough.
    subprocess.run([*apt, "download", *names], cwd=scratch, capture_output=True, check=True, timeout=1800)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, scratch / "root"], capture_output=True, check=True)
    return scratch / "root"
