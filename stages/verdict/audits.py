"""RUN/audits: each random sample that was drawn, and what a person said of it."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ...data.errors import CaproError
from ...pipeline import tables
from ...pipeline.files import digest, write_text
from ...pipeline.run import Run
from ..judge import audit as mathematics
from .manifest import is_kept

UNAUDITED = "That is an expectation until it is audited."


class Audit(BaseModel):
    number: int
    verdicts: str
    """A digest of the verdicts from which it was drawn."""
    sample: list[tuple[str, str]]
    """Each an id and a label."""
    right: list[bool | None]
    estimated: datetime | None = None

    def estimate(self) -> mathematics.Estimate:
        return mathematics.estimate(self.right)

    def is_current(self, run: Run) -> bool:
        return self.verdicts == _verdicts_digest(run)

    def describe(self, run: Run) -> str:
        precision, low, high = self.estimate()
        answered = len(self.right) - self.right.count(None)
        found = (
            f"An audit of {answered:,} random kept labels found a precision of {precision:.2f} "
            f"({mathematics.CONFIDENCE:.0%} interval: {low:.2f} to {high:.2f})."
        )
        if self.is_current(run):
            return found
        return f"{found} That is out of date, because the verdicts have changed since."


def draw(run: Run, count: int, seed: int) -> Audit:
    """The caller holds the run's lock."""
    labels = run.read(tables.LABELS, ["id", "label", "verdict"])
    kept = labels.filter(is_kept(labels["verdict"]))
    if not len(kept):
        raise CaproError(f"{run.path} kept no label, so there is nothing to audit.")
    drawn = kept.take(mathematics.draw(len(kept), count, seed))
    with run.answers_lock():
        audit = Audit(
            number=max(_numbers(run), default=0) + 1,
            verdicts=_verdicts_digest(run),
            sample=[(row["id"], row["label"]) for row in drawn.to_pylist()],
            right=[None] * len(drawn),
        )
        save(run, audit)
    return audit


def conclude(run: Run, audit: Audit) -> None:
    """Make it the latest estimate."""
    if audit.right.count(None) == len(audit.right):
        raise CaproError("No label of the audit has an answer yet.")
    audit.estimated = datetime.now(UTC)
    save(run, audit)


def save(run: Run, audit: Audit) -> None:
    write_text(_file(run, audit.number), audit.model_dump_json() + "\n")


def newest_first(run: Run) -> list[Audit]:
    return [read(run, number) for number in sorted(_numbers(run), reverse=True)]


def read(run: Run, number: int) -> Audit:
    file = _file(run, number)
    try:
        return Audit.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        raise CaproError(f"{run.path} has no audit {number}. Draw a new one.") from None
    except ValidationError:
        raise CaproError(f"{file} is damaged. Restore it, or remove it and draw a new audit.") from None


def latest_estimate(run: Run) -> str | None:
    """In words, if an audit has been answered."""
    finished = {audit.estimated: audit for audit in newest_first(run) if audit.estimated}
    return finished[max(finished)].describe(run) if finished else None


def _verdicts_digest(run: Run) -> str:
    """The records hold a digest of each column, so no table is read."""
    columns = {tables.LABELS: ["id", "label", "verdict"], tables.ROWS: ["content"]}
    return digest([run.digests(table).get(name) for table, names in columns.items() for name in names])


def _numbers(run: Run) -> list[int]:
    return [int(file.stem) for file in run.audits.glob("*.json") if file.stem.isdecimal()]


def _file(run: Run, number: int) -> Path:
    return run.audits / f"{number}.json"
