"""A run's tables in memory, where they stay whole while a new cleaning goes on."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...data.errors import CaproError
from ...data.images.locations import LOCATION_COLUMNS
from ...pipeline import artifacts
from ...pipeline.records import Record
from ...pipeline.run import Run
from ...stages import prototypes
from ...stages.evidence import tables

_TABLES: dict[str, list[str] | None] = {
    "ingest/rows": ["id", "caption", "content", "labels", *LOCATION_COLUMNS],
    "ingest/classes": ["name", "multi_label"],
    "mine/images": ["id", "labels"],
    "dedupe/dropped": ["id", "reason", "duplicate_of"],
    "prototypes/prototypes": ["role", "text"],
    "sight/vectors": ["id"],
    **tables.READS,
    "evidence/pairs": None,  # All that it has. A run may have been cleaned before a witness was added.
}


class Cleaning:
    """What a cleaning stores and no answer changes."""

    def __init__(self, run: Run) -> None:
        self.version = self.stored_version(run)
        self._tables = {name: run.read(name, columns).combine_chunks() for name, columns in _TABLES.items()}
        self.rows = self._tables["ingest/rows"]
        self.pairs = self._tables["evidence/pairs"]
        self.names: list[str] = self._tables["ingest/classes"]["name"].to_pylist()
        self.multi_label: bool = self._tables["ingest/classes"]["multi_label"][0].as_py()
        self.definitions = prototypes.definition_rows(self._tables["prototypes/prototypes"])[
            "text"
        ].to_pylist()
        self.looks = tables.read_looks(self.read)
        self.image_of_row = artifacts.positions(self.rows["id"], self._tables["evidence/looks"]["id"])
        """The row of `looks`, or -1."""
        self.has_sight = len(self._tables["sight/vectors"]) > 0
        self._ids = pd.Index(self.rows["id"].to_pandas())

    @staticmethod
    def stored_version(run: Run) -> list[Any]:
        records = (Record.read(run, artifact.partition("/")[0]) for artifact in _TABLES)
        return [record and record.key for record in records]

    def read(self, artifact: str, columns: list[str]) -> pa.Table:
        return self._tables[artifact].select(columns)

    def row_of(self, id_: str) -> int:
        if id_ not in self._ids:
            raise CaproError(f"The run has no row with the id '{id_}'.")
        return int(self._ids.get_loc(id_))

    def class_of(self, name: str) -> int:
        if name not in self.names:
            raise CaproError(f"The run has no class '{name}'.")
        return self.names.index(name)


class Snapshot:
    """The verdicts at one moment, with the cleaning that they came from. The caller holds the run's lock."""

    def __init__(self, run: Run, earlier: "Snapshot | None") -> None:
        is_same = earlier is not None and earlier.cleaning.version == Cleaning.stored_version(run)
        self.cleaning: Cleaning = earlier.cleaning if earlier and is_same else Cleaning(run)
        record = Record.read(run, "verdict")
        assert record is not None
        self.version = record.key
        self.labels = artifacts.read_table(run.path / "labels.parquet")
        self.classes = artifacts.read_table(run.path / "classes.parquet").to_pylist()
        columns = ["verdict", "labels", "explanation"]
        self.manifest = artifacts.read_table(run.path / "manifest.parquet", columns)

    @cached_property
    def row_of_pair(self) -> np.ndarray:
        """For each row of `labels`, its row of the manifest."""
        return artifacts.positions(self.labels["id"], self.cleaning.rows["id"])
