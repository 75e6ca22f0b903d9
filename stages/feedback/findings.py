"""What the latest audits measured, and what of that still holds for the verdicts as they are now."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ..judge.audit import CONFIDENCE, Share, recall
from . import audits
from .audits import Audit

UNAUDITED = "That is an expectation until it is audited."


@dataclass(frozen=True)
class _Now:
    """The labels of an audit's kind as they now are."""

    labels: int
    left: int
    joined: int
    right: Share
    """How many are right."""


class Findings:
    def __init__(self, run: Run) -> None:
        finished = {audit.estimated: audit for audit in audits.newest_first(run) if audit.estimated}
        latest = {finished[time].of: finished[time] for time in sorted(finished)}
        self.run, self.kept, self.dropped = run, latest.get("kept"), latest.get("dropped")

    def figures(self) -> dict[str, float]:
        """`missed` is the share of the labels that were not kept which is right."""
        shares = {
            "precision": self.kept and self.kept.share(),
            "missed": self.dropped and self.dropped.share(),
            "recall": self.recall,
        }
        return {
            name + end: value
            for name, share in shares.items()
            if share
            for end, value in zip(("", "_low", "_high"), share, strict=True)
        }

    @cached_property
    def recall(self) -> Share | None:
        """Of the present verdicts."""
        if not (
            self.kept
            and self.dropped
            and (kept := self._now(self.kept))
            and (lost := self._now(self.dropped))
        ):
            return None
        return recall(kept.right, lost.right)

    def describe(self) -> str | None:
        """In words, if an audit has been answered."""
        sentences = []
        if audit := self.kept:
            sentences.append(f"{_opening(audit)} kept labels found a precision of {_shown(audit.share())}.")
            sentences += [] if audit.is_current(self.run) else [self._since(audit)]
        if audit := self.dropped:
            sentences.append(
                f"{_opening(audit)} labels that were not kept found {_shown(audit.share())} right."
            )
            sentences += [] if audit.is_current(self.run) else ["The verdicts have changed since that audit."]
        if self.recall:
            sentences.append(f"So the recall is now {_shown(self.recall)}.")
        return " ".join(sentences) or None

    def _since(self, audit: Audit) -> str:
        if not (now := self._now(audit)) or not now.labels:
            return "That is out of date, because the verdicts have changed since."
        _, low, high = now.right.times(1 / now.labels)
        return (
            f"That is out of date, because {now.left:,} labels have left and {now.joined:,} have joined. "
            f"The precision is now between {low:.2f} and {high:.2f}."
        )

    def _now(self, audit: Audit) -> _Now | None:
        """A person's answer is believed. Any other label that came or went may be right or wrong."""
        if self.run.fault(tables.LABELS) or self.run.fault(tables.ROWS):
            return None
        if audit.is_current(self.run):
            count = audit.population or len(audits.labels_of(self.run, audit.of))
            return _Now(count, 0, 0, audit.share().times(count))
        if (then := audits.population(self.run, audit)) is None:
            return None
        kept, dropped = audits.labels_of(self.run, "kept"), audits.labels_of(self.run, "dropped")
        now, other = (kept, dropped) if audit.of == "kept" else (dropped, kept)
        left, joined = _without(then, now), _without(now, then)
        left_unsure = len(_without(left, _by_a_person(other)))
        joined_unsure = len(joined) - len(_by_a_person(joined))
        # A person drops wrong labels and keeps right ones.
        known = len(joined) - joined_unsure if audit.of == "kept" else left_unsure - len(left)
        value, low, high = audit.share().times(len(then))
        ends = np.array([value, low - left_unsure, high + joined_unsure]) + known
        return _Now(len(now), len(left), len(joined), Share(*ends.clip(0, len(now)).tolist()))


def _by_a_person(labels: pa.Table) -> pa.Table:
    return labels.filter(pc.field("reason") == "corrected")


def _without(labels: pa.Table, others: pa.Table) -> pa.Table:
    ours, theirs = (pc.binary_join_element_wise(x["content"], x["label"], " ") for x in (labels, others))
    return labels.filter(artifacts.positions(ours, theirs) < 0)


def _opening(audit: Audit) -> str:
    return f"An audit of {audit.answered or len(audit.right) - audit.right.count(None):,} random"


def _shown(share: Share) -> str:
    return f"{share.value:.2f} ({CONFIDENCE:.0%} interval: {share.low:.2f} to {share.high:.2f})"
