"""From a caption as written to the text that is worth encoding."""

import html
import re

MAX_CAPTION = 10_000
"""Characters. A longer caption is cut."""

_NOISE = re.compile(
    r"<(script|style)\b.*?</\1\s*>"
    r"|</?[a-z!][^<>]*>"
    r"|\b(?:https?://|www\.)\S+"
    r"|\.(?:jpe?g|png|gif|webp|bmp|tiff?|svg|avif|heic)\b",
    re.IGNORECASE | re.DOTALL,
)
_WORD = re.compile(r"\b[^\W\d]+\d{0,2}\b|[^\W\da-z]", re.IGNORECASE)
_CAMERA_WORDS = re.compile(r"(im|img|image|dsc[nf]?|photo|pic|picture|file|untitled|[a-z])\d*", re.IGNORECASE)


def words(text: str) -> list[str]:
    """The words that say something, as `IMG`, `4032` and `9f86d081` do not."""
    return [word for word in _WORD.findall(text) if not _CAMERA_WORDS.fullmatch(word)]


def plain_text(caption: str | None) -> str | None:
    """The caption without markup, URLs and file suffixes, or None if it says nothing."""
    text = " ".join(_NOISE.sub(" ", html.unescape(caption or "")).replace("_", " ").split())
    return text if words(text) else None
