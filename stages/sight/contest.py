"""Each class against its rivals, on the images that the model has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.classes.rivals import Rival
from ...data.classes.specs import ClassSpec
from ...data.classes.vocabulary import FORMS
from ..judge import sight
from ..judge.settings import JudgeSettings
from . import prompts
from .prompts import Encode, Subject

_DRAWN = np.array([form.drawn for form in FORMS])


@dataclass(frozen=True)
class _Field:
    """Some rivals, and the R x D vectors that stand for them."""

    rivals: Sequence[Rival]
    vectors: np.ndarray
    handicap: float = 0


class Contest:
    """`most_kin` bounds the cousins of each class, since each is a text to encode."""

    def __init__(
        self,
        classes: Sequence[ClassSpec],
        multi_label: bool,
        encode: Encode,
        most_kin: int,
        settings: JudgeSettings,
    ) -> None:
        self.encode, self.multi_label, self.settings = encode, multi_label, settings
        self.subjects = [Subject.of(spec, encode) for spec in classes]
        self.kin = [prompts.kin(subject, most_kin) for subject in self.subjects]
        self.shared_things = prompts.things(self.subjects) if multi_label else []
        encode(self._all_texts())  # at once, which is quicker than class by class
        self.all_things = self._field(prompts.things([]))
        self.plain = encode([prompts.PLAIN])[0]
        self.bare_forms = encode([form.name for form in FORMS])
        self.own = np.stack([subject.vector(encode) for subject in self.subjects])

    def _all_texts(self) -> list[str]:
        texts = []
        for subject, kin in zip(self.subjects, self.kin, strict=True):
            forms = [prompts.form_of(subject, form) for form in FORMS]
            rivals = [*kin, *forms, *prompts.other_senses(subject), *prompts.unlike(subject)]
            texts += [*subject.texts, subject.gloss, *(r.text for r in rivals)]
        return texts

    def mostly_drawn(self, images: np.ndarray) -> bool:
        """Whether drawings are the medium of the set, and so no sign of a wrong image."""
        lead = (images @ self.bare_forms[_DRAWN].T).max(axis=1) - images @ self.plain
        return bool(np.median(lead) > self.settings.drawn_lead)

    def columns(self, label: int, images: np.ndarray, drawn: bool) -> dict[str, Any]:
        """The sightings of one class's N x D images: its logit, and each kind of rival's best."""
        subject, fit = self.subjects[label], images @ self.own[label]
        things = self._field(self.shared_things if self.multi_label else prompts.things([subject]))
        strangers = [things, self._other_classes(label), self._other_senses(label)]
        kin = self._true_kin(label, images, fit - _best(images, strangers)[0])
        rival_fit, rival = _best(images, [*strangers, kin])
        unlike_fit, unlike = _best(images, [self._field(prompts.unlike(subject))])
        form_fit, form = self._best_form(subject, images, fit, drawn)
        return {
            "fit": fit,
            "usual_fit": np.median(images @ self.all_things.vectors.T, axis=1),
            "thing_fit": _best(images, [things])[0],
            "rival_fit": rival_fit,
            "rival": rival,
            "form_fit": form_fit,
            "form": form,
            "unlike_fit": unlike_fit,
            "unlike": unlike,
        }

    def _field(self, rivals: Sequence[Rival]) -> _Field:
        if not rivals:
            return _Field([], np.zeros((0, len(self.plain)), np.float32))
        return _Field(rivals, self.encode([rival.text for rival in rivals]))

    def _other_classes(self, label: int) -> _Field:
        """Those of the nearest texts. Where an image may have several labels, none is a rival."""
        if self.multi_label:
            return self._field([])
        own, nearest = self.subjects[label], np.argsort(-self.own @ self.own[label])[: prompts.FAMILY_SIZE]
        others = [
            other
            for other in nearest
            if other != label and not ((sense := self.subjects[other].sense) and own.is_related(sense.id))
        ]
        nouns = [self.subjects[other].noun for other in others]
        return _Field([Rival("class", prompts.with_article(noun), noun) for noun in nouns], self.own[others])

    def _other_senses(self, label: int) -> _Field:
        """Each stands as far from the class's vector as its gloss does from the class's own."""
        subject = self.subjects[label]
        senses = self._field(prompts.other_senses(subject))
        gloss = self.encode([subject.gloss])[0]
        return _Field(senses.rivals, self.own[label] + senses.vectors - gloss, self.settings.sense_proof)

    def _true_kin(self, label: int, images: np.ndarray, merit: np.ndarray) -> _Field:
        """A class that WordNet lacks borrows the kin of the class whose text is nearest."""
        has_kin = np.array([bool(kin) for kin in self.kin])
        lender = int(np.argmax(np.where(has_kin, self.own @ self.own[label], -np.inf)))
        kin = self._field(self.kin[label if self.subjects[label].sense else lender])
        leads = images @ (kin.vectors - self.own[label]).T
        true = np.flatnonzero(~sight.synonyms(leads, merit + images @ self.own[label], self.settings))
        return _Field([kin.rivals[place] for place in true.tolist()], kin.vectors[true])

    def _best_form(
        self, subject: Subject, images: np.ndarray, fit: np.ndarray, drawn: bool
    ) -> tuple[np.ndarray, list[str]]:
        wanted = np.array([prompts.asks_for(subject, form) for form in FORMS]) | (_DRAWN & drawn)
        worded = self._field([prompts.form_of(subject, form) for form in FORMS])
        leads = sight.form_leads(
            images @ worded.vectors.T - fit[:, None],
            images @ (self.bare_forms - self.plain).T,
            wanted,
            self.settings,
        )
        return fit + leads.max(axis=1), [FORMS[place].name for place in leads.argmax(axis=1)]


def _best(images: np.ndarray, fields: Sequence[_Field]) -> tuple[np.ndarray, list[str | None]]:
    """For each image, the highest logit of these rivals and its name; or minus infinity and None."""
    rivals = [rival for field in fields for rival in field.rivals]
    if not rivals:
        return np.full(len(images), -np.inf, np.float32), [None] * len(images)
    logits = np.hstack([images @ field.vectors.T - field.handicap for field in fields])
    return logits.max(axis=1), [rivals[place].name for place in logits.argmax(axis=1)]
