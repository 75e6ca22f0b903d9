"""A classes table to start from, for names that can mean several things. It loads no model."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from ..errors import CaproError, some
from ..spreadsheets import write_csv
from . import definitions, wordnet
from .specs import ClassSpec
from .wordnet import Sense

_HEADER = ["name", "synset", "definition", "unlike", "queries", "meaning", "other_senses"]
_VISIBLE = "physical_entity.n.01"
_SHOWN = 12
_CAPTION_WEIGHT, _PICTURE_WEIGHT, _RANK_WEIGHT = 4.0, 4.0, 0.05
"""Beside a weight of 1 for being the same kind of thing as all the other classes."""
_SHORTEST_WORD = 4
"""Shorter words are mostly "the" and "of"."""

Pictured = Mapping[str, Mapping[Sense, float]]
"""For each class whose pictures were looked at, the share of them that show each sense."""


def refusal(
    classes: Sequence[ClassSpec],
    captions: Mapping[str, list[str]],
    pictured: Pictured,
    origin: str,
    folder: Path,
) -> CaproError:
    """Write the draft into the folder, and return the error that points to it.

    `captions` has some captions of each unclear class.
    """
    ranked = ranked_senses(classes, captions, pictured)
    file = _write([_row(spec, ranked.get(spec.name, [])) for spec in classes], folder)
    likeliest = [wordnet.pasteable(name, senses[:1]) for name, senses in ranked.items()][:_SHOWN]
    lines = [
        f"{origin}: {some(list(ranked))} can mean several things, and capro does not guess.",
        f"{file} has every class, with the sense that seems likeliest and the others beside it.",
        "Check each synset there, or write a definition. Then run the same command with",
        f"  --classes {file}",
        "",
        wordnet.PASTE_HEADER,
    ]
    return CaproError("\n".join(lines + likeliest))


def ranked_senses(
    classes: Sequence[ClassSpec], captions: Mapping[str, list[str]], pictured: Pictured
) -> dict[str, list[Sense]]:
    """For each unclear class, its senses, the likeliest first.

    A sense is likely if its class's pictures show it, if its captions use its words (Lesk, 1986), and if the
    other classes have senses of the same kind: among vegetables, a squash is no game. Where no picture was
    looked at, kinds of things come before named individuals, and what can be photographed before the rest.
    """
    options = {spec.name: _options(spec) for spec in classes}
    kinds = {
        name: set().union(*(wordnet.ancestors(s.id) for s in senses)) for name, senses in options.items()
    }
    sharing = Counter(kind for own in kinds.values() for kind in own)

    def kinship(sense: Sense) -> float:
        """Every class is an "entity", which says nothing: a kind counts by how deep it lies."""
        shared = [
            (sharing[kind] - 1) * min(len(wordnet.ancestors(kind)), 8) for kind in wordnet.ancestors(sense.id)
        ]
        return max(shared) / (8 * max(len(classes) - 1, 1))

    def ranked(name: str) -> list[Sense]:
        senses = options[name]
        mentions = _mentions(name, senses, captions.get(name, []))
        merit = {
            sense: kinship(sense) + _CAPTION_WEIGHT * mentions[place] - _RANK_WEIGHT * math.log1p(place)
            for place, sense in enumerate(senses)
        }
        if shares := pictured.get(name):
            return sorted(senses, key=lambda sense: -merit[sense] - _PICTURE_WEIGHT * shares[sense])
        return sorted(
            senses,
            key=lambda s: (definitions.is_individual(s), not wordnet.is_kind_of(s.id, _VISIBLE), -merit[s]),
        )

    return {spec.name: ranked(spec.name) for spec in classes if definitions.is_unclear(spec)}


def _options(spec: ClassSpec) -> list[Sense]:
    return [wordnet.sense(spec.synset)] if spec.synset else wordnet.senses(spec.name)


def _mentions(name: str, senses: list[Sense], captions: list[str]) -> list[float]:
    """For each sense, the share of the captions that use a word which only it has."""
    vocabularies = [_words(" ".join(map(str, [sense, *wordnet.hypernyms(sense.id)]))) for sense in senses]
    uses = Counter(word for words in vocabularies for word in words)
    own = [{word for word in words - _words(name) if uses[word] == 1} for words in vocabularies]
    bags = [_words(caption) for caption in captions]
    return [sum(not words.isdisjoint(bag) for bag in bags) / max(len(bags), 1) for words in own]


def _words(text: str) -> set[str]:
    words = re.findall(rf"[^\W\d_]{{{_SHORTEST_WORD},}}", text.casefold())
    return {re.sub(r"(es|s|e)$", "", word) for word in words if word not in ("with", "from", "that", "this")}


def _row(spec: ClassSpec, ranked: list[Sense]) -> list[str]:
    chosen = wordnet.sense(spec.synset) if spec.synset else next(iter(ranked), None)
    return [
        spec.name,
        chosen.name if chosen else "",
        spec.definition or "",
        "|".join(spec.unlike),
        "|".join(spec.queries),
        chosen.definition if chosen else "",
        " | ".join(f"{sense.name}: {sense.definition}" for sense in ranked[1:]),
    ]


def _write(rows: list[list[str]], folder: Path) -> Path:
    """An earlier draft may have been edited, so it is never written over."""
    folder.mkdir(parents=True, exist_ok=True)
    written = folder / ".draft.partial"
    write_csv(written, _HEADER, rows)
    names = (folder / f"classes-draft{f'-{number}' if number > 1 else ''}.csv" for number in count(1))
    return written.replace(next(n for n in names if not n.exists() or n.read_bytes() == written.read_bytes()))
