"""Telling, without a network, whether captions or names are in another language than English."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

from .captions import plain_text, words

_NOT_FOREIGN = ("en", "pcm", "la", "zxx")
"""English, the pidgin that terse English is taken for, the Latin of species' names, and no language."""
_LEAST_CHANCE, _LIKELIER = 0.25, 3
"""A text is foreign if one language has this chance, and is so many times as likely as all of those."""
_FEWEST_WORDS, _MOST_WORDS = 2, 100
_FOREIGN_SHARE, _FEWEST_FOREIGN = 0.2, 5
"""Many captions are too short to tell, and a few English tags in a hundred pass for foreign."""


def of_text(text: str) -> str | None:
    """The ISO 639 code of its language, if that is plainly not English."""
    said = words(text)[:_MOST_WORDS]
    if len(said) < _FEWEST_WORDS and text.isascii():
        return None
    chances = dict(_identifier().rank(" ".join(said)))
    likeliest = max(chances, key=chances.__getitem__)
    needed = max(_LEAST_CHANCE, _LIKELIER * sum(chances[code] for code in _NOT_FOREIGN))
    return likeliest if chances[likeliest] > needed else None


def of_captions(captions: Iterable[str], labels: Iterable[str]) -> str | None:
    """The commonest other language, if a substantial share of the captions is not English.

    The labels' own words do not count: "ravioli" does not make a caption Italian. Equal captions count once.
    """
    keywords = {word.casefold() for label in labels for word in words(label.replace("_", " "))}
    said = (words(plain_text(caption) or "") for caption in captions)
    texts = {" ".join(word for word in own if word.casefold() not in keywords) for own in said}
    languages = [of_text(text) for text in texts if text]
    foreign = Counter(sorted(filter(None, languages)))
    if foreign.total() < max(_FOREIGN_SHARE * len(languages), _FEWEST_FOREIGN):
        return None
    return foreign.most_common(1)[0][0]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
