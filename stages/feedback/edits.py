"""A person's words on what a class means, and the stage that hands them on under the present names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...data.classes import wordnet
from ...data.classes.regrouping import Regrouping
from ...data.classes.specs import EITHER, ClassSpec, medium_of
from ...data.errors import CaproError, did_you_mean
from ...data.spreadsheets import write_sheet
from ...data.tables import parts_of
from ...pipeline import tables
from ...pipeline.stage import Context, Counts, Job, Stage
from ..classes import table_fingerprint
from . import tracking
from .answer import REGROUP, WORDS, Answer, ClassNames
from .identity import Lineage
from .store import Store

MOST_LETTERS, MOST_TERMS = 1000, 30
VERSION = "the edits"


def checked(
    names: ClassNames,
    name: str | None,
    definition: str | None,
    unlike: str | Sequence[str] | None,
    medium: str | None = None,
) -> list[Answer]:
    """With no `name` they are about all classes. An empty text takes the old one away."""
    label = "" if name is None else names.find(name)
    if label is None:
        raise CaproError(f"'{name}' is not one of the classes.{did_you_mean(str(name), names.all)}")
    if definition is None and unlike is None and medium is None:
        raise CaproError("Give a definition, a medium, or what the class is unlike.")
    if not label and (definition, medium) != (None, None):
        raise CaproError(
            "A definition or a medium is of one class. Name it. sight.medium is for all of them."
        )
    texts = {} if definition is None else {"define": " ".join(definition.split())}
    if medium is not None:
        texts["medium"] = medium_of(medium, f"The class '{label}'") or ""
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


def by_class(edits: Sequence[Answer], lineage: Lineage) -> pa.Table:
    """A merged class has the edits of all its parts, until it is edited itself.

    The parts of a split class keep its `unlike` and its medium, and have definitions of their own.
    """
    texts: dict[tuple[str, str], dict[str, str]] = {}
    for edit in (edit for edit in edits if edit.class_id):
        known = lineage.classes[edit.class_id]
        if edit.action == REGROUP:  # A merge or a split writes the definitions anew.
            change = Regrouping.model_validate_json(edit.text)
            for name in known.now if len(change.sources) + len(change.targets) > 2 else ():
                texts.pop((name, "define"), None)
            continue
        for name in known.now if edit.action != "define" or len(known.now) == 1 else ():
            earlier = texts.get((name, edit.action), {})
            others = {id_: text for id_, text in earlier.items() if id_ not in known.parts}
            texts[name, edit.action] = others | {edit.class_id: edit.text}

    def row(name: str) -> dict[str, Any]:
        definitions, unlike, media = (texts.get((name, action)) for action in WORDS)
        return {
            "label": name,
            "definition": definitions and _either([text for text in definitions.values() if text]),
            "unlike": unlike and parts_of("|".join(unlike.values())),
            "medium": media and ("any" if len(set(media.values())) > 1 else next(iter(media.values()))),
        }

    rows = [row(name) for name in dict.fromkeys(name for name, _ in texts)]
    if shared := shared_unlike(edits):
        rows.append({"label": "", "unlike": shared})
    return pa.Table.from_pylist(rows, tables.EDITS.schema)


def shared_unlike(edits: Sequence[Answer]) -> list[str]:
    return parts_of(next((edit.text for edit in reversed(edits) if not edit.label), ""))


def _either(definitions: list[str]) -> str:
    if len(definitions) == 1:
        return definitions[0]
    return EITHER.join(wordnet.sense(x).definition if wordnet.is_synset(x) else x for x in definitions)


def write_classes(file: Path, classes: Sequence[ClassSpec]) -> None:
    header = ["name", "synset", "definition", "unlike", "queries", "medium", "all_but"]
    cells = ((getattr(spec, column) for column in header) for spec in classes)
    write_sheet(
        file, header, (["|".join(x) if isinstance(x, tuple) else x or "" for x in row] for row in cells)
    )


def _compute(context: Context) -> Counts:
    store = Store(context.job.run)
    if store.exists():
        now = tracking.present(context.job, context.read(tables.CLASSES), context.read(tables.ROWS))
        tracking.follow(store, now)
    standing = store.edits()
    context.write(tables.EDITS, by_class(standing, store.lineage()))
    return {"edits": len(standing)}


def _has_new_edits(job: Job) -> str | None:
    record = job.run.record(STAGE.name)
    is_applied = (record and record.inputs.get(VERSION)) == Store(job.run).version(of_edits=True)
    return None if is_applied else "what a class means was edited"


STAGE = Stage(
    "edits",
    _compute,
    reads={tables.CLASSES: tables.CLASSES.columns, tables.ROWS: tracking.ROW_COLUMNS},
    outside=lambda job: {VERSION: Store(job.run).version(of_edits=True), **table_fingerprint(job)},
    superseded=_has_new_edits,
)
