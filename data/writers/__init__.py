"""A cleaned set in the layouts that other tools read."""

from collections.abc import Callable
from pathlib import Path

from . import fiftyone, layouts
from .collection import Collection

WRITERS: dict[str, Callable[[Collection, Path], None]] = {
    "imagefolder": layouts.imagefolder,
    "webdataset": layouts.webdataset,
    "parquet": layouts.parquet,
    "csv": layouts.csv,
    "fiftyone": fiftyone.write,
}
