"""What a stage is, and what it is given."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..data.settings import Section
from . import artifacts, matrices
from .run import Inputs, Run
from .runtime import RuntimeSettings

S = TypeVar("S", bound=Section)
Counts = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """A run folder with the inputs and settings that it should reflect."""

    run: Run
    inputs: Inputs
    sections: Mapping[str, Section]
    memo: dict[str, Any] = field(default_factory=dict, compare=False)
    """What one stage has worked out from the user's files, and the next needs too."""

    def settings(self, kind: type[S]) -> S:
        found = self.sections[kind.section]
        assert isinstance(found, kind)
        return found

    @property
    def runtime(self) -> RuntimeSettings:
        return self.settings(RuntimeSettings)


@dataclass(frozen=True)
class Stage:
    name: str
    compute: Callable[["Context"], Counts]
    settings: Sequence[type[Section]] = ()
    """The sections that shape its result."""
    reads: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns that it reads, by artifact. It is given no others, so its key misses nothing."""
    spares: Callable[[Job], Sequence[str]] = lambda job: ()
    """Stages among those that it reads which, with this job's settings, need not run before it."""
    outside: Callable[[Job], dict[str, Any]] = lambda job: {}
    """Digests of what it reads outside the run, each under a phrase for `capro status`."""
    models: Callable[[Job], dict[str, Any]] = lambda job: {}
    """The same for the revisions of its models. Finding one may need the network."""
    outdated: Callable[[Job], str | None] = lambda job: None
    """A reason to run again that only its own last result can reveal."""
    unfinished: Callable[[Job], str | None] = lambda job: None
    """A reason to run again that leaves its last result good for use."""
    prepare: Callable[[Job], Any] = lambda job: None
    """Checks the user's input before anything slow starts. The result is `Context.prepared`."""
    publishes: Sequence[str] = ()
    """Files that belong at the top of the run folder."""
    version: int = 1
    """Raise this when the same inputs should give another result."""

    @property
    def needs(self) -> list[str]:
        return list(dict.fromkeys(artifact.partition("/")[0] for artifact in self.reads))

    def file(self, run: Run, name: str) -> Path:
        """A file that an earlier release did not publish is found where that release left it."""
        own = run.stage(self.name) / name
        return run.path / name if name in self.publishes and not own.exists() else own


@dataclass(frozen=True)
class Context:
    """One stage's view of a job while it runs."""

    job: Job
    stage: Stage
    sources: Mapping[str, Path]
    out: Path
    """Its files go here, and replace the last result only once all are written."""
    prepared: Any

    def settings(self, kind: type[S]) -> S:
        assert kind in self.stage.settings, f"{self.stage.name} does not declare [{kind.section}]"
        return self.job.settings(kind)

    def read(self, artifact: str, columns: Sequence[str] | None = None) -> pa.Table:
        declared = self.stage.reads[artifact]
        assert set(columns or ()) <= set(declared), f"{self.stage.name} does not declare {columns}"
        return artifacts.read_table(self.sources[artifact], columns or declared)

    def read_parts(self, artifact: str) -> Iterator[pa.Table]:
        return artifacts.read_parts(self.sources[artifact], self.stage.reads[artifact])

    def vectors(self, artifact: str, ids: pa.ChunkedArray) -> np.ndarray:
        return matrices.read_vectors(self.sources[artifact], ids, self.out)

    def write(self, name: str, schema: pa.Schema, rows: pa.Table | Mapping[str, Any]) -> None:
        table = rows if isinstance(rows, pa.Table) else pa.table(rows, schema=schema)
        self.write_parts(name, schema, [table])

    def write_parts(self, name: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        artifacts.write_parts(self.out / f"{name}.parquet", schema, parts)
