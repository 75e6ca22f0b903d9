"""Markdown in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence


def as_text(text: str) -> str:
    """On one line, and with nothing that would be taken for markup."""
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(text.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([as_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
