"""Random samples of the labels. The answers to one are stored as any others, and decide their images."""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ...data.errors import CaproError, some
from ...pipeline import artifacts, tables
from ...pipeline.files import digest
from ...pipeline.run import Run
from ..judge.outcomes import GUESSES, is_kept
from . import intervals, ties
from .answer import Answer, Origin, decide
from .intervals import Share
from .store import Store

Of = Literal["kept", "dropped"]

MOST = 100_000
_RECORDS = "audit/"
_VERY_MANY = 10**8


class Audit(BaseModel):
    number: int
    of: Of
    seed: int | None
    verdicts: str
    """A digest of the verdicts from which it was drawn."""
    population: int | None
    """How many labels it was drawn from. The first release of audits did not count them."""
    drawn: list[tuple[str, str, str]] = []
    """Each a row's id, the id of a class, and the picture's content hash."""
    bands: list[int] = []
    earlier_sizes: list[int] = []
    """Those at which it had answers, and was then extended."""
    tops_up: int | None = None
    """The number of the audit that it adds to. It was drawn from the labels that had come since."""
    is_open: bool = True
    ended_at: datetime | None = None
    ended_with: int = 0
    """How many labels the latest estimate covers."""
    look: int | None = None
    """That estimate's, as `intervals.estimate` takes it."""

    sample: list[tuple[str, str]] = Field([], exclude=True)
    """Each an id and a label, by its present name."""
    right: list[bool | None] = Field([], exclude=True)
    """By the standing answers."""

    @property
    def reached(self) -> int:
        """The place after the last answer."""
        return max((place for place, word in enumerate(self.right, 1) if word is not None), default=0)

    @property
    def answered(self) -> int:
        """How many answers the estimate rests on."""
        return self.ended_with - self.right[: self.ended_with].count(None)

    def share(self) -> Share:
        """Of the labels that it was drawn from, those that are right."""
        size = self.ended_with
        return intervals.estimate(
            self.right[:size], self.bands[:size], self.population or _VERY_MANY, self.look
        )


@dataclass(frozen=True)
class Since:
    """How the labels of an audit's kind have changed since it was drawn."""

    then: int
    now: int
    left: int = 0
    joined: int = 0
    left_unsure: int = 0
    """Those that left, and not by a person's answer."""
    joined_unsure: int = 0
    is_by_audits: bool = True
    """Whether the answers to audits explain every change."""


def labels_of(run: Run) -> dict[Of, pa.Table]:
    """Those that an audit of each kind is drawn from. Copies, unreadable rows and guesses are not."""
    labels = run.read(tables.LABELS, ["id", "label", "verdict", "reason", "score"])
    content = artifacts.rows_for(labels["id"], run.read(tables.ROWS, ["id", "content"]))["content"]
    labels = labels.append_column("content", content.fill_null(""))
    kept, guessed = is_kept(labels["verdict"]), np.array(pc.is_in(labels["reason"], pa.array(GUESSES)))
    return {"kept": labels.filter(kept), "dropped": labels.filter(~kept & ~guessed)}


def draw(store: Store, of: Of, size: int, seed: int | None, earlier: Sequence[Audit] = ()) -> Audit:
    """A seed gives the same sample as long as the verdicts are the same. The caller holds the run's lock."""
    labels, verdicts = labels_of(store.run)[of], verdicts_digest(store.run)
    if earlier and not len(labels := _outside(store, labels, earlier)):
        raise CaproError("No label has come since the last audit, so there is nothing new to audit.")
    if not len(labels):
        what = "kept no label" if of == "kept" else "kept every label, so its recall is 1"
        raise CaproError(f"{store.run.path} {what}, and there is nothing to audit.")
    random = np.random.default_rng([secrets.randbits(64) if seed is None else seed, int(verdicts, 16)])
    order, bands = intervals.draw(np.array(labels["score"]), random)
    number = max(map(int, store.starting_with(_RECORDS)), default=0) + 1
    put_population(store, number, labels.append_column("band", pa.array(bands, pa.int8())).take(order))
    audit = Audit(number=number, of=of, seed=seed, verdicts=verdicts, population=len(labels))
    audit.tops_up = earlier[0].number if earlier else None
    return resize(store, audit, size)


def resize(store: Store, audit: Audit, size: int) -> Audit:
    """An audit that has answers can only grow."""
    drawn, had = _population(store, audit), len(audit.drawn)
    if drawn is None or not audit.population or size == had or (audit.reached and size < had):
        return audit
    if len(rows := drawn[:size].to_pylist()) == had:
        return audit
    if audit.reached:
        audit.earlier_sizes, audit.is_open = [*audit.earlier_sizes, had], True
    audit.drawn = [(row["id"], row["class_id"], row["content"]) for row in rows]
    audit.bands = [row["band"] for row in rows]
    save(store, audit)
    return read(store, audit.number)


def put_population(store: Store, number: int, labels: pa.Table) -> None:
    """All that an audit is drawn from, in the order of the draw."""
    names = labels["label"].unique()
    class_ids = store.with_class_ids([Answer("", "", name) for name in names.to_pylist()])
    class_id = pa.array([x.class_id for x in class_ids]).take(pc.index_in(labels["label"], names))
    columns = {name: labels[name] for name in ("id", "content", "band")}
    store.put_table(f"{_RECORDS}{number}", pa.table({**columns, "class_id": class_id}))


def since(store: Store, audit: Audit, top_ups: Sequence[Audit] = ()) -> Since | None:
    """None if that cannot be told. A renamed or merged class is the same class.

    The labels that its `top_ups` were drawn from are theirs to account for, and a top-up has no others.
    """
    run = store.run
    if run.fault(tables.LABELS) or run.fault(tables.ROWS):
        return None
    if audit.verdicts == verdicts_digest(run) and audit.population:
        return Since(audit.population, audit.population)
    if (then := _population(store, audit)) is None:
        return None
    then, labels = _with_labels(store, then), labels_of(run)
    now, other = labels[audit.of], labels["dropped" if audit.of == "kept" else "kept"]
    now = _without(now, _without(now, then)) if audit.tops_up else _outside(store, now, top_ups)
    left, joined = _without(then, now), _without(now, then)
    audited = pa.array({x for y in store.answers() if y.audit for x in y.pictures.split()}, pa.string())
    # Two labels of a photo become one when their classes are merged, and either may have been right.
    merged = max(len(then) - len(left) + len(joined) - len(now), 0)
    changed = pa.concat_tables([left.select(["content"]), joined.select(["content"])])["content"]
    return Since(
        len(then),
        len(now),
        len(left) + merged,
        len(joined),
        left_unsure=len(_without(left, _by_a_person(other))) + merged,
        joined_unsure=len(joined) - len(_by_a_person(joined)),
        is_by_audits=not merged and bool((artifacts.positions(changed, audited) >= 0).all()),
    )


def is_current(store: Store, audit: Audit) -> bool:
    changes = since(store, audit)
    return changes is not None and changes.is_by_audits


def can_go_on(store: Store, audit: Audit) -> bool:
    """Other verdicts do not end an audit, but it needs the pictures and the classes of its sample."""
    ids = pa.chunked_array([[id_ for id_, _, _ in audit.drawn]], pa.string())
    now = artifacts.rows_for(ids, store.run.read(tables.ROWS, ["id", "content"]))["content"].fill_null("")
    names = set(store.run.read(tables.CLASSES, ["name"])["name"].to_pylist())
    has_pictures = now.to_pylist() == [content for _, _, content in audit.drawn]
    return has_pictures and names >= {label for _, label in audit.sample}


def answers_for(store: Store, audit: Audit, words: Mapping[int, bool]) -> list[Answer]:
    """For those of these words, by place in the sample, that are new. Each is about the picture drawn."""
    new = [(at, right) for at, right in words.items() if audit.right[at] != right]
    answers = [Answer(audit.sample[at][0], "keep" if x else "drop", audit.sample[at][1]) for at, x in new]
    found = []
    for (at, _), answer in zip(new, ties.tied(store.run.read, answers), strict=True):
        _, class_id, content = audit.drawn[at]
        has_moved = content and content not in answer.pictures.split()
        answer = replace(answer, pictures=content, dropped_as="") if has_moved else answer
        found.append(replace(answer, class_id=class_id, audit=audit.number, place=at))
    return [replace(answer, origin=Origin.AUDIT, spreads=False) for answer in found]


def filled_in(store: Store, lines: Sequence[Answer], source: object) -> tuple[Audit, list[Answer], int]:
    """The audit that these lines answer, the new answers, and how far the lines go."""
    said = defaultdict(list)
    for line in (line for line in lines if line.action not in ("", "prefer")):
        said[line.id].append(line)
    audit, shown = _sample_with(store, lines, set(said), source), defaultdict(list)
    for id_, label in audit.sample:
        shown[id_].append(label)
    multi_label = store.run.read(tables.CLASSES, ["multi_label"])["multi_label"][0].as_py()
    decided = {id_: decide(said[id_], labels, multi_label) for id_, labels in shown.items()}
    words = {at: decided[id_][x][0] for at, (id_, x) in enumerate(audit.sample) if x in decided[id_]}

    answers = answers_for(store, audit, words)
    for answer in list(answers):  # A line may also say what the image shows in place of its label.
        given = (x for x in said.pop(answer.id, []) if x.action in ("relabel", "add"))
        answers += [replace(answer, action=x.action, label=x.label, class_id="", place=None) for x in given]
    for place, right in words.items():
        audit.right[place] = right
    # Only a table that stops after a row of answers, and lacks the rest, ends the audit early.
    listed = {line.words[::2] for line in lines if not line.action}
    is_cut = None not in audit.right[: audit.reached] and not any(
        pair in listed or (pair[0], "") in listed for pair in audit.sample[audit.reached :]
    )
    return audit, answers, audit.reached if is_cut else len(audit.sample)


def conclude(store: Store, audit: Audit, size: int) -> None:
    """Make its first `size` labels the latest estimate."""
    if not audit.reached:
        raise CaproError("No label of the audit has an answer yet.")
    audit.look = len(audit.earlier_sizes) if size == len(audit.drawn) else None
    audit.ended_with, audit.ended_at, audit.is_open = size, datetime.now(UTC), False
    save(store, audit)


def save(store: Store, audit: Audit) -> None:
    store.put(f"{_RECORDS}{audit.number}", audit.model_dump(mode="json"))


def read(store: Store, number: int) -> Audit:
    if (stored := store.get(f"{_RECORDS}{number}")) is None:
        raise CaproError(f"{store.run.path} has no audit {number}. Draw a new one.")
    audit, lineage = Audit.model_validate(stored), store.lineage()
    audit.sample = [(id_, lineage.name_of(class_id)) for id_, class_id, _ in audit.drawn]
    words = {answer.place: answer.action == "keep" for answer in store.answers_to_audit(number)}
    audit.right = [words.get(place) for place in range(len(audit.drawn))]
    return audit


def newest_first(store: Store) -> list[Audit]:
    return [read(store, number) for number in sorted(map(int, store.starting_with(_RECORDS)), reverse=True)]


def latest_drawn(store: Store) -> list[Audit]:
    """One of each kind."""
    return list({audit.of: audit for audit in reversed(newest_first(store))}.values())


def verdicts_digest(run: Run) -> str:
    """The records hold a digest of each column, so no table is read."""
    columns = {tables.LABELS: ["id", "label", "verdict"], tables.ROWS: ["content"]}
    return digest([run.digests(table).get(name) for table, names in columns.items() for name in names])


def _sample_with(store: Store, lines: Sequence[Answer], answered: set[str], source: object) -> Audit:
    """Of those whose samples hold all the answered ids, the newest that fits the lines best."""
    drawn = newest_first(store)
    if not drawn:
        raise CaproError(
            f"No audit has been drawn. Draw one first: capro audit --run {store.run.path} --to audit.csv"
        )
    strangers = [sorted(answered - {id_ for id_, _ in audit.sample}) for audit in drawn]
    if all(strangers):
        raise CaproError(
            f"{source}: the audit's sample does not have {some(strangers[0])}. Images that a person chose "
            "cannot measure anything. Give those to `capro correct`, and answer the sample here."
        )
    pairs = {line.words[::2] for line in lines}
    fitting = [audit for audit, others in zip(drawn, strangers, strict=True) if not others]
    return max(fitting, key=lambda audit: (len(pairs.intersection(audit.sample)), pairs == set(audit.sample)))


def _population(store: Store, audit: Audit) -> pa.Table | None:
    return store.get_table(f"{_RECORDS}{audit.number}")


def _with_labels(store: Store, population: pa.Table) -> pa.Table:
    class_ids = population["class_id"].unique()
    names = pa.array(map(store.lineage().name_of, class_ids.to_pylist()), pa.string())
    return population.append_column("label", names.take(pc.index_in(population["class_id"], class_ids)))


def _outside(store: Store, labels: pa.Table, audits: Sequence[Audit]) -> pa.Table:
    """Those that none of the audits was drawn from."""
    for population in (_population(store, audit) for audit in audits):
        labels = labels if population is None else _without(labels, _with_labels(store, population))
    return labels


def _by_a_person(labels: pa.Table) -> pa.Table:
    return labels.filter(pc.field("reason") == "corrected")


def _without(labels: pa.Table, others: pa.Table) -> pa.Table:
    ours, theirs = (pc.binary_join_element_wise(x["content"], x["label"], " ") for x in (labels, others))
    return labels.filter(artifacts.positions(ours, theirs) < 0)
