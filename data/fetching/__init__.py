"""Downloading images by their URLs, each into a file of its own, so that a stopped download goes on."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from ..settings import Section


class FetchSettings(Section):
    section = "fetch"

    allow_private: bool = False
    """Fetch from loopback and private addresses too."""
    connections: int = Field(256, ge=1, le=4096)
    """Downloads at a time."""
    per_host: int = Field(64, ge=1)
    """Downloads at a time from one host."""
    timeout: float = Field(10, gt=0)
    """Seconds to wait for a connection or for more data. A whole download may take twelve times as long."""
    max_megabytes: float = Field(64, gt=0, le=512)
    """A larger file is not fetched."""
    retries: int = Field(2, ge=0, le=10)
    """Further tries, each after a longer pause, when a failure may pass."""
    rounds: int = Field(3, ge=1)
    """The number of cleanings that try a URL whose failures may pass. Raise it to try those again."""


class Failure(NamedTuple):
    cause: str
    may_pass: bool = False
    is_by_setting: bool = False
    """Whether other settings could let it through."""


def file_of(url: str) -> str:
    """Within the folder of downloads. No part of the URL becomes part of a path."""
    name = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:32]
    return f"{name[:3]}/{name[3:]}"


def is_fetched(url: str, folder: Path) -> bool:
    return (folder / file_of(url)).exists()
