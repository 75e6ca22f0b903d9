"""Rivals: what a class's images may show in its place, and the words by which a caption names one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from . import wordnet
from .specs import ClassSpec
from .wordnet import Sense

_ARTICLE = re.compile(r"^(?:an?|the)\s+", re.IGNORECASE)


class Rival(NamedTuple):
    kind: Literal["unlike", "class", "sense", "kin", "thing", "form"]
    """From the user, another class, the name's other senses, WordNet's cousins, or `vocabulary`."""
    name: str
    """For a person, as in "looks like a cooked dish"."""
    text: str
    """For a model."""


def for_captions(spec: ClassSpec, senses: bool, siblings: bool) -> list[Rival]:
    """The class's `unlike`, and if asked, its name's other senses and its siblings."""
    found = [Rival("unlike", terms(text)[0], text) for text in spec.unlike]
    if spec.synset and senses:
        others = _under_other_words(wordnet.senses(spec.name), spec.name, spec.synset)
        found += [Rival("sense", other.lemmas[0], str(other)) for other in others]
    if spec.synset and siblings:
        others = _under_other_words(wordnet.siblings(spec.synset), spec.name, spec.synset)
        found += [Rival("kin", other.lemmas[0], str(other)) for other in others]
    first_of_text = {rival.text: rival for rival in reversed(found)}
    return [rival for rival in dict.fromkeys(found) if first_of_text[rival.text] == rival]


def _under_other_words(senses: Iterable[Sense], name: str, synset: str) -> list[Sense]:
    """Those that are unrelated to the class, without the lemmas that they share with it."""
    own = {word.casefold() for word in (name, *wordnet.sense(synset).lemmas)}
    renamed = (
        replace(sense, lemmas=tuple(word for word in sense.lemmas if word.casefold() not in own))
        for sense in senses
        if not wordnet.are_related(sense.id, synset)
    )
    return [sense for sense in renamed if sense.lemmas]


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
