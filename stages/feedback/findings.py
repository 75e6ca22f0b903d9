"""What the latest audits measured, and what follows from that for the verdicts as they are now."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...pipeline import tables
from ...pipeline.run import Run
from . import audit
from .audit import Audit, Of, Since
from .intervals import CONFIDENCE, Share, recall
from .store import Store


def right_now(measured: Share, of: Of, changes: Since) -> Share:
    """How many labels of this kind are right, from the share that an audit measured before the changes.

    A person's answer is believed: they drop wrong labels and keep right ones. So the wrong labels that an
    audit finds and removes leave the number of right ones as it was. Any other label that came or went may
    be right or wrong.
    """
    known = changes.joined - changes.joined_unsure if of == "kept" else changes.left_unsure - changes.left
    value, low, high = measured.times(changes.then)
    value += measured.value * (changes.joined_unsure - changes.left_unsure)
    ends = np.array([value, low - changes.left_unsure, high + changes.joined_unsure]) + known
    return Share(*ends.clip(0, changes.now).tolist())


@dataclass(frozen=True)
class _Finding:
    audit: Audit
    changes: Since | None
    top_ups: "Sequence[_Finding]" = ()

    @cached_property
    def count(self) -> Share | None:
        """With top-ups, the ends of the intervals are added."""
        if not self.changes:
            return None
        parts = [right_now(self.audit.share(), self.audit.of, self.changes), *(x.count for x in self.top_ups)]
        return Share(*np.sum(list(filter(None, parts)), axis=0).tolist())

    @property
    def size(self) -> int:
        return sum(x.changes.now for x in (self, *self.top_ups) if x.changes)

    @property
    def share(self) -> Share:
        """Of the present labels, if their changes can be told."""
        if (
            self.count
            and self.changes
            and self.size
            and (self.changes.left or self.changes.joined or self.top_ups)
        ):
            return self.count.times(1 / self.size)
        return self.audit.share()


class Findings:
    def __init__(self, run: Run) -> None:
        store, self.run = Store(run), run
        finished = {x.ended_at: x for x in audit.newest_first(store) if x.ended_at and x.answered}
        latest: dict[Of, Audit] = {}
        for drawn in (x for _, x in sorted(finished.items()) if not x.tops_up):
            is_hardly_begun = drawn.look is None and 2 * drawn.answered < latest.get(drawn.of, drawn).answered
            latest |= {} if is_hardly_begun else {drawn.of: drawn}

        def finding(drawn: Audit) -> _Finding:
            more = [x for x in finished.values() if x.tops_up == drawn.number]
            return _Finding(drawn, audit.since(store, drawn, more), list(map(finding, more)))

        self.kept, self.dropped = (
            finding(latest[of]) if of in latest else None for of in ("kept", "dropped")
        )

    @property
    def parts(self) -> list[Audit]:
        """The audit of the kept labels, and its top-ups."""
        return [x.audit for x in (self.kept, *self.kept.top_ups)] if self.kept else []

    @property
    def multi_label(self) -> bool:
        return bool(self.run.read(tables.CLASSES, ["multi_label"])["multi_label"][0].as_py())

    def figures(self) -> dict[str, float]:
        """`missed` is the share of the labels that were not kept which is right."""
        shares = {
            "precision": self.kept and self.kept.share,
            "missed": self.dropped and self.dropped.share,
            "recall": self.recall,
        }
        return {
            name + end: value
            for name, share in shares.items()
            if share
            for end, value in zip(("", "_low", "_high"), share, strict=True)
        }

    @property
    def recall(self) -> Share | None:
        kept, lost = (finding and finding.count for finding in (self.kept, self.dropped))
        return recall(kept, lost) if kept and lost else None

    def describe(self) -> str | None:
        """In words, if an audit has been answered."""
        sentences = []
        if kept := self.kept:
            measured = _shown(kept.audit.share())
            sentences += [
                f"{_opening(kept.audit)} kept labels found a precision of {measured}.",
                _since(kept),
            ]
        if dropped := self.dropped:
            measured = _shown(dropped.audit.share())
            sentences.append(f"{_opening(dropped.audit)} labels that were not kept found {measured} right.")
            if not (dropped.changes and dropped.changes.is_by_audits):
                sentences.append("The verdicts have changed since that audit.")
        if self.recall and self.multi_label:
            sentences.append(
                f"So {_shown(self.recall)} of the right tags are kept. "
                "Labels that no tag gave are not measured."
            )
        elif self.recall:
            sentences.append(f"So the recall is now {_shown(self.recall)}.")
        return " ".join(filter(None, sentences)) or None


def _since(finding: _Finding) -> str:
    changes = finding.changes
    if not changes or not changes.now:
        return "That is out of date, because the verdicts have changed since."
    if finding.top_ups:
        answers = sum(x.audit.answered for x in finding.top_ups)
        return f"With {answers:,} answers about the newer labels, it is now {_shown(finding.share)}."
    if not (changes.left or changes.joined):
        return ""
    moves = f"{changes.left:,} labels have left and {changes.joined:,} have joined"
    if changes.is_by_audits:
        return f"By the answers to audits, {moves}. So it is now {_shown(finding.share)}."
    _, low, high = finding.share
    return f"That is out of date, because {moves}. The precision is now between {low:.2f} and {high:.2f}."


def _opening(drawn: Audit) -> str:
    return f"An audit of {drawn.answered:,} random"


def _shown(share: Share) -> str:
    return f"{share.value:.2f} ({CONFIDENCE:.0%} interval: {share.low:.2f} to {share.high:.2f})"
