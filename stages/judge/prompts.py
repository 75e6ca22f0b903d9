"""The texts that the image-text model is given, and their vectors."""

import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.classes import rivals, wordnet
from ...data.classes.specs import EITHER, ClassSpec
from ..shared.vectors import unit
from . import PROMPTS
from .params import PARAMS

_FILE = tomllib.loads(PROMPTS.read_text(encoding="utf-8"))
PHOTO, SUBJECTS = _FILE["photo"], _FILE["subjects"]
THINGS = [PHOTO.format(f"a {thing}") for thing in _FILE["things"].split()]
FORMS: dict[str, list[str]] = {name: form["wordings"] for name, form in _FILE["forms"].items()}
FORM_WORDS: dict[str, str] = {name: form["words"] for name, form in _FILE["forms"].items()}
DRAWING = list(FORMS).index("drawing")
_DRAWN = re.compile(rf"\b({_FILE['drawn']})(e?s)?\b", re.IGNORECASE)
_NEGATED = re.compile(r"\b(no|not|never|without|rather than)\b[^.;]*", re.IGNORECASE)

Encode = Callable[[Sequence[str]], np.ndarray]
"""From N texts to N x D vectors, as long as the model's logit scale. It remembers those that it has seen."""


@dataclass(frozen=True)
class Wording:
    """Of one class."""

    name: str
    definition: str
    unlike: tuple[rivals.Term, ...] = ()
    cousins: tuple[str, ...] = ()
    """The names of its nearest relatives in WordNet, which a search for it often brings back."""
    medium: str | None = None
    """If the user chose one for this class."""
    alternatives: tuple["Wording", ...] = ()
    """Of a definition such as "rose: a thorny flower; or tulip: a cup-shaped one"."""

    @classmethod
    def of(cls, spec: ClassSpec) -> "Wording":
        """A synset is defined by what it is a kind of. WordNet's glosses would only blur the text."""
        name, definition = re.sub("[_/]", " ", spec.name), spec.definition
        cousins: list[str] = []
        if spec.all_but:
            name, definition = "something", None
        elif spec.synset:
            sense, parents = wordnet.sense(spec.synset), wordnet.hypernyms(spec.synset)
            name = name if sense in wordnet.senses(name) else sense.lemmas[0]
            definition = definition or (parents and f"{name}, a kind of {parents[0].lemmas[0]}") or None
            cousins = wordnet.names_of_cousins(spec.synset, PARAMS.family_size)[: PARAMS.cousins]
        terms = dict.fromkeys(term for text in spec.unlike for term in rivals.terms(text))
        medium = spec.medium or next((term.medium for term in terms if term.medium), None)
        whole = cls(name, definition or name, tuple(x for x in terms if not x.medium), tuple(cousins), medium)
        if len(parts := [text.partition(": ") for text in whole.definition.split(EITHER)]) == 1:
            return whole
        each = (
            replace(whole, name=x if text else name, definition=text or x, cousins=()) for x, _, text in parts
        )
        return replace(whole, alternatives=tuple(each))

    @property
    def names_things(self) -> np.ndarray:
        """For each everyday thing, whether the class's own words have it. Such a thing is no rival."""
        return np.isin(_FILE["things"].split(), re.findall(r"\w+", self.full.lower()))

    @property
    def names_drawings(self) -> bool:
        return bool(_DRAWN.search(_NEGATED.sub("", self.full)))

    @property
    def full(self) -> str:
        """The name and the definition."""
        return self.definition if self._name.search(self.definition) else f"{self.name}, {self.definition}"

    @property
    def genus(self) -> str | None:
        """What is left of a definition without the name: "the logo of the company" for any one's logo."""
        rest = " ".join(self._name.sub("", self.definition).split()).strip(":, ")
        return rest if rest and self._name.search(self.definition) else None

    @property
    def meanings(self) -> list[str]:
        return [self.definition, self.full, PHOTO.format(self.full)]

    @property
    def beside_cousins(self) -> list[str]:
        """The class, and then its cousins, all in the same words."""
        return [PHOTO.format(name) for name in (self.name, *self.cousins) if self.cousins]

    def in_form(self, form: str) -> list[str]:
        return [wording.format(self.name) for wording in FORMS[form]]

    @property
    def plain(self) -> list[str]:
        """What `narrowed` is held against."""
        return [PHOTO.format(self.name), PHOTO.format(self.full)]

    def narrowed(self, term: str) -> list[str]:
        return [wording.format(term=term, name=self.name) for wording in _FILE["narrowed"]]

    def texts(self) -> list[str]:
        forms = (text for form in FORMS for text in self.in_form(form))
        terms = _flat([*self.plain, *self.narrowed(words)] for term in self.unlike for words in term.words)
        return [*self.meanings, *filter(None, [self.genus]), *self.beside_cousins, *forms, *terms]

    @property
    def _name(self) -> re.Pattern[str]:
        return re.compile(rf"(?<!\w){re.escape(self.name)}(?!\w)", re.IGNORECASE)


class Texts:
    """The product of an image's unit vector and one of these is the model's logit, less a constant."""

    def __init__(self, wordings: Sequence[Wording], encode: Encode) -> None:
        self.wordings, self.encode = wordings, encode
        any_subject = [[w.format(x) for w in form for x in SUBJECTS] for form in ([PHOTO], *FORMS.values())]
        encode([*THINGS, *_flat(any_subject), *_flat(x.texts() for x in wordings)])  # in full batches
        self.things = encode(THINGS)
        self.scale = float(np.linalg.norm(self.things[0]))
        self.photo, self.forms = self.mean(any_subject[0]), np.stack(list(map(self.mean, any_subject[1:])))
        """Apart from any subject."""
        self.classes = class_vectors(wordings, encode)

    def mean(self, texts: Sequence[str]) -> np.ndarray:
        return self.scale * unit(self.encode(texts).mean(axis=0))


def is_a_drawing(term: rivals.Term) -> bool:
    return any(map(_DRAWN.fullmatch, term.words))


def class_vectors(wordings: Sequence[Wording], encode: Encode) -> np.ndarray:
    """C x D."""
    vectors = encode(_flat(wording.meanings for wording in wordings))
    return np.linalg.norm(vectors[0]) * unit(
        vectors.reshape(len(wordings), -1, vectors.shape[1]).mean(axis=1)
    )


def _flat(lists: Iterable[Sequence[str]]) -> list[str]:
    return [text for texts in lists for text in texts]
