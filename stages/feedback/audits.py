"""RUN/audits: each random sample that was drawn, and what a person said of it.

N.json is an audit, and N.parquet lists all the labels that it was drawn from, in the order of the draw.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from ...data.errors import CaproError, some
from ...pipeline import artifacts, tables
from ...pipeline.files import digest, write_text
from ...pipeline.run import Run
from ..judge import audit as mathematics
from ..judge.audit import Share
from ..judge.outcomes import GUESSES, is_kept
from .answer import Answer, decide

Of = Literal["kept", "dropped"]

_VERY_MANY = 10**8


class Audit(BaseModel):
    number: int
    verdicts: str
    """A digest of the verdicts from which it was drawn."""
    sample: list[tuple[str, str]]
    """Each an id and a label."""
    right: list[bool | None]
    estimated: datetime | None = None
    of: Of = "kept"
    seed: int | None = None
    population: int | None = None
    """How many labels it was drawn from, if those are stored."""
    bands: list[int] = []
    earlier_sizes: list[int] = []
    """Those at which it had answers, and was then extended."""
    is_extending: bool = False
    result: Share | None = None
    answered: int | None = None
    """How many answers the result rests on."""

    @property
    def is_open(self) -> bool:
        return self.estimated is None or self.is_extending

    @property
    def reached(self) -> int:
        """The place after the last answer."""
        return max((place for place, word in enumerate(self.right, 1) if word is not None), default=0)

    def share(self) -> Share:
        """Of the labels that it was drawn from, those that are right."""
        return self.result or self.measure(self.reached)

    def measure(self, size: int) -> Share:
        look = len(self.earlier_sizes) if size == len(self.sample) else None
        return mathematics.estimate(self.right[:size], self.bands[:size], self.population or _VERY_MANY, look)

    def is_current(self, run: Run) -> bool:
        return self.verdicts == _verdicts_digest(run)


def labels_of(run: Run, of: Of) -> pa.Table:
    """Those that an audit of this kind is drawn from. Copies, unreadable rows and guesses are not."""
    labels = run.read(tables.LABELS, ["id", "label", "verdict", "reason", "score"])
    kept, guessed = is_kept(labels["verdict"]), np.array(pc.is_in(labels["reason"], pa.array(GUESSES)))
    labels = labels.filter(kept if of == "kept" else ~kept & ~guessed)
    content = artifacts.rows_for(labels["id"], run.read(tables.ROWS, ["id", "content"]))["content"]
    return labels.append_column("content", content)


def draw(run: Run, of: Of, size: int, seed: int | None) -> Audit:
    """A seed gives the same sample as long as the verdicts are the same. The caller holds the run's lock."""
    labels, verdicts = labels_of(run, of), _verdicts_digest(run)
    if not len(labels):
        what = "kept no label" if of == "kept" else "kept every label, so its recall is 1"
        raise CaproError(f"{run.path} {what}, and there is nothing to audit.")
    random = np.random.default_rng([secrets.randbits(64) if seed is None else seed, int(verdicts, 16)])
    order, bands = mathematics.draw(np.array(labels["score"]), random)
    drawn = labels.select(["id", "label", "content"]).append_column("band", pa.array(bands, pa.int8()))
    with run.answers_lock():
        number = max(_numbers(run), default=0) + 1
        artifacts.write_table(_file(run, number).with_suffix(".parquet"), drawn.take(order))
        audit = Audit(
            number=number, verdicts=verdicts, sample=[], right=[], of=of, seed=seed, population=len(drawn)
        )
        return resize(run, audit, size)


def resize(run: Run, audit: Audit, size: int) -> Audit:
    """An audit that has answers can only grow."""
    drawn, had = population(run, audit), len(audit.sample)
    if drawn is None or (size := min(size, len(drawn))) == had or (audit.reached and size < had):
        return audit
    if audit.reached:
        audit.earlier_sizes, audit.is_extending = [*audit.earlier_sizes, had], True
    rows = drawn[:size].to_pylist()
    audit.sample, audit.bands = [(row["id"], row["label"]) for row in rows], [row["band"] for row in rows]
    audit.right = [*audit.right, *[None] * size][:size]
    save(run, audit)
    return audit


def population(run: Run, audit: Audit) -> pa.Table | None:
    file = _file(run, audit.number).with_suffix(".parquet")
    return artifacts.read_table(file) if audit.population and file.exists() else None


def can_go_on(run: Run, audit: Audit) -> bool:
    """Other verdicts do not end an audit, but it needs the pictures that it was drawn from."""
    if audit.is_current(run):
        return True
    if (drawn := population(run, audit)) is None:
        return False
    drawn = drawn[: len(audit.sample)]
    now = artifacts.rows_for(drawn["id"], run.read(tables.ROWS, ["id", "content"]))
    names = set(run.read(tables.CLASSES, ["name"])["name"].to_pylist())
    return bool(now["content"].equals(drawn["content"])) and names >= set(drawn["label"].to_pylist())


def filled_in(run: Run, lines: Sequence[Answer], source: object) -> tuple[Audit, int]:
    """The audit that these lines answer, and how far they go. A line without an action is a skip."""
    said = defaultdict(list)
    for line in (line for line in lines if line.action not in ("", "prefer")):
        said[line.id].append(line)
    audit, shown = _sample_with(run, lines, set(said), source), defaultdict(list)
    for id_, label in audit.sample:
        shown[id_].append(label)
    multi_label = run.read(tables.CLASSES, ["multi_label"])["multi_label"][0].as_py()
    words = {id_: decide(said[id_], labels, multi_label) for id_, labels in shown.items()}

    carried = max(audit.earlier_sizes, default=0)
    for place, (id_, label) in enumerate(audit.sample):
        if label in words[id_] or place >= carried:
            audit.right[place] = words[id_][label][0] if label in words[id_] else None
    # Only a table that stops after a row of answers, and lacks the rest, ends the audit early.
    listed = {line.words[::2] for line in lines if not line.action}
    is_cut = None not in audit.right[: audit.reached] and not any(
        pair in listed or (pair[0], "") in listed for pair in audit.sample[audit.reached :]
    )
    return audit, audit.reached if is_cut else len(audit.sample)


def conclude(run: Run, audit: Audit, size: int) -> None:
    """Make its first `size` labels the latest estimate."""
    if not audit.reached:
        raise CaproError("No label of the audit has an answer yet.")
    audit.result, audit.answered = audit.measure(size), size - audit.right[:size].count(None)
    audit.estimated, audit.is_extending = datetime.now(UTC), False
    save(run, audit)


def save(run: Run, audit: Audit) -> None:
    write_text(_file(run, audit.number), audit.model_dump_json() + "\n")


def newest_first(run: Run) -> list[Audit]:
    return [read(run, number) for number in sorted(_numbers(run), reverse=True)]


def latest_drawn(run: Run) -> list[Audit]:
    """One of each kind."""
    return list({audit.of: audit for audit in reversed(newest_first(run))}.values())


def read(run: Run, number: int) -> Audit:
    file = _file(run, number)
    try:
        return Audit.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        raise CaproError(f"{run.path} has no audit {number}. Draw a new one.") from None
    except ValidationError:
        raise CaproError(f"{file} is damaged. Restore it, or remove it and draw a new audit.") from None


def _sample_with(run: Run, lines: Sequence[Answer], answered: set[str], source: object) -> Audit:
    """Of those whose samples hold all the answered ids, the newest that fits the lines best."""
    drawn = newest_first(run)
    if not drawn:
        raise CaproError(
            f"No audit has been drawn. Draw one first: capro audit --run {run.path} --to audit.csv"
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


def _verdicts_digest(run: Run) -> str:
    """The records hold a digest of each column, so no table is read."""
    columns = {tables.LABELS: ["id", "label", "verdict"], tables.ROWS: ["content"]}
    return digest([run.digests(table).get(name) for table, names in columns.items() for name in names])


def _numbers(run: Run) -> list[int]:
    return [int(file.stem) for file in run.audits.glob("*.json") if file.stem.isdecimal()]


def _file(run: Run, number: int) -> Path:
    return run.audits / f"{number}.json"
