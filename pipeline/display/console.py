"""What the user sees: messages, warnings and errors, and no noise from libraries."""

import errno
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from ...data.errors import CaproError
from ...data.urls import without_secrets

# Markup is off, so that square brackets in a caption or a path stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
log = logging.getLogger("capro")

INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(without_secrets(record.getMessage()))
        if log.handlers == [self] and not logging.root.handlers and logging.lastResort:
            logging.lastResort.emit(record)  # which this handler's presence would switch off


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    collector = _Collector()
    log.addHandler(collector)
    try:
        yield collector.messages
    finally:
        log.removeHandler(collector)


class _Printer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = without_secrets(record.getMessage())
        if message not in self.printed:
            self.printed.add(message)
            is_warning = record.levelno >= logging.WARNING
            err.print(f"Warning: {message}" if is_warning else message, style="yellow" if is_warning else "")


def spare_the_collector() -> None:
    """Importing the models' libraries makes a million objects that never die.

    Searching them for cycles again and again slows every command. They are not frozen at the exit, since
    libraries that are bound with nanobind would then print them as leaks.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def command_line() -> Iterator[None]:
    """Print capro's messages and no library's, and end a user's mistake without a traceback."""
    spare_the_collector()
    for name, value in {
        "TRANSFORMERS_VERBOSITY": "error",
        "HF_HUB_VERBOSITY": "error",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack a caption's letters.
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    logging.root.addHandler(logging.NullHandler())
    log.handlers, log.propagate = [_Printer()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        yield
    except (CaproError, OSError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "\nFree some space, and the same command goes on from here." if full else ""
        err.print(f"Error: {without_secrets(str(error))}{cure}", style="red")
        sys.exit(1)
    except KeyboardInterrupt:
        err.print("Stopped. The same command goes on from here.")
        os._exit(INTERRUPTED)  # Threads in the middle of a shard would hold up a normal exit.
