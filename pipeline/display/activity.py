"""One line that says what is being done, how far the whole job is, and how long it may still take."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ..files import write_text
from .console import err, log

_TICK, _LINE_EVERY = 0.5, 7
"""Seconds between looks at the work, and between lines where there is no terminal to draw on."""
_ESTIMATE_FROM = 0.15
"""In its first two minutes, a job that has done less than this share has mostly been starting."""


@dataclass(eq=False)
class _Step:
    what: str
    total: int = 0
    """0 for work of unknown length."""
    done: int = 0

    def __str__(self) -> str:
        return f"{self.what}, {self.done:,} of {self.total:,}" if self.total else self.what

    def advance(self, amount: int) -> None:
        self.done += amount


@dataclass
class _Job:
    name: str
    efforts: Mapping[str, float]
    """Of its parts, in their order. A part is under way while a step of its name is."""
    file: Path
    started: float = field(default_factory=time.monotonic)
    share: float = 0

    def describe(self, steps: list[_Step]) -> str:
        if not (parts := list(self.efforts)):
            return f"{self.name} is under way"
        if current := next((step for step in steps if step.what in parts), None):
            within = next((step.done / step.total for step in steps if step.total), 0)
            done = sum(map(self.efforts.__getitem__, parts[: parts.index(current.what)]))
            done += min(within, 1) * self.efforts[current.what]
            self.share = max(self.share, done / sum(self.efforts.values()))
        words = f"{self.name} is {self.share:.0%} done"
        spent = time.monotonic() - self.started
        if self.share < (_ESTIMATE_FROM if spent < 120 else 0.001):
            return words
        left = spent * (1 - self.share) / self.share
        return f"{words}, with about {_duration(left)} left"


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
        return f"{job.describe(steps)}. {doing}".strip() if job else doing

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
def job(name: str, file: Path, efforts: Mapping[str, float] | None = None) -> Iterator[None]:
    """Show the steps inside as parts of one job. Other processes can read its line through `running`."""
    with FileLock(file.with_suffix(".running")):
        _display.job = _Job(name, efforts or {}, file)
        try:
            write_text(file, _display.line())
            with working(name):
                yield
        finally:
            _display.job = None
            file.unlink(missing_ok=True)


def expect(efforts: Mapping[str, float]) -> None:
    """Give the job under way its parts, once they are known."""
    if _display.job:
        _display.job.efforts, _display.job.started = efforts, time.monotonic()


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


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(round(seconds / 5) * 5, 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
