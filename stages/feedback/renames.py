"""RUN/corrections-classes.json: what each class held, so that answers can follow it to a new name."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from ...data.errors import CaproError, some
from ...pipeline import artifacts, tables
from ...pipeline.files import digest, write_text
from ...pipeline.run import Run
from ..numerics.vectors import groups
from .answer import Answer, ClassNames
from .store import Store

_PICTURES = 20
_AGREEING = 0.8

log = logging.getLogger(__name__)


class _Class(BaseModel):
    synset: str | None
    definition: str | None
    """Without the name."""
    pictures: list[str]
    """The lowest content hashes, which are a random sample that a grown scrape mostly keeps."""

    def meanings(self, other: "_Class") -> list[bool]:
        """Whether the two agree, on each part of a meaning that both have."""
        both = (self.synset, other.synset), (self.definition, other.definition)
        return [ours == theirs for ours, theirs in both if ours and theirs]


class _Known(BaseModel):
    version: str = ""
    classes: dict[str, _Class] = {}


def follow(run: Run) -> None:
    """Carry the answers over to the classes that are plainly the same under a new name."""
    version = digest([run.digests(tables.CLASSES), *map(run.digests(tables.ROWS).get, ("content", "labels"))])
    known = _read(run)
    if known.version == version:
        return
    rows = run.read(tables.ROWS, ["content", "labels"])
    now = _classes(run.read(tables.CLASSES), rows)
    if renamed := _renamed(known.classes, now, rows):
        Store(run).revise(lambda answers: [_carried(answer, renamed) for answer in answers])
        changes = some([f"'{old}' is now '{new}'" for old, new in renamed.items()])
        log.warning(f"The answers follow their classes: {changes}.")
    gone = {name: each for name, each in known.classes.items() if name not in renamed}
    write_text(run.known_classes, _Known(version=version, classes=gone | now).model_dump_json() + "\n")


def _classes(classes: pa.Table, rows: pa.Table) -> dict[str, _Class]:
    rows = rows.filter(rows["content"].is_valid()).sort_by("content")
    row, labels = artifacts.flatten(rows["labels"])
    members = groups(artifacts.positions(labels, classes["name"]), len(classes))
    return {
        spec["name"]: _Class(
            synset=spec["synset"],
            definition=(spec["definition"] or "").casefold().removeprefix(f"{spec['name'].casefold()}: "),
            pictures=rows["content"].take(row[np.sort(at)[:_PICTURES]]).to_pylist(),
        )
        for spec, at in zip(classes.to_pylist(), members, strict=True)
    }


def _renamed(before: Mapping[str, _Class], now: Mapping[str, _Class], rows: pa.Table) -> dict[str, str]:
    """From a name that is gone to the one new name that has its pictures, and means nothing else.

    A class that was split, or merged with another, is no longer the same.
    """
    old_names, new_names = ClassNames(before), ClassNames(now)
    new = {name: each for name, each in now.items() if not old_names.find(name)}
    heirs = {}
    for name, old in before.items():
        if new_names.find(name) or not new:
            continue
        held = rows.filter(pc.is_in(rows["content"], pa.array(old.pictures, pa.string())))
        counts = artifacts.tally(pc.list_flatten(held["labels"]))
        fitting = [
            other
            for other, each in new.items()
            if all(old.meanings(each))
            and (counts.get(other, 0) >= _AGREEING * len(held) if len(held) else old.meanings(each))
        ]
        if len(fitting) == 1:
            heirs[name] = fitting[0]
    claims = Counter(heirs.values())
    return {name: heir for name, heir in heirs.items() if claims[heir] == 1}


def _carried(answer: Answer, renamed: Mapping[str, str]) -> Answer:
    web_labels = "|".join(renamed.get(label, label) for label in answer.web_labels.split("|"))
    return replace(answer, label=renamed.get(answer.label, answer.label), web_labels=web_labels)


def _read(run: Run) -> _Known:
    file = run.known_classes
    try:
        return _Known.model_validate_json(file.read_bytes()) if file.exists() else _Known()
    except ValidationError:
        raise CaproError(f"{file} is damaged. Remove it, and clean before you rename a class.") from None
