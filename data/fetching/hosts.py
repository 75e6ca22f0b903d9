"""Keeping to the pace that a host allows."""

import asyncio
import time
from email.utils import parsedate_to_datetime

from . import Failure
from .addresses import Refused

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60
_FIRST_GAP, _SLOWING, _QUICKENING = 0.005, 2, 0.99
_POSTPONED = Failure("its server asked for a long pause", may_pass=True, was_tried=False)
SILENT = Failure("its server has stopped answering", may_pass=True)
_TIMEOUTS_AT_FIRST, _TIMEOUTS_LATER = 8, 256
"""So many in a row, and a host's other URLs wait for the next cleaning, which spares the other hosts."""


class Host:
    """Each refusal doubles the gap between requests, and each success narrows it a little."""

    def __init__(self, at_a_time: int, patience: int) -> None:
        """After `patience` refusals in a row, its other URLs wait for the next cleaning."""
        self.turns, self.busy, self._patience = asyncio.Semaphore(at_a_time), 0, patience
        self._gap = self._next_turn = self._paused_until = self._slowed_at = 0.0
        self._refusals, self._timeouts_left = 0, _TIMEOUTS_AT_FIRST

    async def wait(self) -> float:
        """Until the next request may go, and return that time."""
        if self._timeouts_left <= 0:
            raise Refused(SILENT)
        while (pause := max(self._paused_until, self._next_turn) - time.monotonic()) > 0:
            if pause > _LONGEST_PAUSE:
                raise Refused(_POSTPONED)
            await asyncio.sleep(pause)
        self._next_turn = (now := time.monotonic()) + self._gap
        return now

    def answered(self) -> None:
        self._timeouts_left = _TIMEOUTS_LATER

    def timed_out(self) -> None:
        self._timeouts_left -= 1

    def served(self) -> None:
        self._refusals, self._gap = 0, self._gap * _QUICKENING

    def pause(self, retry_after: str) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + _seconds(retry_after))

    def slow_down(self, asked_at: float) -> None:
        """Requests that were already on their way say nothing new."""
        if asked_at < self._slowed_at:
            return
        self._slowed_at, self._gap = time.monotonic(), max(self._gap * _SLOWING, _FIRST_GAP)
        pause = _FIRST_PAUSE * 2**self._refusals if self._refusals <= self._patience else float("inf")
        self._paused_until = max(self._paused_until, self._slowed_at + pause)
        self._refusals += 1


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
