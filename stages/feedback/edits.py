"""A person's words on what a class means. They are stored as answers are, with no id."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...data.classes import wordnet
from ...data.classes.specs import ClassSpec, label_key
from ...data.errors import CaproError, did_you_mean
from ...data.spreadsheets import write_sheet
from ...data.tables import parts_of
from .answer import Answer, ClassNames

MOST_LETTERS, MOST_TERMS = 1000, 30


def checked(
    names: ClassNames, name: str | None, definition: str | None, unlike: str | Sequence[str] | None
) -> list[Answer]:
    """With no `name` they are about all classes. An empty text takes the old one away."""
    label = "" if name is None else names.find(name)
    if label is None:
        raise CaproError(f"'{name}' is not one of the classes.{did_you_mean(str(name), names.all)}")
    if definition is None and unlike is None:
        raise CaproError("Give a definition, or what the class is unlike.")
    if definition is not None and not label:
        raise CaproError("A definition is of one class. Name it.")
    texts = {} if definition is None else {"define": " ".join(definition.split())}
    if unlike is not None:
        parts = parts_of(unlike if isinstance(unlike, str) else "|".join(unlike))
        texts["unlike"] = "|".join(" ".join(part.split()) for part in parts)
    for text in texts.values():
        if len(text) > MOST_LETTERS or len(parts_of(text)) > MOST_TERMS:
            raise CaproError(f"A text may have {MOST_LETTERS:,} letters, and an `unlike` {MOST_TERMS} parts.")
        if not text.isprintable():
            raise CaproError(f"{text!a} holds a character that is no text.")
        for synset in filter(wordnet.is_synset, parts_of(text)):
            wordnet.sense(synset)
    return [Answer("", action, label, text=text) for action, text in texts.items()]


def applied(classes: Sequence[ClassSpec], edits: Sequence[Answer]) -> list[ClassSpec]:
    """The last edit of each kind wins. What all classes are unlike comes on top of each one's own."""
    texts = {(edit.action, label_key(edit.label)): edit.text for edit in edits}

    def edited(spec: ClassSpec) -> ClassSpec:
        key = label_key(spec.name)
        if (text := texts.get(("define", key))) is not None:
            is_sense = wordnet.is_synset(text)
            spec = (
                replace(spec, synset=text, definition=None)
                if is_sense
                else replace(spec, definition=text or None)
            )
        own = parts_of(texts["unlike", key]) if ("unlike", key) in texts else spec.unlike
        shared = (rival for rival in shared_unlike(edits) if label_key(rival) != key)
        return replace(spec, unlike=tuple(dict.fromkeys([*own, *shared])))

    return list(map(edited, classes))


def shared_unlike(edits: Sequence[Answer]) -> list[str]:
    return parts_of(next((edit.text for edit in reversed(edits) if not edit.label), ""))


def overruled(
    before: Sequence[ClassSpec], given: Sequence[ClassSpec], edited: Sequence[ClassSpec]
) -> list[str]:
    """The classes in which a change of the classes table has no effect, because of an edit."""
    last = {spec.name: spec for spec in before}

    def is_overruled(old: ClassSpec, new: ClassSpec, meant: ClassSpec) -> bool:
        meanings = [(spec.synset, spec.definition) for spec in (old, new, meant)]
        has_lost_terms = old.unlike != new.unlike and not set(new.unlike) <= set(meant.unlike)
        return has_lost_terms or meanings[0] != meanings[1] != meanings[2]

    both = zip(given, edited, strict=True)
    return [new.name for new, meant in both if is_overruled(last.get(new.name, new), new, meant)]


def write_classes(file: Path, classes: Sequence[ClassSpec]) -> None:
    rows = (
        [spec.name, spec.synset or "", spec.definition or "", "|".join(spec.unlike), "|".join(spec.queries)]
        for spec in classes
    )
    write_sheet(file, ["name", "synset", "definition", "unlike", "queries"], rows)
