"""A migration's folder, and the run as it reads with the files that are there so far."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...pipeline import artifacts
from ...pipeline.files import write_json
from ...pipeline.records import RECORD, FileRecord, Record
from ...pipeline.run import Run
from ...pipeline.tables import Table


@dataclass(frozen=True)
class Draft:
    run: Run
    folder: Path

    def new(self, file: Path) -> Path:
        """Where to write in place of one of the run's files."""
        return self.folder / file.relative_to(self.run.path)

    def read_json(self, file: Path) -> Any:
        """None for a file that is missing or damaged."""
        try:
            return json.loads(self.run.found(file).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write_json(self, file: Path, value: Any) -> None:
        write_json(self.new(file), value)

    def write_record(self, stage: str, record: Record) -> None:
        record.write(self.new(self.run.stage(stage) / RECORD).parent)

    def write_table(self, table: Table, rows: pa.Table) -> None:
        """Its stage must have a record. Those of the stages that read it go on naming it."""
        record, file = self.run.stored_record(table.stage), self.run.stage_file(table.stage, table.file_name)
        assert record is not None
        before = self.run.digests(table)
        artifacts.write_table(self.new(file), rows)
        record.files[file.name] = after = FileRecord.of(self.new(file))
        self.write_record(table.stage, record)
        for stage in self.stages():
            if reader := self.run.stored_record(stage):
                for column, digest in before.items():
                    if reader.inputs.get(f"{table}.{column}") == digest != after.digests[column]:
                        reader.inputs[f"{table}.{column}"] = after.digests[column]
                        self.write_record(stage, reader)

    def stages(self) -> list[str]:
        folders = (self.run.stages, self.new(self.run.stages))
        return sorted({file.parent.name for folder in folders for file in folder.glob(f"[!.]*/{RECORD}")})
