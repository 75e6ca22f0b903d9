"""A classes table to start from, for names whose meaning is unclear. It loads no model."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..errors import CaproError, some
from ..spreadsheets import write_csv
from . import definitions, wordnet
from .specs import ClassSpec
from .wordnet import Sense

_HEADER = [
    "name",
    "synset",
    "definition",
    "unlike",
    "queries",
    "medium",
    "all_but",
    "meaning",
    "other_senses",
]
_VISIBLE = "physical_entity.n.01"
_SHOWN = 12
_CAPTION_WEIGHT, _PICTURE_WEIGHT, _RANK_WEIGHT = 4.0, 4.0, 0.05
"""Beside a weight of 1 for being the same kind of thing as all the other classes."""
_SHORTEST_WORD = 4
"""Shorter words are mostly "the" and "of"."""


class Seen(NamedTuple):
    """What the pictures of a class say of one sense of its name."""

    share: float
    """Of the pictures that fit it better than the other senses."""
    is_shown: bool
    """Whether they show it at all."""


Pictured = Mapping[str, Mapping[Sense, Seen]]
"""For each class whose pictures were looked at."""


def write_if_unclear(
    classes: Sequence[ClassSpec],
    captions: Mapping[str, list[str]],
    pictured: Pictured,
    other_reading: str | None,
    origin: str,
    folder: Path,
) -> None:
    """Stop with a draft in the folder, unless all is clear. `captions` has some of each bare noun's."""
    ranked = ranked_senses(classes, captions, pictured)
    shown = {name: [x for x in ranked[name] if _is_shown(name, x, pictured)] for name in ranked}
    several = [name for name in ranked if shown[name] and len(ranked[name]) > 1]
    undefined = [name for name in ranked if not shown[name]]
    if not (several or undefined or other_reading):
        return
    file = _write(
        [_row(spec, shown.get(spec.name, []), ranked.get(spec.name, [])) for spec in classes], folder
    )
    lines = [
        several and f"{some(several)} can mean several things, and capro does not guess.",
        undefined and f"No sense that WordNet has for {some(undefined)} seems to be what the pictures show.",
        other_reading,
        f"{file} has every class, with the sense that seems likeliest and the others beside it.",
        "Check each synset there, and write a definition where there is none. Then run the same command with",
        f"  --classes {file}",
        several and f"\n{wordnet.PASTE_HEADER}",
        *(wordnet.pasteable(name, shown[name][:1]) for name in several[:_SHOWN]),
    ]
    raise CaproError(f"{origin}: " + "\n".join(line for line in lines if isinstance(line, str)))


def _is_shown(name: str, sense: Sense, pictured: Pictured) -> bool:
    """No picture shows the abstract sense of a number or an adjective."""
    if (name.isdecimal() or wordnet.is_adjective(name)) and not wordnet.is_kind_of(sense.id, _VISIBLE):
        return False
    return name not in pictured or pictured[name][sense].is_shown


def ranked_senses(
    classes: Sequence[ClassSpec], captions: Mapping[str, list[str]], pictured: Pictured
) -> dict[str, list[Sense]]:
    """For each class that has `captions`, its senses, the likeliest first.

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
        fit = {
            sense: kinship(sense) + _CAPTION_WEIGHT * mentions[place] - _RANK_WEIGHT * math.log1p(place)
            for place, sense in enumerate(senses)
        }
        if seen := pictured.get(name):
            return sorted(senses, key=lambda sense: -fit[sense] - _PICTURE_WEIGHT * seen[sense].share)
        return sorted(
            senses,
            key=lambda s: (definitions.is_individual(s), not wordnet.is_kind_of(s.id, _VISIBLE), -fit[s]),
        )

    return {name: ranked(name) for name in captions}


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


def _row(spec: ClassSpec, shown: list[Sense], ranked: list[Sense]) -> list[str]:
    chosen = wordnet.sense(spec.synset) if spec.synset else next(iter(shown), None)
    return [
        spec.name,
        chosen.name if chosen else "",
        spec.definition or "",
        "|".join(spec.unlike),
        "|".join(spec.queries),
        spec.medium or "",
        "|".join(spec.all_but),
        chosen.definition if chosen else "Write a definition." * bool(ranked),
        " | ".join(f"{sense.name}: {sense.definition}" for sense in ranked if sense != chosen),
    ]


def _write(rows: list[list[str]], folder: Path) -> Path:
    """An earlier draft may have been edited, so it is never written over."""
    folder.mkdir(parents=True, exist_ok=True)
    written = folder / ".draft.partial"
    write_csv(written, _HEADER, rows)
    names = (folder / f"classes-draft{f'-{number}' if number > 1 else ''}.csv" for number in count(1))
    return written.replace(next(n for n in names if not n.exists() or n.read_bytes() == written.read_bytes()))
