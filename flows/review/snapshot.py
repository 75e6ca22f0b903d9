"""A run's tables in memory, where they stay whole while a new cleaning goes on."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...data.errors import CaproError
from ...pipeline import artifacts, matrices, tables
from ...pipeline.run import Run
from ...stages import prototypes, sight
from ...stages.dedupe import poor
from ...stages.evidence import stored
from ...stages.feedback import ties
from ...stages.feedback.store import Store
from ...stages.judge.outcomes import is_kept

_MOST_BEST = 24
_TABLES: dict[tables.Table, list[str] | None] = {
    tables.ROWS: [*ties.ROW_COLUMNS, "image", "caption", "is_trusted", *poor.COLUMNS],
    tables.CLASSES: ["name", "multi_label"],
    tables.MEANINGS: ["synset", "definition", "unlike", "medium"],
    tables.CANDIDATES: ["id", "labels"],
    tables.DROPPED: ["id", "reason", "duplicate_of"],
    tables.PROTOTYPES: ["role", "text"],
    **stored.READS,
    tables.PAIRS: None,  # with the part of each family of features
}


class Cleaning:
    """What a cleaning stores and no answer changes."""

    def __init__(self, run: Run) -> None:
        self.version = self.stored_version(run)
        self._tables = {name: run.read(name, columns).combine_chunks() for name, columns in _TABLES.items()}
        self.rows = self._tables[tables.ROWS]
        self.pairs = self._tables[tables.PAIRS]
        self.names: list[str] = self._tables[tables.CLASSES]["name"].to_pylist()
        self.multi_label: bool = self._tables[tables.CLASSES]["multi_label"][0].as_py()
        self.definitions = prototypes.definition_rows(self._tables[tables.PROTOTYPES])["text"].to_pylist()
        self.embeddings = stored.read_embeddings(self.read)
        self.image_of_row = artifacts.positions(self.rows["id"], self._tables[tables.LOOKS]["id"])
        """The row of `embeddings`, or -1."""
        self.has_sight = sight.table_of_vectors(run) is not None
        self.flaws = poor.flaws(self.rows, poor.USUAL)
        self._ids = pd.Index(self.rows["id"].to_pandas())

    @staticmethod
    def stored_version(run: Run) -> list[Any]:
        records = (run.record(table.stage) for table in _TABLES)
        return [record and record.key for record in records]

    def read(self, table: tables.Table, columns: list[str]) -> pa.Table:
        return self._tables[table].select(columns)

    @staticmethod
    def vectors(run: Run, table: tables.Table, ids: pa.ChunkedArray) -> np.ndarray:
        """They are too large to keep, so they are read when they are needed."""
        return matrices.read_vectors(run.file(table), ids, Path(tempfile.gettempdir()))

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
        record = run.record("verdict")
        assert record is not None
        self.version = record.key
        self.labels = run.read(tables.LABELS)
        self.classes = run.read(tables.CLASS_SUMMARY).to_pylist()
        columns = ["verdict", "labels", "added_labels", "reason", "explanation", "score"]
        self.manifest = run.read(tables.MANIFEST, columns)
        store = Store(run)
        name_of = store.lineage().name_of
        last = {(answer.id, name_of(answer.class_id)): answer.action for answer in store.answers()}
        self.refused = [pair for pair, action in last.items() if action == "drop"]
        """Each an id and a label, which may be empty. A refused suggestion has no verdict to show it."""

    @cached_property
    def row_of_pair(self) -> np.ndarray:
        """For each row of `labels`, its row of the manifest."""
        return artifacts.positions(self.labels["id"], self.cleaning.rows["id"])

    @cached_property
    def best_rows(self) -> dict[str, list[int]]:
        """For each class, the rows of its best kept images."""
        pairs = self.labels.select(["label", "score"]).to_pandas().assign(row=self.row_of_pair)
        best = pairs[is_kept(self.labels["verdict"])].sort_values("score", ascending=False, kind="stable")
        return dict(best.groupby("label").head(_MOST_BEST).groupby("label")["row"].agg(list))
