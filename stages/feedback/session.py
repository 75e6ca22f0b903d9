"""All that a person does to a cleaned run. It starts no flow, and only an edit loads a model."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ...data.errors import CaproError
from ...pipeline import tables
from ...pipeline.files import InUse
from ...pipeline.run import Run
from ...pipeline.runner import Pipeline
from ...pipeline.settings import build
from .. import verdict
from ..evidence import stored
from ..evidence.stored import Read
from ..ingest import unlabelled
from ..judge.inputs import Pairs
from ..judge.settings import VerdictSettings
from . import (
    audit,
    batches,
    changes,
    edits,
    inherited,
    origins,
    readable_copy,
    rejudging,
    resolving,
    select,
    ties,
    tracking,
)
from .answer import Answer, ClassNames
from .audit import Audit, Of
from .changes import Effect
from .findings import Findings
from .forms import Batch
from .resolving import Resolved
from .store import Action, Store, new_call

MOST_QUESTIONS = 1000
_UNFINISHED = "unfinished"
"""The record of an undo or a redo that is stored, and has not reported its end."""
_VERDICTS = [table for table in tables.ALL if table.stage == verdict.STAGE.name]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    run: Run
    pipeline: Callable[[Run], Pipeline]
    upgrade: Callable[[Run], None]
    """It is called, under the run's lock, before anything is written."""
    on_change: Callable[[Run], None]
    """It is called, under that lock, when the verdicts or the findings have changed."""
    patience: float = 5
    """Seconds to wait for the lock."""

    @property
    def store(self) -> Store:
        return Store(self.run)

    def require_judge(self) -> None:
        """The stored judge must be whole, and fit the run's other tables."""
        if not rejudging.is_due(pipeline := self.pipeline(self.run)):
            pipeline.require(resolving.READS, by_inputs=False)

    def is_behind(self) -> bool:
        """Whether a stored answer or edit has not reached the verdicts."""
        job = self.pipeline(self.run).job
        return bool(edits.STAGE.superseded(job) or resolving.STAGE.superseded(job))

    @contextmanager
    def settled(self) -> Iterator[None]:
        """Hold the run's lock, with verdicts that reflect every stored answer."""
        with self.run.lock(self.patience):
            self.require_judge()
            if self._renew_verdicts():
                self.on_change(self.run)
            yield

    # Questions

    def questions(self, count: int, read: Read, skipped: Collection[tuple[str, str]] = ()) -> pa.Table:
        """The `id` and `label` of the pairs to ask about. `skipped` has ids and labels too."""
        if not 1 <= count <= MOST_QUESTIONS:
            raise CaproError(f"Ask from 1 to {MOST_QUESTIONS:,} questions at a time, and not {count:,}.")
        found, is_open = self._open_pairs(read, skipped)
        asked = _named(found.scored.pairs[select.questions(found.process, is_open, count)], read)
        origins.remember_questions(self.run, asked["id"].to_pylist())
        return asked

    def screenful(self, read: Read, skipped: Collection[tuple[str, str]] = ()) -> pa.Table:
        """The same for a screen of one class."""
        found, is_open = self._open_pairs(read, skipped)
        return _named(found.scored.pairs[select.screenful(found.process, is_open)], read)

    def _open_pairs(self, read: Read, skipped: Collection[tuple[str, str]]) -> tuple[Resolved, np.ndarray]:
        found = resolving.resolve(self.store, self.store.answers(), read, with_embeddings=True)
        passed = pa.Table.from_pylist([{"id": x, "label": y} for x, y in skipped], tables.ABSENT.schema)
        closed = pa.concat_tables([passed, found.decided.select(["id", "label"])])
        places = found.scored.pairs.find(*stored.numbered(closed, read))
        return found, ~np.isin(np.arange(len(found.scored.pairs)), places)

    # Answers and edits

    def history(self) -> list[Action]:
        """Standing or undone, the latest last."""
        waiting = inherited.of(self.store).waiting
        return [action for action in self.store.actions() if action.call not in waiting]

    def edits(
        self,
        name: str | None,
        definition: str | None,
        unlike: str | Sequence[str] | None,
        medium: str | None = None,
    ) -> list[Answer]:
        names = ClassNames(self.run.read(tables.CLASSES, ["name"])["name"].to_pylist())
        return edits.checked(names, name, definition, unlike, medium)

    def describe(self, given: Sequence[Answer], call: str | None = None) -> Effect:
        self._require_present_judge(given)
        return self.give(given, call or new_call())

    def labels_described(self, given: Sequence[Answer]) -> pa.Table:
        """labels.parquet as it would be with these edits too. Nothing is stored."""
        with self.settled():
            rejudging.require_present_judge(pipeline := self.pipeline(self.run), given)
            with rejudging.tried(pipeline, given) as trial:
                return _labels_with(Store(trial), self.store.answers(), trial.read)

    def labels_with(self, answers: Sequence[Answer], read: Read) -> pa.Table:
        """labels.parquet as it would be with just these answers. Nothing is written."""
        return _labels_with(self.store, answers, read)

    def correct(self, source: Any, spread: bool = True) -> Effect:
        """`source` is a file, or a table in memory."""
        batch = Batch.read(self.run, source)
        if any(answer.is_edit for answer in batch.answers):
            self._require_present_judge(batch.answers)
        return self._change(lambda store: batches.store_batch(store, batch, spread))

    def give(self, answers: Sequence[Answer], call: str) -> Effect:
        """Answers that `ties.checked` has seen. To give them again under the same `call` is harmless."""
        return self._change(lambda store: store.add(call, answers))

    def undo(self, call: str | None = None) -> Effect:
        return self._turn("undo", call)

    def redo(self, call: str | None = None) -> Effect:
        return self._turn("redo", call)

    def _turn(self, turn: Literal["undo", "redo"], call: str | None) -> Effect:
        """One that is repeated after a failure finishes the first, and takes back nothing more."""

        def take(store: Store) -> Action:
            versions, begun = store.versions(), store.get(_UNFINISHED) or {}
            is_repeated = (begun.get("turn"), begun.get("versions")) == (turn, versions)
            wanted = call or (begun["call"] if is_repeated else None)
            if turn == "undo":
                action = store.undo(wanted or store.last_call(besides=inherited.of(store).waiting))
            else:
                action = store.redo(wanted)
            store.put(_UNFINISHED, {"turn": turn, "call": action.call, "versions": store.versions()})
            return action

        effect = self._change(take)
        self.store.put(_UNFINISHED, None)
        return effect

    def _require_present_judge(self, given: Sequence[Answer]) -> None:
        with suppress(InUse), self.run.lock(patience=0):  # A cleaning that is going on will renew the judge.
            rejudging.require_present_judge(self.pipeline(self.run), given)

    def _change(self, write: Callable[[Store], Action]) -> Effect:
        """A process that holds the run must not cost a person their answers. It applies them when it ends."""
        with ExitStack() as stack:

            def holds_run(patience: float) -> bool:
                try:
                    stack.enter_context(self.run.lock(patience))
                except InUse:
                    if self.run.is_overlaid:  # It must be upgraded first.
                        raise
                    return False
                self.upgrade(self.run)
                return True

            is_held, store = holds_run(self.patience), self.store
            with store.transaction():
                tracking.begin(store)
                action = write(store)
            with _saying("The action is stored"):
                changed = self._apply() if is_held or holds_run(0) else None
                readable_copy.renew(store)
        if changed is None:
            return Effect(action, changes.SCHEMA.empty_table(), is_applied=False)
        return Effect(action, changed)

    def _apply(self) -> pa.Table | None:
        """The changes, unless there is no judge to apply the answers to."""
        pipeline = self.pipeline(self.run)
        if pipeline.why_unusable(resolving.READS, by_inputs=False) and not rejudging.is_due(pipeline):
            return None
        before = tables.LABELS.schema.empty_table()
        with suppress(OSError, pa.ArrowException):  # A table that is damaged is written anew.
            before = self.run.read(tables.LABELS, changes.COLUMNS)
        self._renew_verdicts()
        self.on_change(self.run)
        if edits.STAGE.superseded(pipeline.job):
            log.warning("What a class means has changed, and takes effect with the next `capro clean`.")
        if waiting := unlabelled.waiting(pipeline.job):
            log.warning(f"{waiting}. Run `capro clean` before you train or export.")
        return changes.between(before, self.run.read(tables.LABELS, changes.COLUMNS))

    def _renew_verdicts(self) -> bool:
        """Only a person's work or a damaged table renews the verdicts, so an earlier release's stand."""
        pipeline = self.pipeline(self.run)
        is_edited, is_answered = rejudging.is_due(pipeline), resolving.STAGE.superseded(pipeline.job)
        if not (is_edited or is_answered or pipeline.why_unusable(_VERDICTS, by_inputs=False)):
            return False
        self.upgrade(self.run)
        if is_edited:
            rejudging.rejudge(pipeline)
        pipeline.execute(resolving.STAGE)
        pipeline.execute(verdict.STAGE)
        return True

    # Audits

    def audit(
        self, size: int, seed: int | None = None, of: Of = "kept", extend: bool = False, new: bool = False
    ) -> Audit:
        """The open audit, the one of this seed, or with `extend` the latest. Failing that, a fresh one."""
        if not 1 <= size <= audit.MOST or (seed or 0) < 0:
            raise CaproError(
                f"An audit needs a size from 1 to {audit.MOST:,}, and a seed that is not negative."
            )
        if of not in ("kept", "dropped"):
            raise CaproError(f"An audit is of the labels that were 'kept' or 'dropped', and not '{of}'.")
        with self.settled():
            self.upgrade(self.run)
            with (store := self.store).transaction():
                tracking.begin(store)
                drawn = [x for x in audit.newest_first(store) if x.of == of and bool(x.tops_up) == new]
                if new and not (base := Findings(self.run).parts if of == "kept" else []):
                    raise CaproError(
                        "Only a finished audit of the kept labels can be topped up with what is new."
                    )
                if seed is None:
                    fitting = [x for x in drawn[:1] if (x.is_open or extend) and audit.can_go_on(store, x)]
                else:
                    fitting = [x for x in drawn if x.seed == seed and audit.is_current(store, x)]
                if extend and not (fitting and fitting[0].population and size > len(fitting[0].sample)):
                    raise CaproError(f"There is no audit of under {size:,} {of} labels that can be extended.")
                return (
                    audit.resize(store, fitting[0], size)
                    if fitting
                    else audit.draw(store, of, size, seed, base if new else [])
                )

    def answer_audit(self, number: int, words: Mapping[int, bool]) -> None:
        """Whether the labels at these places of its sample are right."""

        def write(store: Store) -> Action:
            drawn = audit.read(store, number)
            if not drawn.is_open or not all(0 <= place < len(drawn.right) for place in words):
                raise CaproError("This audit has ended. Reload the page.")
            return store.add(new_call(), audit.answers_for(store, drawn, words))

        self._change(write)

    def cancel_audit(self, number: int) -> None:
        """It gives no estimate. Its answers still decide their own images."""
        with (store := self.store).transaction():
            audit.save(store, audit.read(store, number).model_copy(update={"is_open": False}))

    def end_audit(self, number: int, reached: int) -> Audit:
        """`reached` is the number of its labels that the person has answered or skipped."""

        def write(store: Store) -> Action:
            drawn = audit.read(store, number)
            audit.conclude(store, drawn, min(max(reached, drawn.reached), len(drawn.sample)))
            return Action("", [])

        self._change(write)
        return audit.read(self.store, number)

    def estimate(self, source: Any) -> dict[str, float]:
        """From the answers to an audit, for the set as it stands once they have decided their images."""
        batch = Batch.read(self.run, source)
        lines = [line.answer for line in batch.in_run(self.run).lines if not line.answer.is_edit]
        ties.with_known_classes(self.run.read, [line for line in lines if line.action], batch.path)

        def write(store: Store) -> Action:
            drawn, answers, size = audit.filled_in(store, lines, batch.path)
            audit.conclude(store, drawn, size)
            if skipped := size - drawn.answered:
                log.warning(
                    f"{skipped:,} labels of the audit have no answer, which widens the interval. "
                    "To end it early, answer in order, and delete the rows that you did not look at."
                )
            if not audit.is_current(store, drawn):
                log.warning(
                    "The verdicts have changed since this audit was drawn, which widens the interval."
                )
            return store.add(new_call(), answers)

        if not self._change(write).is_applied:
            log.warning(changes.WAITING)
        return Findings(self.run).figures()


def _labels_with(store: Store, answers: Sequence[Answer], read: Read) -> pa.Table:
    tried = resolving.resolve(store, answers, read).as_tables()

    def read_tried(table: tables.Table, columns: list[str]) -> pa.Table:
        return tried[table].select(columns) if table in tried else read(table, columns)

    return verdict.labels_of(read_tried, build(VerdictSettings, store.run.settings()))


def _named(pairs: Pairs, read: Read) -> pa.Table:
    ids, names = read(tables.LOOKS, ["id"])["id"], read(tables.JUDGED_CLASSES, ["name"])["name"]
    return pa.table({"id": ids.take(pairs.image), "label": names.take(pairs.label)})


@contextmanager
def _saying(what_was_done: str) -> Iterator[None]:
    try:
        yield
    except (OSError, CaproError) as error:
        raise CaproError(
            f"{what_was_done}, but the run is not up to date: {error}\n"
            "Mend that and do the same again. It will not count twice."
        ) from error
