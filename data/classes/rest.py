"""A class for all the rest, such as `other` or `not_hot_dog`. It is known by what it excludes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..errors import CaproError, did_you_mean
from . import rivals, wordnet
from .specs import ClassSpec

_ALL, _NONE = ("*", "all", "all others", "others", "the others", "yes"), ("no", "none", "-")
_NAME = re.compile(
    r"(all )?(the )?others?( \w+)?|(the )?rest|unknowns?|misc(ellaneous)?|none( of .+)?|neither|nothing"
    r"|(any|every|some)thing else"
)
_NAME_OF_A_THING_TOO = re.compile(r"backgrounds?|negatives?|random")
"""Such a class is the rest only if it has no definition."""
_NEGATED_NAME = re.compile(r"(?:not|non|no|without)( ?)(.+)")
_DEFINITION = re.compile(
    r"(?:(?:anything|everything|whatever|all|(?:any |all |an? )?(?:image|photo|picture)s?)\b.{0,30}?"
    r"\b(?:but|except(?: for)?|other than|not|neither|without)|not|neither|no) (.+)"
)
_DEFINITION_OF_ALL_ELSE = re.compile(r"((any|every|some)thing|all) else\b.*|none of .+|(any|all) other .+")


def understood(classes: Sequence[ClassSpec]) -> list[ClassSpec]:
    """Each with the names of the classes that it excludes as its `all_but`. A usual class has none."""
    names = {_key(label): spec.name for spec in classes for label in (*spec.queries, spec.name)}
    said = {spec.name: _given(spec, names) if spec.all_but else _recognised(spec, names) for spec in classes}
    usual = [name for name, excluded in said.items() if excluded is None]

    def excluded_by(name: str) -> tuple[str, ...]:
        named = said[name]
        return () if named is None else tuple([other for other in usual if other in named] or usual)

    return [replace(spec, all_but=excluded_by(spec.name)) for spec in classes]


def _given(spec: ClassSpec, names: dict[str, str]) -> list[str] | None:
    """None for a usual class, and nothing for one that excludes all the others."""
    if _key(spec.all_but[0]) not in names and (word := spec.all_but[0].casefold()) in (*_ALL, *_NONE):
        return [] if word in _ALL else None
    for name in spec.all_but:
        if _key(name) not in names:
            raise CaproError(
                f"The class '{spec.name}' is all but '{name}', which is no class."
                f"{did_you_mean(name, names.values())} Write * for all the others."
            )
    return [names[_key(name)] for name in spec.all_but]


def _recognised(spec: ClassSpec, names: dict[str, str]) -> list[str] | None:
    name, definition = _words(spec.name), _words(spec.definition or "")
    if spec.synset:
        return None
    if _DEFINITION_OF_ALL_ELSE.fullmatch(definition):
        return []
    if (said := _DEFINITION.fullmatch(definition)) and (named := _classes_in(said[1], names)):
        return named
    negated = _NEGATED_NAME.fullmatch(name)
    is_a_noun = negated and bool(wordnet.senses(name))  # "notable" beside "able"
    if negated and not is_a_noun and (named := _classes_in(negated[2], names)):
        return named
    is_usual = _NAME_OF_A_THING_TOO.fullmatch(name) or (negated and negated[1] and not is_a_noun)
    return [] if _NAME.fullmatch(name) or (is_usual and (said or not definition)) else None


def _classes_in(text: str, names: dict[str, str]) -> list[str]:
    """Those that a text such as "a cat or a dog" lists, if it lists nothing else."""
    for listed in ([rivals.without_article(text)], rivals.unwanted(text)):
        if all(key in names for key in map(_key, listed)):
            return [names[_key(name)] for name in listed]
    return []


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|,", text.casefold()))


def _key(name: str) -> str:
    """`hotdogs` and `hot_dog` have the same, and so have `mask` and `with mask`."""
    return _words(name).removeprefix("with ").replace(" ", "").removesuffix("s")
