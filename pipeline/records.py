"""The record that a finished stage leaves beside its files."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from .artifacts import column_digests
from .files import digest_file, stamp, write_text
from .run import Run

_NAME = "record.json"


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
    key: str
    settings: dict[str, Any]
    inputs: dict[str, Any]
    files: dict[str, FileRecord]
    counts: dict[str, Any]
    warnings: list[str]
    seconds: float
    finished: str

    @classmethod
    def read(cls, run: Run, stage: str) -> "Record | None":
        try:
            return cls.model_validate_json((run.stage(stage) / _NAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    @staticmethod
    def remove(run: Run, stage: str) -> None:
        (run.stage(stage) / _NAME).unlink(missing_ok=True)

    def write(self, run: Run, stage: str) -> None:
        write_text(run.stage(stage) / _NAME, self.model_dump_json(indent=2) + "\n")
