"""Asking a person, and taking their answers. Nothing here loads a model or starts a flow."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..data.corrections import Correction, open_corrections, read_corrections, with_known_classes
from ..data.errors import CaproError, some
from ..data.privacy import public_ids
from ..data.settings import DataSettings
from ..data.tables.memory import is_in_memory
from ..pipeline import artifacts, formats, tables
from ..pipeline.display.roots import roots_of
from ..pipeline.files import InUse
from ..pipeline.run import Run
from ..pipeline.runner import Pipeline
from ..pipeline.settings import build
from ..stages import verdict
from ..stages.evidence.stored import Read, read_judge
from ..stages.judge.questions import choose
from ..stages.verdict import answering, changes, store, taken
from . import notices
from .config import remembered_pipeline
from .given import Given

MOST_QUESTIONS = 1000
WAITING = "The answers are stored, and take effect when the cleaning of this run has finished."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Effect:
    answers: list[Correction]
    """Those that were stored or taken back."""
    changes: pa.Table
    is_applied: bool = True


@dataclass(frozen=True)
class Batch:
    """The answers in one file, or in one table in memory."""

    answers: list[Correction]
    origin: Path
    is_file: bool

    @classmethod
    def read(cls, run: Run, source: Given) -> "Batch":
        table = open_corrections(source, build(DataSettings, run.settings()).encoding)
        return cls(read_corrections(table), table.path, is_file=not is_in_memory(source))


def judged_pipeline(run: Run) -> Pipeline:
    """The run's pipeline, if its stored judge is whole and fits its other tables."""
    pipeline = remembered_pipeline(run)
    pipeline.require(verdict.STAGE.reads, by_inputs=False)
    return pipeline


@contextmanager
def settled(run: Run, patience: float = 5) -> Iterator[None]:
    """Hold the run's lock, with verdicts that reflect every stored answer."""
    with run.lock(patience):
        _apply(judged_pipeline(run))
        yield


def questions(run: Run, read: Read, count: int, skipped: Collection[tuple[str, str]] = ()) -> pa.Table:
    """The `id` and `label` of the pairs to ask about. `skipped` has ids and labels too."""
    if not 1 <= count <= MOST_QUESTIONS:
        raise CaproError(f"Ask from 1 to {MOST_QUESTIONS:,} questions at a time, and not {count:,}.")
    pairs = read(tables.PAIRS, ["id", "label"])
    answers = answering.resolve(store.stored(run), read).answers
    judge = read_judge(read, with_looks=True)
    passed_over = pa.Table.from_pylist([{"id": id_, "label": label} for id_, label in skipped], pairs.schema)
    ids, names = read(tables.LOOKS, ["id"])["id"], read(tables.JUDGED_CLASSES, ["name"])["name"]
    places = judge.pairs.find(*artifacts.pair_positions(passed_over, ids, names))
    return pairs.take(choose(judge, answers, count, places[places >= 0]))


def with_own_ids(run: Run, given: Sequence[Correction]) -> list[Correction]:
    """A report or a form shows an id without what is private in it, and an answer may use that."""
    ids, named = run.read(tables.ROWS, ["id"])["id"], pa.array([answer.id for answer in given], pa.string())
    row = artifacts.positions(named, ids)
    if (row < 0).any():
        row = np.where(row < 0, artifacts.positions(named, public_ids(ids, roots_of(run))), row)
    own = ids.take(pa.array(row, mask=row < 0)).to_pylist()
    return [answer._replace(id=id_ or answer.id) for answer, id_ in zip(given, own, strict=True)]


def checked(given: Sequence[Correction], read: Read, origin: object) -> list[Correction]:
    """The answers tied to their pictures. If one cannot be used, all are refused."""
    names = read(tables.CLASSES, ["name"])["name"].to_pylist()
    answers = store.tied(read, with_known_classes(given, names, origin))
    loose = [answer for answer in answers if not answer.pictures]
    ids = pa.chunked_array([[answer.id for answer in loose]], pa.string())
    is_known = artifacts.positions(ids, read(tables.ROWS, ["id"])["id"]) >= 0
    faults = {
        "the run has no row with the id {}": [
            a for a, known in zip(loose, is_known, strict=True) if not known
        ],
        "there is no readable image to keep under {}": [a for a in loose if a.action != "drop"],
        "'keep' needs a class in the 'label' column for {}, which came with no known label": [
            a for a in answers if a.action == "keep" and not (a.label or a.web_labels)
        ],
    }
    for fault, culprits in faults.items():
        if culprits:
            named = some([f"'{answer.id}'" for answer in culprits])
            raise CaproError(f"{origin}: {fault.format(named)}. No answer was stored.")
    return [answer for answer in answers if answer.pictures]  # The others drop what is dropped already.


def take(run: Run, batch: Batch) -> Effect:
    return _change(run, lambda: store_batch(run, batch), patience=5)


def store_batch(run: Run, batch: Batch, is_standing: bool = False) -> list[Correction]:
    """Check the answers, and store as one call those that the run has not taken from this file before.

    A batch `is_standing` if it comes with every cleaning. Then not even an undo makes its answers new again.
    """
    if not batch.answers:
        log.warning(f"{batch.origin}: no row has an action, so nothing was stored.")
        return []
    if not (batch.is_file or is_standing):
        return store.add(run, checked(with_own_ids(run, batch.answers), run.read, batch.origin))
    name = os.path.relpath(batch.origin, run.path) if batch.is_file else str(batch.origin)
    is_the_store = batch.is_file and run.corrections.exists() and batch.origin.samefile(run.corrections)
    new = [] if is_the_store else taken.new_answers(run, name, batch.answers, even_if_undone=is_standing)
    if not new:
        log.info(f"The answers in {batch.origin} were taken before, so they change nothing.")
    stored = store.add(run, checked(with_own_ids(run, new), run.read, batch.origin))
    taken.note(run, name, batch.answers, stored)
    return stored


def give(run: Run, answers: Sequence[Correction], patience: float = 5) -> Effect:
    """Store answers that have been `checked`, as one call, and update the verdicts."""
    return _change(run, lambda: store.add(run, answers), patience)


def take_back(run: Run, call: str | None = None, patience: float = 5) -> Effect:
    """`call` is a key of `store.calls`, and by default the last."""
    return _change(run, lambda: store.remove_call(run, call), patience)


def _change(run: Run, edit_store: Callable[[], list[Correction]], patience: float) -> Effect:
    """A cleaning that holds the run, or has stopped half-way, must not cost a person their answers."""
    nothing = changes.SCHEMA.empty_table()
    with ExitStack() as stack:
        try:
            stack.enter_context(run.lock(patience))
        except InUse:
            return Effect(edit_store(), nothing, is_applied=False)
        formats.migrate(run)
        answers, pipeline = edit_store(), remembered_pipeline(run)
        if pipeline.why_unusable(verdict.STAGE.reads, by_inputs=False):
            return Effect(answers, nothing, is_applied=False)
        before = None if run.fault(tables.LABELS) else run.read(tables.LABELS, changes.COLUMNS)
        _apply(pipeline)
        after = run.read(tables.LABELS, changes.COLUMNS)
        return Effect(answers, changes.between(after[:0] if before is None else before, after))


def _apply(pipeline: Pipeline) -> None:
    """Only new answers or a damaged table renew the verdicts, so those of an earlier release stand."""
    written = [table for table in tables.ALL if table.stage == verdict.STAGE.name]
    if pipeline.why_unusable(written, by_inputs=False) or verdict.STAGE.superseded(pipeline.job):
        pipeline.execute(verdict.STAGE)
        notices.renew(pipeline.job.run)
