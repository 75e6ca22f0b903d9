"""All that a person does to a cleaned run. It starts no flow, and only an edit loads a model."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...data.errors import CaproError
from ...pipeline import artifacts, formats, tables
from ...pipeline.files import InUse
from ...pipeline.run import Run
from ...pipeline.runner import Pipeline
from ...pipeline.settings import build
from .. import verdict
from ..evidence.stored import Read, read_judge
from ..judge import kinds
from ..judge.inputs import Pairs
from ..judge.questions import choose
from ..judge.settings import VerdictSettings
from ..judge.verdicts import Judge
from . import audits, changes, edits, origins, rejudging, resolving, taken, ties
from .answer import Answer, ClassNames
from .audits import Audit, Of
from .changes import Effect
from .findings import Findings
from .forms import Batch
from .store import Action, Store, new_call

MOST_QUESTIONS = 1000

log = logging.getLogger(__name__)


class Sheet(NamedTuple):
    """A kind of images, as it is put to a person."""

    pairs: pa.Table
    words: str | None
    """What the judge holds against most of them."""
    is_kept: bool
    is_form: bool


@dataclass(frozen=True)
class Session:
    run: Run
    pipeline: Callable[[Run], Pipeline]
    on_change: Callable[[Run], None]
    """It is called, under the run's lock, when the verdicts or the findings have changed."""
    patience: float = 5
    """Seconds to wait for that lock."""

    @property
    def store(self) -> Store:
        return Store(self.run)

    def require_judge(self) -> None:
        """The stored judge must be whole, and fit the run's other tables."""
        if not rejudging.is_due(pipeline := self.pipeline(self.run)):
            pipeline.require(verdict.STAGE.reads, by_inputs=False)

    @contextmanager
    def settled(self) -> Iterator[None]:
        """Hold the run's lock, with verdicts that reflect every stored answer."""
        with self.run.lock(self.patience):
            self.require_judge()
            if self._renew_verdicts(self.pipeline(self.run)):
                self.on_change(self.run)
            yield

    # Answers

    def questions(self, count: int, read: Read, skipped: Collection[tuple[str, str]] = ()) -> pa.Table:
        """The `id` and `label` of the pairs to ask about. `skipped` has ids and labels too."""
        if not 1 <= count <= MOST_QUESTIONS:
            raise CaproError(f"Ask from 1 to {MOST_QUESTIONS:,} questions at a time, and not {count:,}.")
        judge = read_judge(read, with_looks=True)
        feedback = resolving.resolve(self.store.answers(), read).feedback
        asked = _named(judge.pairs[choose(judge, feedback, count, _places(judge, skipped, read))], read)
        origins.remember_questions(self.run, asked["id"].to_pylist())
        return asked

    def kinds(self, count: int, read: Read, skipped: Collection[tuple[str, str]] = ()) -> list[Sheet]:
        """The kinds of images to ask about before single ones."""
        judge, feedback = (
            read_judge(read, with_looks=True),
            resolving.resolve(self.store.answers(), read).feedback,
        )
        said = read(tables.PAIRS, ["words", "kind"])

        def sheet(kind: kinds.Kind) -> Sheet:
            words = artifacts.tally(said["kind" if kind.is_form else "words"].take(kind.places))
            shared = next((text for text, times in words.items() if 2 * times > len(kind.places)), None)
            return Sheet(_named(judge.pairs[kind.places], read), shared, kind.is_kept, kind.is_form)

        return list(map(sheet, kinds.choose(judge, feedback, count, _places(judge, skipped, read))))

    def edits(
        self, name: str | None, definition: str | None, unlike: str | Sequence[str] | None
    ) -> list[Answer]:
        names = ClassNames(self.run.read(tables.CLASSES, ["name"])["name"].to_pylist())
        return edits.checked(names, name, definition, unlike)

    def describe(self, given: Sequence[Answer], call: str | None = None) -> Effect:
        with suppress(InUse), self.run.lock(patience=0):  # A cleaning that is going on will renew the judge.
            rejudging.require_present_judge(self.pipeline(self.run))
        return self.give(given, call or new_call())

    def labels_described(self, given: Sequence[Answer]) -> pa.Table:
        """labels.parquet as it would be with these edits too. Nothing is stored."""
        with self.settled():
            pipeline = self.pipeline(self.run)
            rejudging.require_present_judge(pipeline)
            with rejudging.tried(pipeline, [*self.store.edits(), *given]) as trial:
                return self.labels_with(self.store.answers(), trial.read)

    def correct(self, source: Any, spread: bool = True) -> Effect:
        """`source` is a file, or a table in memory."""
        batch = Batch.read(self.run, source)
        return self._change(lambda: self.store_batch(batch, spread))

    def give(self, answers: Sequence[Answer], call: str) -> Effect:
        """Answers that `ties.checked` has seen. To give them again under the same `call` is harmless."""
        return self._change(lambda: self.store.add(call, answers))

    def undo(self, call: str | None = None) -> Effect:
        return self._change(lambda: self.store.undo(call), self.store.finish)

    def redo(self, call: str | None = None) -> Effect:
        return self._change(lambda: self.store.redo(call), self.store.finish)

    def labels_with(self, answers: Sequence[Answer], read: Read) -> pa.Table:
        """labels.parquet as it would be with just these answers. Nothing is written."""
        wanted = build(VerdictSettings, self.run.settings())
        return verdict.labels_given(resolving.resolve(answers, read), read, wanted)

    def store_batch(self, batch: Batch, spread: bool = True, is_standing: bool = False) -> Action:
        """Check the answers, and store as one action those that the run has not taken from this file before.

        A batch `is_standing` if it comes with every cleaning. Then not even an undo makes its answers new.
        """
        run, call = self.run, new_call()
        given = new = batch.in_run(run).answers
        name = os.path.relpath(batch.path, run.path) if batch.is_file else str(batch.path)
        if is_remembered := batch.is_file or is_standing:
            is_the_store = batch.is_file and run.corrections.exists() and batch.path.samefile(run.corrections)
            new = [] if is_the_store else taken.new_answers(run, name, given, is_standing)
        answers = origins.traced(run, ties.checked(run.read, new, batch.path), self.store.answers())
        if notice := ties.about_copies(run.read, answers):
            log.warning(notice)

        action = self.store.add(call, [replace(answer, spreads=spread) for answer in answers])
        if is_remembered:
            with _saying("The answers are stored"):
                taken.note(run, name, given, action)
        if not given:
            log.warning(f"{batch.path}: no row has an action, so nothing was stored.")
        elif not new or action.call != call:
            level = logging.INFO if is_standing else logging.WARNING
            log.log(level, f"The answers in {batch.path} were taken before, so they change nothing.")
        return action

    def _change(self, edit_store: Callable[[], Action], finish: Callable[[], None] = lambda: None) -> Effect:
        """A cleaning that holds the run, or has stopped half-way, must not cost a person their answers."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self.run.lock(self.patience))
                formats.migrate(self.run)
                is_held = True
            except InUse:
                is_held = False
            action = edit_store()
            with _saying("The action is stored"):
                changed = self._apply() if is_held else None
                finish()
        if changed is None:
            return Effect(action, changes.SCHEMA.empty_table(), is_applied=False)
        return Effect(action, changed)

    def _apply(self) -> pa.Table | None:
        """The changes, unless there is no judge to apply the answers to."""
        pipeline = self.pipeline(self.run)
        if pipeline.why_unusable(verdict.STAGE.reads, by_inputs=False) and not rejudging.is_due(pipeline):
            return None
        before = tables.LABELS.schema.empty_table()
        with suppress(OSError, pa.ArrowException):  # A table that is damaged is written anew.
            before = self.run.read(tables.LABELS, changes.COLUMNS)
        self._renew_verdicts(pipeline)
        self.on_change(self.run)
        return changes.between(before, self.run.read(tables.LABELS, changes.COLUMNS))

    @staticmethod
    def _renew_verdicts(pipeline: Pipeline) -> bool:
        """Only a person's work or a damaged table renews the verdicts, so an earlier release's stand."""
        if rejudging.is_due(pipeline):
            rejudging.rejudge(pipeline)
        written = [table for table in tables.ALL if table.stage == verdict.STAGE.name]
        if is_due := pipeline.why_unusable(written, by_inputs=False) or verdict.STAGE.superseded(
            pipeline.job
        ):
            pipeline.execute(verdict.STAGE)
        return bool(is_due)

    # Audits

    def audit(self, size: int, seed: int | None = None, of: Of = "kept", extend: bool = False) -> Audit:
        """The open audit, the one of this seed, or with `extend` the latest. Failing that, a fresh one."""
        if size < 1 or (seed or 0) < 0:
            raise CaproError("An audit needs a size of at least 1, and a seed that is not negative.")
        if of not in ("kept", "dropped"):
            raise CaproError(f"An audit is of the labels that were 'kept' or 'dropped', and not '{of}'.")
        run = self.run
        with self.settled(), run.answers_lock():
            drawn = [audit for audit in audits.newest_first(run) if audit.of == of]
            if seed is None:
                fitting = [x for x in drawn[:1] if (x.is_open or extend) and audits.can_go_on(run, x)]
            else:
                fitting = [x for x in drawn if x.seed == seed and x.is_current(run)]
            if extend and not (fitting and fitting[0].population and size > len(fitting[0].sample)):
                raise CaproError(f"There is no audit of under {size:,} {of} labels that can be extended.")
            return audits.resize(run, fitting[0], size) if fitting else audits.draw(run, of, size, seed)

    def answer_audit(self, number: int, place: int, right: bool | None) -> None:
        """A skip leaves an earlier answer as it is."""
        with self.run.answers_lock():
            audit = audits.read(self.run, number)
            if not audit.is_open or place >= len(audit.right):
                raise CaproError("This audit has ended. Reload the page.")
            if right is not None:
                audit.right[place] = right
                audits.save(self.run, audit)

    def end_audit(self, number: int, reached: int) -> Audit:
        """`reached` is the number of its labels that the person has answered or skipped."""
        with self.run.answers_lock():
            audit = audits.read(self.run, number)
            audits.conclude(self.run, audit, min(max(reached, audit.reached), len(audit.sample)))
        self._show_findings()
        return audit

    def estimate(self, source: Any) -> dict[str, float]:
        """From the answers to an audit. No verdict changes."""
        run, batch = self.run, Batch.read(self.run, source)
        lines = [line.answer for line in batch.in_run(run).lines]
        ties.with_known_classes(run.read, [line for line in lines if line.action], batch.path)
        with run.answers_lock():
            audit, size = audits.filled_in(run, lines, batch.path)
            audits.conclude(run, audit, size)
        self._show_findings()
        if skipped := audit.right[:size].count(None):
            log.warning(
                f"{skipped:,} labels of the audit have no answer, which widens the interval. "
                "To end it early, answer in order, and delete the rows that you did not look at."
            )
        if not audit.is_current(run):
            log.warning(
                "The verdicts have changed since this audit was drawn. It measures them as they were."
            )
        return Findings(run).figures()

    def _show_findings(self) -> None:
        with suppress(InUse), self.run.lock(patience=1):  # A cleaning shows them itself.
            self.on_change(self.run)


def _named(pairs: Pairs, read: Read) -> pa.Table:
    ids, names = read(tables.LOOKS, ["id"])["id"], read(tables.JUDGED_CLASSES, ["name"])["name"]
    return pa.table({"id": ids.take(pairs.image), "label": names.take(pairs.label)})


def _places(judge: Judge, pairs: Collection[tuple[str, str]], read: Read) -> np.ndarray:
    """Of those of these ids and labels that the judge knows."""
    named = pa.Table.from_pylist([{"id": id_, "label": label} for id_, label in pairs], tables.ABSENT.schema)
    ids, names = read(tables.LOOKS, ["id"])["id"], read(tables.JUDGED_CLASSES, ["name"])["name"]
    places = judge.pairs.find(*artifacts.pair_positions(named, ids, names))
    return places[places >= 0]


@contextmanager
def _saying(what_was_done: str) -> Iterator[None]:
    try:
        yield
    except (OSError, CaproError) as error:
        raise CaproError(
            f"{what_was_done}, but the run is not up to date: {error}\n"
            "Mend that and do the same again. It will not count twice."
        ) from error
