"""One line that says what is being done, how far that is, and how long it may still take."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ..files import write_text
from .console import err, log

_TICK, _LINE_EVERY = 0.5, 7
"""Seconds between looks at the work, and between lines where there is no terminal to draw on."""
_ESTIMATE_AFTER = 5
"""Seconds. Until then, work has mostly been starting."""


@dataclass(eq=False)
class _Step:
    what: str
    total: int = 0
    """0 for work of unknown length."""
    done: int = 0
    started: float = field(default_factory=time.monotonic)
    left: float | None = None
    """Seconds, by the pace up to its last advance."""

    def __str__(self) -> str:
        words = f"{self.what}, {self.done:,} of {self.total:,}" if self.total else self.what
        return f"{words}, about {duration(self.left)} left" if self.left else words

    def advance(self, amount: int) -> None:
        self.done += amount
        if self.done and (spent := time.monotonic() - self.started) >= _ESTIMATE_AFTER:
            self.left = spent * max(self.total - self.done, 0) / self.done


class _Job(NamedTuple):
    name: str
    file: Path


class _Display:
    """A thread of its own keeps it alive, so it speaks while the work is silent."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.job: _Job | None = None
        self._turn, self._ending = threading.Lock(), ExitStack()

    @contextmanager
    def showing(self, step: _Step) -> Iterator[None]:
        with self._turn:
            if not self.steps:
                self._start()
            self.steps.append(step)
        try:
            yield
        finally:
            with self._turn:
                self.steps.remove(step)
                if not self.steps:
                    self._ending.close()

    def line(self) -> str:
        steps, job = list(self.steps), self.job
        shown = [step for step in steps if not job or step.what != job.name]
        doing = ": ".join(map(str, shown[:1] + shown[1:][-1:]))  # the outermost step, and the innermost
        return f"{job.name} is under way. {doing}".strip() if job else doing

    def _start(self) -> None:
        ended, spinner = threading.Event(), None
        if err.is_terminal and log.isEnabledFor(logging.INFO):
            spinner = Spinner("dots")
            self._ending.enter_context(Live(spinner, console=err, transient=True))
        thread = threading.Thread(target=self._tell, args=[ended, spinner], daemon=True)
        thread.start()
        self._ending.callback(thread.join)
        self._ending.callback(ended.set)

    def _tell(self, ended: threading.Event, spinner: Spinner | None) -> None:
        started = last_line = time.monotonic()
        while not ended.wait(_TICK):
            line, now = self.line(), time.monotonic()
            if job := self.job:
                with suppress(OSError):  # A full disk is for the work itself to report.
                    write_text(job.file, line)
            if spinner:
                spinner.update(text=Text(line))
            elif now - last_line >= _LINE_EVERY:
                last_line = now
                log.info(f"  {now - started:.0f} s: {line}")


_display = _Display()


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts what is done."""
    with _display.showing(step := _Step(what, total)):
        yield step.advance


@contextmanager
def working(what: str) -> Iterator[None]:
    """For work of unknown length."""
    with _display.showing(_Step(what)):
        yield


@contextmanager
def job(name: str, file: Path) -> Iterator[None]:
    """Show the steps inside as parts of one job. Other processes can read its line through `running`."""
    with FileLock(file.with_suffix(".running")):
        _display.job = _Job(name, file)
        try:
            write_text(file, _display.line())
            with working(name):
                yield
        finally:
            _display.job = None
            file.unlink(missing_ok=True)


def running(file: Path) -> str | None:
    """The line of the job that writes this file, if its process still lives."""
    try:
        line = file.read_text(encoding="utf-8")
        try:
            with FileLock(file.with_suffix(".running"), timeout=0):
                return None
        except Timeout:
            return line
    except OSError:
        return None


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(round(seconds / 5) * 5, 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
