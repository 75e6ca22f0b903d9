"""The one run that the server works on, kept up to date with what other processes do to it."""

import threading

from ...data.errors import CaproError
from ...pipeline import tables
from ...pipeline.files import stamp
from ...pipeline.run import Run
from ..config import session_on
from .snapshot import Snapshot

_PATIENCE = 0.3
"""Seconds to wait for the run's lock. A cleaning holds it far longer, and the page must not hang."""
_BEHIND = (
    "This run is in use or half cleaned. Your answers are stored, and take effect when that work has ended."
)


class ServedRun:
    def __init__(self, run: Run) -> None:
        self.run, self.session = run, session_on(run, _PATIENCE)
        self.notice: str | None = None
        """Why `snapshot` is behind the run, if it is."""
        self.turn = threading.RLock()
        """Held while the run is changed or read anew, so that two tabs take turns."""
        with session_on(run).settled():
            self._stamps = self._stored_stamps()
            self.snapshot = Snapshot(run, None)

    def current(self) -> Snapshot:
        with self.turn:
            if self._stamps != self._stored_stamps():
                self._load()
            return self.snapshot

    def _load(self) -> None:
        try:
            with self.session.settled():
                stamps = self._stored_stamps()
                self.snapshot = Snapshot(self.run, self.snapshot)
            self._stamps, self.notice = stamps, None
        except CaproError:
            self.notice = _BEHIND

    def _stored_stamps(self) -> list[str]:
        return [stamp(self.run.store), stamp(self.run.file(tables.LABELS))]
