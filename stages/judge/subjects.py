"""What a class shows, and the words in which an image-text model is asked about it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.classes import rivals, wordnet
from ...data.classes.specs import ClassSpec
from ...data.classes.wordnet import Sense
from ..numerics.vectors import unit

_VISIBLE = "physical_entity.n.01"

Encode = Callable[[Sequence[str]], np.ndarray]
"""From N texts to N x D vectors. Each call has a cost, so ask for many texts at once."""


@dataclass(frozen=True)
class Subject:
    spec: ClassSpec
    noun: str
    """Its shortest name."""
    meaning: str
    """The noun with the user's definition, if there is one."""
    sense: Sense | None

    @property
    def texts(self) -> list[str]:
        """By its name, and by its definition. WordNet's glosses would only blur them."""
        by_name = photo_of(self.noun)
        return [by_name, f"a photo of {self.meaning}" if self.spec.definition else by_name]

    @property
    def is_defined(self) -> bool:
        return bool(self.spec.definition or self.spec.synset)

    def is_related(self, synset: str) -> bool:
        return self.sense is not None and wordnet.are_related(self.sense.id, synset)


def subjects_of(classes: Sequence[ClassSpec], encode: Encode) -> list[Subject]:
    """Where a class names no synset, the model chooses the sense that is closest to its definition."""
    drafts = [_draft(spec) for spec in classes]
    questions = [_sense_texts(meaning, senses) for _, meaning, senses in drafts]
    if texts := [text for question in questions for text in question]:
        encode(texts)

    def closest(senses: list[Sense], question: list[str]) -> Sense | None:
        if not question:
            return next(iter(senses), None)
        vectors = encode(question)
        return senses[int(np.argmax(vectors[1:] @ vectors[0]))]

    return [
        Subject(spec, noun, meaning, closest(senses, question))
        for spec, (noun, meaning, senses), question in zip(classes, drafts, questions, strict=True)
    ]


def class_vectors(subjects: Sequence[Subject], encode: Encode) -> np.ndarray:
    """C x D: the mean of each subject's texts, as long as one of them."""
    vectors = encode([text for subject in subjects for text in subject.texts])
    return unit(vectors.reshape(len(subjects), 2, -1).mean(axis=1)) * np.linalg.norm(vectors[0])


def with_article(noun: str) -> str:
    """Names and plurals take none."""
    if noun[0].isupper() or re.search(r"[^su]s$", noun):
        return noun
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def photo_of(noun: str) -> str:
    return f"a photo of {with_article(noun)}"


def visible_senses(noun: str) -> list[Sense]:
    """Those that can be photographed, if there are any."""
    senses = wordnet.senses(noun)
    return [sense for sense in senses if wordnet.is_kind_of(sense.id, _VISIBLE)] or senses


def _draft(spec: ClassSpec) -> tuple[str, str, list[Sense]]:
    """The noun, the meaning, and the senses that it may have."""
    name, definition = spec.name.replace("_", " "), spec.definition
    own = [wordnet.sense(spec.synset)] if spec.synset else []
    if definition and wordnet.senses(noun := rivals.without_article(definition)):
        # A definition that is just a noun, such as "a bird", takes the place of the name.
        senses, named = wordnet.senses(noun), own or wordnet.senses(name)
        above = [sense for sense in senses if any(wordnet.are_related(sense.id, it.id) for it in named)]
        return noun, definition, above or own or visible_senses(noun)
    if own and own[0] not in wordnet.senses(name):
        name = own[0].lemmas[0]
    if not definition:
        return name, name, own
    meaning = definition if name.casefold() in definition.casefold() else f"{name}: {definition}"
    # A baby carrot is a carrot, so the last word will do.
    return name, meaning, own or wordnet.senses(name) or visible_senses(name.split()[-1])


def _sense_texts(meaning: str, senses: list[Sense]) -> list[str]:
    return [f"a photo of {text}" for text in (meaning, *senses)] if len(senses) > 1 else []
