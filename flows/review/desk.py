"""The one run that the server works on, kept up to date with what other processes do to it."""

import threading
from collections.abc import Sequence

from ...data.corrections import Correction
from ...data.errors import CaproError
from ...pipeline import tables
from ...pipeline.files import stamp
from ...pipeline.run import Run
from .. import answers
from .snapshot import Snapshot

_PATIENCE = 0.3
"""Seconds to wait for the run's lock. A cleaning holds it far longer, and the page must not hang."""


class Desk:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.notice: str | None = None
        """Why `snapshot` is behind the run, if it is."""
        self._turn = threading.RLock()
        with answers.settled(run):
            self._stamps = self._stored_stamps()
            self.snapshot = Snapshot(run, None)

    def current(self) -> Snapshot:
        with self._turn:
            if self._stamps != self._stored_stamps():
                self._load()
            return self.snapshot

    def give(self, given: Sequence[Correction]) -> answers.Effect:
        with self._turn:
            return answers.give(self.run, given, _PATIENCE)

    def take_back(self, call: str) -> answers.Effect:
        with self._turn:
            return answers.take_back(self.run, call, _PATIENCE)

    def _load(self) -> None:
        try:
            with answers.settled(self.run, _PATIENCE):
                stamps = self._stored_stamps()
                self.snapshot = Snapshot(self.run, self.snapshot)
            self._stamps, self.notice = stamps, None
        except CaproError:
            self.notice = f"This run is being cleaned, or its cleaning was stopped. {answers.WAITING}"

    def _stored_stamps(self) -> list[str]:
        return [stamp(self.run.corrections), stamp(self.run.file(tables.LABELS))]
