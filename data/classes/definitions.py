"""What each class means: the user's definition, a WordNet sense, or just its name."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from .. import language
from ..errors import CaproError, some
from . import rest, wordnet
from .specs import ClassSpec
from .wordnet import Sense

log = logging.getLogger(__name__)


def resolve(
    classes: Sequence[ClassSpec], origin: str, caption_language: str | None = None
) -> list[ClassSpec]:
    """Give each class its synset as an offset. A bare name with several senses is left as it is.

    `caption_language` is that of the captions, if it is not English.
    """
    classes = rest.understood(classes)
    _refuse_foreign(classes, origin, caption_language)
    resolved, unknown, individuals = [], [], []
    for spec in classes:
        try:
            unlike = tuple(str(wordnet.sense(x)) if wordnet.is_synset(x) else x for x in spec.unlike)
            synset = wordnet.sense(spec.synset).id if spec.synset else None
        except CaproError as error:
            raise CaproError(f"{origin}, class '{spec.name}': {error}") from None
        if _is_bare(spec):
            options = wordnet.senses(spec.name)
            if len(options) == 1:
                synset = options[0].id
                if is_individual(options[0]):
                    individuals.append(f"{spec.name} ({options[0].definition})")
            elif not options:
                unknown.append(spec.name)
        resolved.append(replace(spec, synset=synset, unlike=unlike))
    if unknown:
        log.warning(
            f"WordNet lacks {some(unknown)}, so the name alone is matched. An English definition does better."
        )
    if individuals:
        log.warning(f"Taken as proper names: {some(individuals, 3)}. If that is wrong, give a definition.")
    return resolved


def _refuse_foreign(classes: Sequence[ClassSpec], origin: str, caption_language: str | None) -> None:
    """A word of another language may be spelt like an English one: the German "See" is no bishop's seat."""
    at_risk = [spec.name for spec in classes if _is_bare(spec) and wordnet.senses(spec.name)]
    if at_risk and (code := caption_language or _language_of_names(classes)):
        raise CaproError(
            f"{origin}: the {'captions' if caption_language else 'class names'} seem not to be English "
            f"(language: {code}), so WordNet's English senses of {some(at_risk)} may be the wrong ones.\n"
            "Give each class a definition in English, which the image-text model reads, or a synset.\n"
            "Put them in a table with the columns name and definition, and give it with --classes FILE."
        )


def _language_of_names(classes: Sequence[ClassSpec]) -> str | None:
    """English has borrowed "ravioli" and "lasagna", so names are English if most are common nouns in it."""
    names = sorted(spec.name.replace("_", " ") for spec in classes)
    common = [name for name in names if not all(map(is_individual, wordnet.senses(name)))]
    return None if 2 * len(common) > len(names) else language.of_text(" ".join(names))


def _is_bare(spec: ClassSpec) -> bool:
    return not (spec.synset or spec.definition or spec.all_but)


def is_individual(sense: Sense) -> bool:
    """Whether it is one named thing, such as a writer or a city, and not a kind of thing."""
    return bool(wordnet.corpus().synset(sense.name).instance_hypernyms())


def bare_nouns(classes: Sequence[ClassSpec]) -> list[str]:
    """The names that WordNet alone would give a meaning."""
    return [spec.name for spec in rest.understood(classes) if _is_bare(spec) and wordnet.senses(spec.name)]


def describe(spec: ClassSpec) -> str:
    """The text whose vector is the class's textual prototype."""
    if spec.definition or not spec.synset:
        return spec.definition or spec.name
    return ". ".join(map(str, [wordnet.sense(spec.synset), *wordnet.hypernyms(spec.synset)]))
