"""What each class means: the user's definition, a WordNet sense, or just its name."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from . import wordnet
from .classes import ClassSpec
from .errors import CaproError, some
from .wordnet import Sense

_MOST_LISTED = 12

log = logging.getLogger(__name__)


def resolve(
    classes: Sequence[ClassSpec], origin: str, order: Callable[[str, list[Sense]], list[Sense]]
) -> list[ClassSpec]:
    """Give each class its synset as an offset, and refuse to guess among several.

    `order` sorts the senses of an ambiguous name for the message.
    """
    resolved, ambiguous, unknown = [], {}, []
    for spec in classes:
        try:
            unlike = tuple(str(wordnet.sense(x)) if wordnet.is_synset(x) else x for x in spec.unlike)
            synset = wordnet.sense(spec.synset).id if spec.synset else None
        except CaproError as error:
            raise CaproError(f"{origin}, class '{spec.name}': {error}") from None
        if not synset and not spec.definition:
            options = wordnet.senses(spec.name)
            if len(options) > 1:
                ambiguous[spec.name] = options
            elif options:
                synset = options[0].id
            else:
                unknown.append(spec.name)
        resolved.append(replace(spec, synset=synset, unlike=unlike))
    if ambiguous:
        raise CaproError(_choices(ambiguous, origin, order))
    if unknown:
        log.warning(f"WordNet lacks {some(unknown)}, so the name alone is matched. A definition does better.")
    return resolved


def _choices(
    ambiguous: dict[str, list[Sense]], origin: str, order: Callable[[str, list[Sense]], list[Sense]]
) -> str:
    names = list(ambiguous)
    listed = [wordnet.pasteable(name, order(name, ambiguous[name])) for name in names[:_MOST_LISTED]]
    rest = names[_MOST_LISTED:]
    return "\n".join(
        [
            f"{origin}: {some(names)} can mean several things, and capro does not guess.",
            "Put one line for each class into the classes table (--classes FILE), or write your own",
            "definition. The senses that fit the captions best come first.",
            f"\n{wordnet.PASTE_HEADER}",
            "\n\n".join(listed),
            *([f"\n`capro senses WORD` lists those of the others: {', '.join(rest)}"] if rest else []),
        ]
    )


def describe(spec: ClassSpec, hypernyms: bool = True, hyponyms: bool = False) -> str:
    """The text whose vector is the class's textual prototype."""
    if spec.definition or not spec.synset:
        return spec.definition or spec.name
    senses = [wordnet.sense(spec.synset)]
    senses += wordnet.hypernyms(spec.synset) if hypernyms else []
    senses += wordnet.hyponyms(spec.synset) if hyponyms else []
    return ". ".join(map(str, senses))
