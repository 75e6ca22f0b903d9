"""What a run writes down about itself: run.json, and the record beside each finished stage's files."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from .artifacts import column_digests
from .files import digest_file, stamp, write_text

FORMAT = 3
RECORD = "record.json"


class Remembered(BaseModel):
    """Where one of the user's files was. The run may since have moved, alone or together with it."""

    path: str
    from_run: str


class Description(BaseModel):
    """run.json."""

    format: int = FORMAT
    place: str
    """Where the run was when this was written."""
    inputs: dict[str, Remembered]
    """Under the names of `Inputs.by_name`."""
    settings: dict[str, dict[str, Any]]
    """Those that the user chose, by section."""


class FileRecord(BaseModel):
    stamp: str
    digests: dict[str, str]
    """One for each column of a Parquet file, or one for the whole of another file."""

    @classmethod
    def of(cls, path: Path) -> "FileRecord":
        digests = column_digests(path) if path.suffix == ".parquet" else {"": digest_file(path)}
        return cls(stamp=stamp(path), digests=digests)

    def fault(self, path: Path) -> str | None:
        """The file is read only if its stamp differs, as it does in a copied run."""
        if not path.exists():
            return f"{path.name} is missing"
        try:
            if stamp(path) == self.stamp or FileRecord.of(path).digests == self.digests:
                return None
        except (pa.ArrowException, OSError, ValueError, KeyError):
            pass
        return f"{path.name} is cut off or altered"


class Record(BaseModel):
    format: int = FORMAT
    key: str
    settings: dict[str, Any]
    chosen: list[str]
    """The names of those settings that the user chose."""
    inputs: dict[str, Any]
    """Digests of what the stage read. A table's column has a name such as `ingest/rows.caption`."""
    files: dict[str, FileRecord]
    counts: dict[str, Any]
    warnings: list[str]
    seconds: float
    finished: str

    @property
    def columns_read(self) -> dict[str, Any]:
        return {name: value for name, value in self.inputs.items() if "/" in name}

    def write(self, folder: Path) -> None:
        write_text(folder / RECORD, self.model_dump_json(indent=2) + "\n")
