"""The small files that stand beside an image and say what it is."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from ..images.locations import BadImage, Location
from ..tables import labels_of
from .base import Source

MAX_SIDECAR = 2**20
"""Bytes. A longer text is cut, and a longer JSON file is passed over and counted."""
_TEXTS = ("txt", "caption", "text", "TXT")
_OBJECTS = ("json", "info.json", "JSON")


class Described(NamedTuple):
    labels: list[str]
    caption: str
    own: dict[str, Any]


def describe(source: Source, stems: list[str], find: Callable[[str], Location | None]) -> Described:
    """`stems` are the names that a sidecar may share with the image, the most exact first."""

    def first(suffixes: tuple[str, ...]) -> Location | None:
        return next(filter(None, (find(f"{stem}.{suffix}") for stem in stems for suffix in suffixes)), None)

    sidecar = first(_OBJECTS)
    metadata = parse_json(_text(sidecar)) if sidecar else None
    if sidecar and metadata is None:
        source.notes.left_out["it is a sidecar that is damaged, or over 1 MiB"].append(str(sidecar))
    labels, caption, own = source.describe(metadata)
    return Described(
        labels or labels_of(_text(first(("cls",)))), _text(first(_TEXTS)).strip() or caption, own
    )


def parse_json(text: str) -> object:
    """None if it is damaged, since the image still has its worth."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _text(sidecar: Location | None) -> str:
    try:
        return sidecar.start(MAX_SIDECAR).decode("utf-8-sig", "replace") if sidecar else ""
    except BadImage:
        return ""
