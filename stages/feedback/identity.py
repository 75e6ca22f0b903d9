"""An id for each class, which outlives its name, its definition, a merge and a split.

After the classes have changed, each id goes where its pictures went. Its meaning and its name decide only
where the pictures cannot, and the classes table's `was` column where nothing else does.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ...data.classes.specs import ClassSpec, label_key
from ...data.errors import CaproError
from ...pipeline import artifacts
from ..shared.vectors import groups
from .answer import Answer, ClassNames

_SAMPLE = 50
_MOST, _SOME = 0.8, 0.1
"""Shares of a class's sampled pictures."""
_NEW = "none"
"""In `was`, it says that the class is none of the earlier ones."""


class UnclearClasses(CaproError):
    """A person's work would have to be given to a class by guessing."""


class Known(BaseModel):
    name: str
    """The last that it had as a class of its own."""
    now: list[str]
    """The classes that its answers are about: none if it is gone, and several after a split."""
    parts: list[str] = []
    """The ids of the classes that were merged into it."""


class Signature(BaseModel):
    """What a class is recognised by."""

    meaning: str = ""
    pictures: dict[str, list[str]] = {}
    """Its lowest content hashes, which a grown scrape mostly keeps, each with all of its labels."""


class Lineage(BaseModel):
    classes: dict[str, Known] = {}
    """By id, which is the class's first name, made unique."""
    ids: dict[str, str] = {}
    """Of the present classes, by name."""

    def id_of(self, name: str) -> str:
        """A name that has none is given one."""
        if name not in self.ids:
            candidates = (f"{name}#{number}" if number > 1 else name for number in count(1))
            self.ids[name] = next(id_ for id_ in candidates if id_ not in self.classes)
            self.classes[self.ids[name]] = Known(name=name, now=[name])
        return self.ids[name]

    def with_ids(self, answers: Sequence[Answer]) -> list[Answer]:
        return [x if x.class_id or not x.label else replace(x, class_id=self.id_of(x.label)) for x in answers]

    def name_of(self, class_id: str) -> str:
        """To show to a person."""
        known = self.classes.get(class_id, Known(name="", now=[]))
        return known.now[0] if len(known.now) == 1 else known.name


@dataclass(frozen=True)
class Present:
    """The classes as they are now."""

    specs: Sequence[ClassSpec]
    rows: pa.Table
    """The `content` and `labels` of each row."""
    was: Mapping[str, Sequence[str]]
    """The former names that the classes table gives."""

    @cached_property
    def names(self) -> ClassNames:
        return ClassNames(spec.name for spec in self.specs)

    @cached_property
    def meanings(self) -> dict[str, str]:
        return {spec.name: meaning_of(spec) for spec in self.specs}

    def labels_of(self, pictures: Collection[str]) -> dict[str, list[str]]:
        """Of those that the scrape has, with the labels of all their rows."""
        found = defaultdict(set)
        wanted = pc.is_in(self.rows["content"], pa.array(pictures, pa.string()))
        for row in artifacts.each_row(self.rows.filter(wanted)):
            found[row["content"]].update(row["labels"])
        return {picture: sorted(labels) for picture, labels in found.items()}

    def signatures(self) -> dict[str, Signature]:
        rows = self.rows.filter(self.rows["content"].is_valid()).sort_by("content").combine_chunks()
        row, labels = artifacts.flatten(rows["labels"])
        members = groups(artifacts.positions(labels, pa.array(self.names.all)), len(self.specs))
        samples = [rows["content"].take(row[np.sort(at)[:_SAMPLE]]).to_pylist() for at in members]
        labels_of = self.labels_of({picture for sample in samples for picture in sample})
        return {
            name: Signature(meaning=self.meanings[name], pictures={x: labels_of[x] for x in sample})
            for name, sample in zip(self.names.all, samples, strict=True)
        }


def meaning_of(spec: ClassSpec) -> str:
    """Its words, without its name, capitals and punctuation."""
    definition = (spec.definition or "").casefold().removeprefix(f"{spec.name.casefold()}:")
    return " ".join(re.findall(r"\w+", definition)) or spec.synset or ""


def follow(
    before: Lineage, signatures: Mapping[str, Signature], present: Present, answered: Collection[str]
) -> Lineage:
    """The ids as they stand to the present classes. Only one that is `answered` for can be unclear."""
    heirs = _Matching(before, signatures, present, answered).heirs()
    staying, after = {id_ for id_ in before.classes if heirs[id_] or id_ in answered}, Lineage()
    for id_, known in before.classes.items():
        if id_ in staying:
            parts = [part for part in known.parts if part in staying]
            after.classes[id_] = Known(name=known.name, now=heirs[id_], parts=parts)
    claimants = defaultdict(list)
    for id_, names in heirs.items():
        if len(names) == 1:
            claimants[names[0]].append(id_)
    for name in present.names.all:
        ids = claimants[name]
        if whole := [id_ for id_ in ids if set(ids) <= {id_, *after.classes[id_].parts}]:
            after.ids[name], after.classes[whole[0]].name = whole[0], name
        else:  # It is new, or several were merged.
            own = after.id_of(name)
            after.classes[own].parts = ids
    return after


class _Claim(NamedTuple):
    names: list[str]
    by_pictures: bool = False
    is_unclear: bool = False
    """If so, `names` are the candidates."""


@dataclass(frozen=True)
class _Matching:
    before: Lineage
    signatures: Mapping[str, Signature]
    present: Present
    answered: Collection[str]

    def heirs(self) -> dict[str, list[str]]:
        """The present classes of each id."""
        classes, own = self.before.classes, set(self.before.ids.values())
        claims = {id_: self._claim(id_) for id_ in classes}
        taken = {claim.names[0] for claim in claims.values() if claim.by_pictures}
        heirs, following = {}, []
        for id_, known in classes.items():
            claim, parts = claims[id_], (claims[part] for part in known.parts if part in claims)
            if len(apart := {part.names[0] for part in parts if part.by_pictures}) > 1:
                heirs[id_] = sorted(apart)  # The merge was taken back.
            elif id_ in own or not known.now:
                heirs[id_] = self._settled(id_, claim, taken)
            elif claim.by_pictures and (len(known.now) == 1 or known.parts):
                heirs[id_] = claim.names
            else:
                following.append(id_)
        for id_ in following:
            heirs[id_] = sorted({x for name in classes[id_].now for x in heirs[self.before.ids[name]]})
        return heirs

    def _claim(self, id_: str) -> _Claim:
        name, signature = self.before.classes[id_].name, self.signatures.get(id_, Signature())
        named, shares = self.present.names.find(name), self._shares(name, signature)
        meaning = self.present.meanings.get(named or "")
        if named and signature.meaning and meaning == signature.meaning:
            by_meaning = [named]
        else:
            by_meaning = [x for x in self._new_names if self.present.meanings[x] == signature.meaning != ""]

        if (top := max(shares.values(), default=0)) >= _MOST:
            best = [x for x, share in shares.items() if share == top]
            best = [x for x in best if x in by_meaning] or [x for x in best if x == named] or best
            rivals = [x for x in by_meaning if x != named] if not set(best) & set(by_meaning) else []
            is_unclear = len(best + rivals) > 1
            return _Claim(best + rivals, by_pictures=not is_unclear, is_unclear=is_unclear)
        if divided := [x for x, share in shares.items() if share >= _SOME]:
            heirs = [x for x in divided if x in by_meaning]
            if not heirs and named and not set(divided) & set(self._new_names):
                heirs = [named]
            return _Claim(heirs, by_pictures=True) if len(heirs) == 1 else _Claim(divided, is_unclear=True)
        if by_meaning or not named:
            return _Claim(by_meaning, is_unclear=len(by_meaning) > 1)
        return _Claim([named], is_unclear=bool(signature.pictures and signature.meaning and meaning))

    def _shares(self, name: str, signature: Signature) -> dict[str, float]:
        """Of its pictures, those that each class now has in its place.

        A picture that has lost a label says nothing: a class that is removed is not merged into another.
        """
        now, counts, total = self._labels_now, Counter[str](), 0
        for picture, labels in signature.pictures.items():
            if len(now.get(picture, ())) >= len(labels):
                counts.update(set(now[picture]) - (set(labels) - {name}))
                total += 1
        return {heir: times / total for heir, times in sorted(counts.items())}

    def _settled(self, id_: str, claim: _Claim, taken: Collection[str]) -> list[str]:
        name = self.before.classes[id_].name
        told = self._that_were(name)
        if not (claim.by_pictures or self._shares(name, self.signatures.get(id_, Signature()))):
            free = [x for x in claim.names if x not in taken]
            claim = _Claim(free, is_unclear=claim.is_unclear and bool(free))
        # `was` stays in the table, so it counts only when there is something to decide.
        if told and (claim.is_unclear or not claim.names or set(told) & set(self._new_names)):
            return told
        if not claim.is_unclear:
            return claim.names
        left = [x for x in claim.names if x not in self._that_were(_NEW)]
        if len(left) < min(len(claim.names), 2):
            return left
        if id_ in self.answered:
            raise _unclear(name, left)
        return [x for x in left if x == self.present.names.find(name)]

    def _that_were(self, name: str) -> list[str]:
        told = (x for x, former in self.present.was.items() if label_key(name) in map(label_key, former))
        return [x for x in told if x in self.present.meanings]

    @cached_property
    def _new_names(self) -> list[str]:
        earlier = set(map(label_key, self.before.ids))
        return [name for name in self.present.names.all if label_key(name) not in earlier]

    @cached_property
    def _labels_now(self) -> dict[str, list[str]]:
        return self.present.labels_of({x for each in self.signatures.values() for x in each.pictures})


def _unclear(name: str, candidates: Sequence[str]) -> UnclearClasses:
    listed = " or ".join(f"'{candidate}'" for candidate in candidates)
    return UnclearClasses(
        f"The run holds answers or edits about the class '{name}', and it is unclear whether that class "
        f"is now {listed}. Nothing was changed.\n"
        f"Add a column 'was' to the classes table, and write '{name}' in the row of the class that it has "
        f"become, or of each class that it was split into. Write '{_NEW}' for a class that is new. "
        "Then run the same command again."
    )
