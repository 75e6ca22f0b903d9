"""What each class means: the user's definition, a WordNet sense, or just its name."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ..errors import CaproError, some
from . import wordnet
from .specs import ClassSpec

log = logging.getLogger(__name__)


def resolve(classes: Sequence[ClassSpec], origin: str) -> list[ClassSpec]:
    """Give each class its synset as an offset. A bare name with several senses is left as it is."""
    resolved, unknown = [], []
    for spec in classes:
        try:
            unlike = tuple(str(wordnet.sense(x)) if wordnet.is_synset(x) else x for x in spec.unlike)
            synset = wordnet.sense(spec.synset).id if spec.synset else None
        except CaproError as error:
            raise CaproError(f"{origin}, class '{spec.name}': {error}") from None
        if not synset and not spec.definition:
            options = wordnet.senses(spec.name)
            if len(options) == 1:
                synset = options[0].id
            elif not options:
                unknown.append(spec.name)
        resolved.append(replace(spec, synset=synset, unlike=unlike))
    if unknown:
        log.warning(f"WordNet lacks {some(unknown)}, so the name alone is matched. A definition does better.")
    return resolved


def is_unclear(spec: ClassSpec) -> bool:
    """Of a class that `resolve` has seen."""
    return not (spec.synset or spec.definition) and len(wordnet.senses(spec.name)) > 1


def describe(spec: ClassSpec, hypernyms: bool = True, hyponyms: bool = False) -> str:
    """The text whose vector is the class's textual prototype."""
    if spec.definition or not spec.synset:
        return spec.definition or spec.name
    senses = [wordnet.sense(spec.synset)]
    senses += wordnet.hypernyms(spec.synset) if hypernyms else []
    senses += wordnet.hyponyms(spec.synset) if hyponyms else []
    return ". ".join(map(str, senses))
