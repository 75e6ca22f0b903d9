"""The base of every settings section, and the section that says how to read DATA."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator


@dataclass(frozen=True)
class AtMost:
    """The limit of a setting that is given now. Unlike `le`, it lets a run that remembers more be opened."""

    limit: int


class Section(BaseModel):
    """One table of the settings file. A field's docstring is its entry in docs/settings.md."""

    section: ClassVar[str]
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


LayoutName = Literal[
    "auto", "table", "folders", "img2dataset", "webdataset", "archive", "webvision", "nus-wide"
]


class DataSettings(Section):
    section = "data"

    layout: LayoutName = "auto"
    """How DATA is laid out. `table` covers Hugging Face imagefolder and Parquet."""
    split: str | None = None
    """The split to read. By default `train` for cleaning, and validation or test otherwise."""
    image_root: str | None = None
    """The folder that image paths are relative to, if not the table's."""
    image_column: str | None = None
    """The column of image paths, URLs or bytes, if its name is not a common one."""
    label_column: str | None = None
    """The column of labels, if its name is not a common one."""
    caption_columns: tuple[str, ...] = ()
    """The columns to join into the caption, if their names are not common ones."""
    id_column: str | None = None
    """The column of ids, if it is not called `id`."""
    encoding: str = "utf-8"
    """The encoding of text tables that are not UTF-8 and have no byte-order mark."""
    unlabelled: Literal["drop", "mine"] = "drop"
    """What becomes of rows without a label. `mine` sorts them into the classes, and drops what fits none."""
    multi_label: bool | None = None
    """Whether an image may belong to several classes. By default, the share of such rows decides."""
    max_failures: float = Field(0.5, ge=0, le=1)
    """Stop early if a larger share of the images cannot be read."""

    _inherited: frozenset[str] = PrivateAttr(frozenset())

    @field_validator("caption_columns", mode="before")
    @classmethod
    def _from_flag(cls, value: object) -> object:
        return tuple(re.findall(r"[^][,'\"]+", value.replace(", ", ","))) if isinstance(value, str) else value

    def for_held_out(self) -> "DataSettings":
        """What carries over from a scrape to its validation set: names, but not places."""
        places = {"layout": "auto", "split": None, "image_root": None, "unlabelled": "drop"}
        return self.model_copy(update=places).inheriting(self.model_fields_set)

    def inheriting(self, names: Iterable[str]) -> "DataSettings":
        """A copy in which these settings were chosen for other data, and so may not fit."""
        copy = self.model_copy()
        copy._inherited = frozenset(names)
        return copy

    def is_inherited(self, name: str) -> bool:
        return name in self._inherited
