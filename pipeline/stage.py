"""What a stage is, and what it is given."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..data.classes.regrouping import Regrouping
from ..data.settings import Section
from . import artifacts, matrices, tables
from .inputs import Inputs
from .run import Run
from .runtime import RuntimeSettings
from .tables import Table

S = TypeVar("S", bound=Section)
Counts = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A run folder with the inputs and settings that it should reflect."""

    run: Run
    inputs: Inputs
    sections: Mapping[str, Section]
    answered: Callable[[], pa.Table] = tables.ANSWERED.empty_table
    """The rows that a person has answered for. `ingest` opens them, whatever their labels."""
    regroupings: Callable[[Run], list[Regrouping]] = lambda run: []
    """The renamings, merges and splits that a person has made."""
    check_classes: Callable[["Job", pa.Table, pa.Table], None] = lambda job, classes, rows: None
    """It refuses new classes and rows in which the classes of a person's answers cannot be found."""

    def settings(self, kind: type[S]) -> S:
        found = self.sections[kind.section]
        assert isinstance(found, kind)
        return found

    @property
    def runtime(self) -> RuntimeSettings:
        return self.settings(RuntimeSettings)


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    compute: Callable[["Context"], Counts]
    settings: Sequence[type[Section]] = ()
    """The sections that shape its result."""
    reads: Mapping[Table, Sequence[str]] = field(default_factory=dict)
    """The columns that it reads, by table. It is given no others, so its key misses nothing."""
    spares: Callable[[Job], Sequence[str]] = lambda job: ()
    """Stages among those that it reads which, with this job's settings, need not run before it."""
    outside: Callable[[Job], dict[str, Any]] = lambda job: {}
    """Digests of what it reads outside the run, such as a model, each under a phrase for `capro status`."""
    outdated: Callable[[Job], str | None] = lambda job: None
    """A reason to run again that only its own last result can reveal."""
    superseded: Callable[[Job], str | None] = lambda job: None
    """A change of the user's after which its last result must not be used."""
    warm_up: Callable[[Job], object] | None = None
    """Loads its model. In a first cleaning that is done while earlier stages run."""
    uses_network: bool = False
    """Then a flow tries it again after a transient error."""
    version: int = 1
    """Raise this when the same inputs should give another result."""

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(table.stage for table in self.reads))


@dataclass(frozen=True)
class Context:
    """One stage's view of a job while it runs."""

    job: Job
    stage: Stage
    out: Path
    """Its files go here, and replace the last result only once all are written."""

    def settings(self, kind: type[S]) -> S:
        assert kind in self.stage.settings, f"{self.stage.name} does not declare [{kind.section}]"
        return self.job.settings(kind)

    def read(self, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        declared = self.stage.reads[table]
        assert set(columns or ()) <= set(declared), f"{self.stage.name} does not declare {columns}"
        return self.job.run.read(table, columns or declared)

    def read_parts(self, table: Table) -> Iterator[pa.Table]:
        return self.job.run.read_parts(table, self.stage.reads[table])

    def vectors(self, table: Table, ids: pa.ChunkedArray) -> np.ndarray:
        assert table in self.stage.reads, f"{self.stage.name} does not declare {table}"
        return matrices.read_vectors(self.job.run.file(table), ids, self.out)

    def write(self, table: Table, rows: pa.Table | Mapping[str, Any]) -> None:
        found = rows if isinstance(rows, pa.Table) else pa.table(rows)
        more = [
            column for column in found.schema if table.has_more_columns and column.name not in table.columns
        ]
        artifacts.write_parts(self.out / table.file_name, pa.schema([*table.schema, *more]), [found])

    def write_parts(self, table: Table, parts: Iterable[pa.Table]) -> None:
        artifacts.write_parts(self.out / table.file_name, table.schema, parts)
