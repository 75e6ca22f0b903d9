"""The noun senses of WordNet 3.0, whose offsets are ImageNet's ids."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from ..errors import CaproError, did_you_mean
from .specs import SYNSET_ID

PASTE_HEADER = "name,synset,definition"
_SYNSET_NAME = re.compile(r"(.+)\.n\.(\d+)")


@dataclass(frozen=True)
class Sense:
    """One meaning of a word."""

    id: str
    """Such as `n02012849`."""
    name: str
    """Such as `crane.n.05`."""
    lemmas: tuple[str, ...]
    definition: str

    def __str__(self) -> str:
        return f"{', '.join(self.lemmas)}: {self.definition}"


@cache
def corpus() -> Any:
    """nltk's reader. WordNet is installed on first use."""
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    from .wordnet_install import find_or_install

    class Reader(WordNetCorpusReader):
        def map_wn(self, version: str = "wordnet") -> None:
            """Skip the map between versions: it takes seconds, and serves other languages only."""

    with warnings.catch_warnings(action="ignore"):
        return Reader(find_or_install(), None)


def senses(word: str) -> list[Sense]:
    """The noun senses of a word, in WordNet's order."""
    return _senses(corpus().synsets("_".join(word.lower().split()), "n"))


def is_adjective(word: str) -> bool:
    return bool(corpus().synsets("_".join(word.lower().split()), "a"))


def is_synset(text: str) -> bool:
    return bool(SYNSET_ID.fullmatch(text.lower()) or _SYNSET_NAME.fullmatch(text.lower()))


def sense(synset: str) -> Sense:
    """The sense that `n02012849` or `crane.n.05` stands for."""
    return _senses([_synset(synset)])[0]


def hypernyms(synset: str) -> list[Sense]:
    return _senses(_parents(_synset(synset)))


def names_of_cousins(synset: str, family_size: int) -> list[str]:
    """Its siblings, and all else under its ancestors that have at most `family_size` descendants.

    The nearest come first. A larger class has none, since some of its kinds look more like a cousin.
    """

    def family(head: Any) -> list[Any] | None:
        members = list(islice(head.closure(_children), family_size + 1))
        return members if len(members) <= family_size else None

    if family(own := _synset(synset)) is None:
        return []
    ancestors = _parents(own)
    found = [child for parent in ancestors for child in _children(parent)]
    while ancestors:
        small = {step: members for step in ancestors if (members := family(step)) is not None}
        found += [member for members in small.values() for member in members]
        ancestors = [parent for step in small for parent in _parents(step)]
    names = {name.casefold() for name in sense(synset).lemmas}
    others = (x for x in _senses(found) if names.isdisjoint(map(str.casefold, x.lemmas)))
    return list(dict.fromkeys(x.lemmas[0] for x in others if not are_related(synset, x.id)))


def is_kind_of(synset: str, other: str) -> bool:
    return _synset(other) in _lineage(synset)


@cache
def ancestors(synset: str) -> frozenset[str]:
    """The ids of all that it is a kind of, and its own."""
    return frozenset(sense.id for sense in _senses(_lineage(synset)))


def are_related(synset: str, other: str) -> bool:
    """Whether they are the same, or one is a kind of the other."""
    return is_kind_of(synset, other) or is_kind_of(other, synset)


def pasteable(word: str, options: Iterable[Sense]) -> str:
    """One line of a classes table for each sense."""
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows((word, option.name, str(option)) for option in options)
    return lines.getvalue().rstrip("\n")


def _parents(synset: Any) -> list[Any]:
    return sorted(synset.hypernyms() + synset.instance_hypernyms())


def _children(synset: Any) -> list[Any]:
    return sorted(synset.hyponyms() + synset.instance_hyponyms())


@cache
def _lineage(synset: str) -> frozenset[Any]:
    return frozenset(step for path in _synset(synset).hypernym_paths() for step in path)


def _senses(synsets: Iterable[Any]) -> list[Sense]:
    return [
        Sense(
            f"n{synset.offset():08d}",
            synset.name(),
            tuple(lemma.replace("_", " ") for lemma in synset.lemma_names()),
            synset.definition(),
        )
        for synset in dict.fromkeys(synsets)
    ]


@cache
def _synset(text: str) -> Any:
    from nltk.corpus.reader.wordnet import WordNetError

    written = "_".join(text.lower().split())
    named = _SYNSET_NAME.fullmatch(written)
    found = None
    try:
        with warnings.catch_warnings(action="ignore"):
            if SYNSET_ID.fullmatch(written):
                found = corpus().synset_from_pos_and_offset("n", int(written[1:]))
            elif named and int(named[2]) > 0:
                found = corpus().synset(written)
    except (WordNetError, ValueError):
        pass
    if found is None:
        raise CaproError(f"'{text}' is not a noun synset of WordNet 3.0.{_nearest(written)}")
    return found


def _nearest(written: str) -> str:
    word, _, rest = written.partition(".")
    if options := senses(word):
        return f" The senses of '{word}' are:\n{pasteable(word, options)}"
    alike = (f"{lemma}.{rest}" for lemma in corpus().all_lemma_names("n") if rest and lemma[0] == word[:1])
    return did_you_mean(written, alike) or " Write it as n02012849 or crane.n.05; see `capro senses WORD`."
