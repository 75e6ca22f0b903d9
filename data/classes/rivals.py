"""The terms of an `unlike`, and the words by which a caption names one."""

import re
from collections.abc import Sequence

_ARTICLE = re.compile(r"^(?:an?|the)\s+", re.IGNORECASE)


def without_article(text: str) -> str:
    return _ARTICLE.sub("", text.strip())


def terms(rival: str) -> list[str]:
    """`cat, kitten: a feline mammal` has the terms `cat` and `kitten`."""
    parts = re.split(r"[,;/]|\s(?:and|or)\s", rival.partition(":")[0])
    return [term for part in parts if re.search(r"\w", term := without_article(part))] or [rival]


def pattern(words: Sequence[str]) -> str:
    """A regular expression (RE2) for any of these terms, in either number, however it is hyphenated."""
    return "(?i)" + "|".join(map(_pattern, words))


def _pattern(term: str) -> str:
    parts = re.findall(r"[^\W_]+", term) or [re.escape(term)]
    parts[-1] = re.sub(r"(?<=\w{2}[^s\W])s$", "", parts[-1])
    body = r"[\s_'-]*".join(parts) + "(?:e?s)?"
    is_spaced = ord(term[0]) < 0x0E00  # From Thai on, scripts put no spaces between words.
    return rf"(?:^|\PL){body}(?:$|\PL)" if is_spaced else body
