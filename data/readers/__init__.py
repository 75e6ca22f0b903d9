"""The layouts that DATA may have. A reader yields one `Sample` for each input row."""

from ..errors import CaproError
from . import folders, img2dataset, nuswide, table, tars, webvision
from .base import Layout, Sample, Source

__all__ = ["Sample", "Source", "layout_of"]

# The most particular first: img2dataset's output also holds tars, tables and folders.
_LAYOUTS = {
    "webvision": webvision.LAYOUT,
    "nus-wide": nuswide.LAYOUT,
    "img2dataset": img2dataset.LAYOUT,
    "webdataset": tars.LAYOUT,
    "table": table.LAYOUT,
    "folders": folders.LAYOUT,
}


def layout_of(source: Source) -> Layout:
    if not source.path.exists():
        raise CaproError(f"{source.path} does not exist. Check the path.")
    if source.settings.layout != "auto":
        return _LAYOUTS[source.settings.layout]
    if source.path.is_file() and folders.LAYOUT.recognises(source):
        return folders.LAYOUT
    for layout in _LAYOUTS.values():
        if layout.recognises(source):
            return layout
    raise CaproError(f"{source.path} holds no images, tars or tables of images. Check the path.")
