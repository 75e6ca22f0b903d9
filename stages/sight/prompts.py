"""The words in which the model is asked about a class and its rivals."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.classes import rivals, vocabulary, wordnet
from ...data.classes.rivals import Rival
from ...data.classes.specs import ClassSpec
from ...data.classes.vocabulary import Form
from ...data.classes.wordnet import Sense

PLAIN = "a photo"
FAMILY_SIZE = 250
"""Kin are sought under ancestors with at most this many descendants: all dogs, but not all animals."""
_VISIBLE = "physical_entity.n.01"

Encode = Callable[[Sequence[str]], np.ndarray]


@dataclass(frozen=True)
class Subject:
    """What a class shows."""

    spec: ClassSpec
    noun: str
    """Its shortest name."""
    meaning: str
    """The noun with the user's definition, if there is one."""
    sense: Sense | None

    @classmethod
    def of(cls, spec: ClassSpec, encode: Encode) -> "Subject":
        """A definition that is just a noun, such as "a bird", takes the place of the name."""
        name, definition = spec.name.replace("_", " "), spec.definition
        if definition and wordnet.senses(noun := rivals.without_article(definition)):
            return cls(spec, noun, definition, _visible_senses(noun)[0])
        sense = wordnet.sense(spec.synset) if spec.synset else None
        if sense and sense not in wordnet.senses(name):
            name = sense.lemmas[0]
        if not definition:
            return cls(spec, name, name, sense)
        meaning = definition if name.casefold() in definition.casefold() else f"{name}: {definition}"
        return cls(spec, name, meaning, sense or _closest_sense(name, meaning, encode))

    @property
    def texts(self) -> list[str]:
        """WordNet's glosses would only blur them."""
        return [photo_of(self.noun), *([f"{PLAIN} of {self.meaning}"] if self.spec.definition else [])]

    def vector(self, encode: Encode) -> np.ndarray:
        """The mean of its texts' vectors, as long as one of them."""
        vectors = encode(self.texts)
        mean = vectors.mean(axis=0)
        return mean * np.linalg.norm(vectors[0]) / np.linalg.norm(mean)

    @property
    def gloss(self) -> str:
        return f"{PLAIN} of {self.spec.definition or (self.sense.definition if self.sense else self.noun)}"

    @property
    def words(self) -> set[str]:
        """Those of the user's own that describe it, but for any that follow a negation in their clause."""
        text = f"{self.noun}. {self.spec.definition or ''}".casefold()
        affirmed = re.sub(r"\b(?:no|not|never|without|rather than)\b[^.;]*", "", text)
        return {form for word in re.findall(r"\w+", affirmed) for form in (word, word.removesuffix("s"))}

    def is_related(self, synset: str) -> bool:
        return self.sense is not None and wordnet.are_related(self.sense.id, synset)


def with_article(noun: str) -> str:
    """Names and plurals take none."""
    if noun[0].isupper() or re.search(r"[^su]s$", noun):
        return noun
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def photo_of(noun: str) -> str:
    return f"{PLAIN} of {with_article(noun)}"


def unlike(subject: Subject) -> list[Rival]:
    terms = (term for text in subject.spec.unlike for term in rivals.terms(text))
    return [Rival("unlike", with_article(term), photo_of(term)) for term in terms]


def other_senses(subject: Subject) -> list[Rival]:
    """The noun's senses of another sort, such as a machine for a bird, in words that leave the noun out.

    Each is to be compared with the subject's `gloss`, since the bare noun fits them all.
    """
    if subject.sense is None:
        return []
    others = [
        sense
        for sense in _visible_senses(subject.noun)
        if wordnet.sort_of(sense.id) != wordnet.sort_of(subject.sense.id) and not subject.is_related(sense.id)
    ]
    return [
        Rival("sense", f"another {subject.noun}: {_brief(sense)}", f"{PLAIN} of {sense.definition}")
        for sense in others
    ]


def kin(subject: Subject, most: int) -> list[Rival]:
    """The nearest cousins that are neither a kind of the class, nor above it, nor its namesakes."""
    if subject.sense is None:
        return []
    own = {word.casefold() for word in (subject.noun, *subject.sense.lemmas)}
    nouns = [
        cousin.lemmas[0]
        for cousin in wordnet.cousins(subject.sense.id, FAMILY_SIZE)
        if own.isdisjoint(map(str.casefold, cousin.lemmas)) and not subject.is_related(cousin.id)
    ]
    return [Rival("kin", with_article(noun), photo_of(noun)) for noun in list(dict.fromkeys(nouns))[:most]]


def things(subjects: Sequence[Subject]) -> list[Rival]:
    """The everyday things that none of these subjects is, by WordNet or by its own words."""
    words = {word for subject in subjects for word in subject.words}
    senses = [wordnet.sense(synset) for synset in vocabulary.THINGS]
    nouns = [
        sense.lemmas[0]
        for sense in senses
        if sense.lemmas[0] not in words and not any(subject.is_related(sense.id) for subject in subjects)
    ]
    return [Rival("thing", with_article(noun), photo_of(noun)) for noun in nouns]


def asks_for(subject: Subject, form: Form) -> bool:
    """Whether the class is such a form, or its definition calls for one."""
    cues = f"{form.asked_by} {vocabulary.ASKS_FOR_DRAWINGS if form.drawn else ''}".split()
    return not subject.words.isdisjoint(cues) or any(map(subject.is_related, form.senses.split()))


def form_of(subject: Subject, form: Form) -> Rival:
    return Rival("form", form.name, form.wording.format(subject.noun))


def _brief(sense: Sense) -> str:
    return textwrap.shorten(sense.definition.partition(";")[0], 50, placeholder="…")


def _visible_senses(noun: str) -> list[Sense]:
    """Those that can be photographed, if there are any."""
    senses = wordnet.senses(noun)
    return [sense for sense in senses if wordnet.is_kind_of(sense.id, _VISIBLE)] or senses


def _closest_sense(name: str, meaning: str, encode: Encode) -> Sense | None:
    """Of the name, or else of its last word, since a baby carrot is a carrot."""
    senses = _visible_senses(name) or _visible_senses(name.split()[-1])
    if not senses:
        return None
    wanted, *offered = encode([f"{PLAIN} of {text}" for text in (meaning, *senses)])
    return senses[int(np.argmax(np.array(offered) @ wanted))]
