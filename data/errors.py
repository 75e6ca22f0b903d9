"""The one exception that a user's mistake raises, and helpers for wording it."""

import difflib
import shlex
import sys
from collections.abc import Iterable, Sequence
from importlib.util import find_spec

from .urls import without_secrets


class CaproError(Exception):
    """A mistake that the user can mend. The message names the file, the cause and the cure."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest spelling, or nothing when none is near."""
    spellings = {option.casefold(): option for option in options}
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean '{spellings[nearest[0]]}'?" if nearest else ""


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, without the secrets of URLs, and how many more there are."""
    shown = ", ".join(map(without_secrets, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def install_command(arguments: str) -> str:
    """For the environment that is running. One that uv made has no pip."""
    python = shlex.quote(sys.executable)
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return f"{installer} {arguments}"
