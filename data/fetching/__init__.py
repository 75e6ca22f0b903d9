"""Downloading images by their URLs, each into a file of its own, so that a stopped download goes on."""

import codecs
import hashlib
import re
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from ..images.locations import Location
from ..settings import AtMost, Section
from ..tables import parts_of
from .headers import Header


class FetchSettings(Section):
    section = "fetch"

    allow_private: bool = False
    """Fetch from loopback and private addresses too."""
    per_host: Annotated[int, AtMost(4096)] = Field(64, ge=1)
    """Downloads at a time from one host."""
    timeout: Annotated[float, AtMost(3600)] = Field(10, gt=0)
    """Seconds to wait for a connection or for more data. A whole download may take twelve times as long."""
    retries: int = Field(2, ge=0, le=10)
    """Further tries after a transient error, each after a longer pause."""
    rounds: Annotated[int, AtMost(1000)] = Field(3, ge=1)
    """The number of cleanings that try a URL whose errors are transient. Raise it to try those again."""
    headers: tuple[str, ...] = ()
    """Each as `Name: value`, joined by a vertical bar. Write a secret as `HOST Name: $VARIABLE`."""

    @field_validator("headers", mode="before")
    @classmethod
    def _from_flag(cls, value: object) -> object:
        if isinstance(value, dict):
            return [f"{name}: {text}" for name, text in value.items()]
        return parts_of(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _headers_hold_no_secret(self) -> Self:
        for header in self.headers:
            Header.of(header)
        return self


class Failure(NamedTuple):
    cause: str
    may_pass: bool = False
    is_by_setting: bool = False
    """Whether other settings could let it through."""
    was_tried: bool = True


def file_of(url: str) -> str:
    """Within the folder of downloads. No part of the URL becomes part of a path."""
    name = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:32]
    return f"{name[:3]}/{name[3:]}"


def is_download(file: str) -> bool:
    """Whether its name is one that `file_of` gives."""
    return bool(re.search(r"[\\/][\da-f]{3}[\\/][\da-f]{29}$", file))


def public_name(location: Location) -> str:
    """That of a download is a hash of its whole URL, from which a short password could be guessed."""
    return "" if is_download(location.file or "") else location.name


def is_fetched(url: str, folder: Path) -> bool:
    try:
        with (folder / file_of(url)).open("rb") as file:
            return may_be_image(file.read(64))
    except FileNotFoundError:
        return False


def may_be_image(start: bytes) -> bool:
    """Whether these first bytes are not nothing, a web page or JSON."""
    return start.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in (b"", b"<", b"{")
