"""The folders that a run's paths are shown relative to."""

from pathlib import Path

from ..run import Run


def roots_of(run: Run) -> list[Path]:
    """Those of its data and its images, and its own."""
    roots = [place if place.is_dir() else place.parent for place in run.inputs().places]
    image_root = run.settings().get("data", {}).get("image_root")
    return [*roots, run.path, *([Path(image_root).expanduser()] if image_root else [])]
