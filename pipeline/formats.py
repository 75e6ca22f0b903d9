"""Runs and models of format 1, read as current ones. Nothing else knows of an earlier format.

Two releases wrote format 1. The first stored verdicts and no judge, so its judge is derived from those
verdicts. The second stored its judge with fewer columns. Each stage's record has a format of its own, since
a cleaning replaces them one by one. Only `migrate` writes.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..data.tables import open_table, text_of
from ..data.walking import walk
from . import artifacts, matrices, tables
from .encoders.hub import CENTRAL_SQUARE, FEEDING
from .files import digest, digest_file, digest_lines, fingerprint, write_json
from .records import FORMAT, RECORD, Description, FileRecord, Record, Remembered
from .tables import Table

if TYPE_CHECKING:
    from .run import Run

_INPUT_NAMES = {"data": "the data", "classes": "the classes table", "val": "the validation set"}
_REMOVED_SETTINGS = {"prototypes.wordnet_rivals"}
_STAGES_ADDED = ("mine", "sight", "evidence")
"""Those that the first release lacked, and that its verdicts stand in for."""

_GUESSED = ["like_other_class", "maybe_missing", "text_and_image"]
_READ_WHOLE_BELOW = 64 * 2**20


# run.json and the records


def description(run: "Run", stored: dict[str, Any]) -> Description:
    if stored["format"] == FORMAT:
        return Description.model_validate(stored)
    named = {_INPUT_NAMES[name]: places for name, places in stored["inputs"].items()}
    named |= {f"the data of place {n}": places for n, places in enumerate(stored.get("more_data", []), 2)}
    place = stored.get("place") or _first_place(run, named["the data"])
    return Description(
        format=1,
        place=place,
        inputs={
            name: Remembered(path=os.path.normpath(Path(place, places[0])), from_run=places[-1])
            for name, places in named.items()
        },
        settings={
            section: {
                key: value for key, value in values.items() if f"{section}.{key}" not in _REMOVED_SETTINGS
            }
            for section, values in stored["settings"].items()
        },
    )


def _first_place(run: "Run", data: list[str]) -> str:
    """The first release did not store it. Where the data is inside the run, an image's path tells."""
    if len(data) == 1 and not run.fault(tables.FILES):
        for file in map(Path, read(run, tables.FILES, ["file"])["file"][:1].to_pylist()):
            for folder in reversed(file.parents):
                if (run.path / file.relative_to(folder)).exists():
                    return str(folder)
    return str(run.path)


def record(run: "Run", stage: str, stored: dict[str, Any]) -> Record:
    found = Record.model_validate({"format": 1, "chosen": []} | stored)
    if found.format == FORMAT:
        return found
    if stage == "encode-images" and "the model" in found.inputs:
        found.inputs.setdefault(FEEDING, CENTRAL_SQUARE)
    if stage == "verdict" and _is_of_first_release(found):
        found.inputs["the answers"] = _answers_applied(run)
    return found


def stand_in_record(run: "Run", stage: str) -> Record | None:
    """For a stage without one. It rests on what the first release's verdicts rested on."""
    verdict = _first_verdicts(run) if stage in _STAGES_ADDED else None
    nothing: dict[str, Any] = {"settings": {}, "files": {}, "counts": {}, "warnings": []}
    return verdict and verdict.model_copy(update={"inputs": verdict.columns_read, **nothing})


def fingerprint_in(ingested: Record, name: str, was: Path | None, now: Path | None) -> str | None:
    """The fingerprint of an input as `ingest` read it. Those of format 1 do not survive a move."""
    stored = ingested.inputs.get(name)
    if ingested.format == FORMAT or now is None:
        return stored
    is_small_file = now.is_file() and now.stat().st_size < _READ_WHOLE_BELOW
    if is_small_file and stored == digest_lines([str(was), digest_file(now)]):
        return fingerprint(now)
    read_at = datetime.fromisoformat(ingested.finished).timestamp() + 1
    can_tell = is_small_file and not name.startswith("the data")  # Several places had one digest together.
    is_untouched = not can_tell and all(file.stat().st_mtime < read_at for file in walk(now))
    return fingerprint(now) if is_untouched else stored


def _is_of_first_release(verdict: Record) -> bool:
    return "ingest/corrections.id" in verdict.inputs


def _first_verdicts(run: "Run") -> Record | None:
    verdict = run.stored_record("verdict")
    return verdict if verdict and _is_of_first_release(verdict) else None


def _answers_applied(run: "Run") -> str | None:
    """The first release took answers in `ingest`. This is the digest of their file, if it took them all."""
    ingested, answers = run.stored_record("ingest"), [answer[:3] for answer in _answers(run)]
    is_applied = ingested and ingested.inputs.get("the corrections") == digest(answers)
    return digest_file(run.corrections) if is_applied and run.corrections.exists() else None


def _answers(run: "Run") -> list[tuple[str, str, str, str]]:
    """The id, action, label and call of each."""
    if not run.corrections.exists():
        return []
    names = ["id", "action", "label", "call"]
    table = open_table(run.corrections, names[:3])
    rows = table.rows([name for name in names if table.find([name])])
    cells = ([text_of(row.get(name)).strip() for name in names] for _, row in rows)
    return [(id_, action.lower(), label, call) for id_, action, label, call in cells if action]


# Tables


def moved_file(run: "Run", stage: str, name: str) -> Path | None:
    """Where a file lies that the first release put elsewhere."""
    file = run.stage(stage) / name
    return file if (stage, name) == ("verdict", "classes.parquet") and file.exists() else None


def derives(run: "Run", table: Table) -> bool:
    """Whether the table is not stored, and is read all the same."""
    stage = "ingest" if table == tables.MEANINGS and not run.stored_record(table.stage) else table.stage
    found = run.stored_record(stage) if table in _DERIVED else None
    is_stored = found is not None and stage == table.stage and table.file_name in found.files
    return found is not None and found.format < FORMAT and not is_stored


def read(run: "Run", table: Table, columns: Sequence[str] | None) -> pa.Table:
    if derives(run, table):
        derived = _DERIVED[table](run)
        return derived.select(columns or derived.column_names)
    stored = pq.read_schema(run.file(table)).names
    wanted = columns or list(dict.fromkeys([*table.columns, *stored]))
    found = artifacts.read_table(run.file(table), [name for name in wanted if name in stored])
    for name in (name for name in wanted if name not in stored):
        found = found.append_column(name, _missing_column(run, table, name, len(found)))
    return found.select(wanted)


def _missing_column(run: "Run", table: Table, name: str, rows: int) -> Any:
    if (table, name) == (tables.ROWS, "keywords"):
        return read(run, table, ["web_labels"])["web_labels"]
    if (table, name) == (tables.PAIRS, "words"):
        return pc.binary_join_element_wise("looks like", read(run, table, ["rival"])["rival"], " ")
    if table == tables.GUESSES and name in ("by_sight", "may_be_added"):
        return pa.repeat(False, rows)
    if (table, name) == (tables.CLASS_SUMMARY, "added"):
        return pa.repeat(0, rows)
    if name == "explanation":
        return pc.replace_substring(read(run, table, ["reason"])["reason"], "_", " ")
    if name in ("kept", "expected_precision"):
        kept = read(run, tables.LABELS, None).filter(pc.field("verdict").isin(["keep", "relabel"]))
        by_class = kept.group_by("label").aggregate([("id", "count"), ("score", "mean")])
        by_class = artifacts.rows_for(read(run, table, ["name"])["name"], by_class, "label")
        return by_class["id_count"].fill_null(0) if name == "kept" else by_class["score_mean"]
    kind = table.schema.field(name).type if name in table.columns else pa.null()
    return pa.array([[]] * rows, kind) if kind == artifacts.STRINGS else pa.nulls(rows, kind)


def _candidates(run: "Run") -> pa.Table:
    images = read(run, tables.DISTINCT, None)
    return images.append_column("is_mined", pa.repeat(False, len(images)))


def _looks(run: "Run") -> pa.Table:
    ids = read(run, tables.GRAPH, ["id"])["id"]
    vectors = matrices.read_vectors(run.file(tables.IMAGE_VECTORS), ids, Path(tempfile.gettempdir()))
    mean, looks = vectors.mean(axis=0), np.empty(vectors.shape, np.float16)
    for start in range(0, len(vectors), artifacts.ROW_GROUP):
        centred = vectors[start : start + artifacts.ROW_GROUP] - mean
        lengths = np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
        looks[start : start + artifacts.ROW_GROUP] = centred / lengths
    return pa.table({"id": ids, "looks": artifacts.to_bytes(looks)})


def _judged(run: "Run", guessed: bool) -> pa.Table:
    """The verdicts on the images that were judged, which are either the guesses or all the others."""
    labels = read(run, tables.LABELS, None)
    image = artifacts.positions(labels["id"], read(run, tables.GRAPH, ["id"])["id"])
    is_guess = np.array(pc.is_in(labels["reason"], pa.array(_GUESSED)), bool)
    return labels.append_column("image", pa.array(image)).filter((image >= 0) & (is_guess == guessed))


def _pairs(run: "Run") -> pa.Table:
    pairs = _judged(run, guessed=False)
    rows = artifacts.rows_for(pairs["id"], read(run, tables.ROWS, ["id", "labels"]))
    pair, web_label = artifacts.flatten(rows["labels"])
    brought = pair[np.array(pc.equal(web_label, pairs["label"].take(pair)), bool)]
    objections = {"unjudged": "none", "no_clear_split": "no_clear_split", "look_alike": "look_alike"}
    objection = pa.array(objections.values()).take(pc.index_in(pairs["reason"], pa.array(list(objections))))
    added = {
        "objection": objection.fill_null("unlike_anchors"),
        "words": pa.nulls(len(pairs)),
        "kind": pa.nulls(len(pairs)),
        "own_label": np.isin(np.arange(len(pairs)), brought),
        "is_mined": np.zeros(len(pairs), bool),
    }
    return _as(tables.PAIRS, pairs, added)


def _guesses(run: "Run") -> pa.Table:
    guesses = _judged(run, guessed=True)
    agree = pc.equal(guesses["reason"], "text_and_image")
    never = np.zeros(len(guesses), bool)
    return _as(tables.GUESSES, guesses, {"captions_agree": agree, "by_sight": never, "may_be_added": never})


def _judged_classes(run: "Run") -> pa.Table:
    multi_label = read(run, tables.CLASSES, ["multi_label"])["multi_label"]
    return _as(tables.JUDGED_CLASSES, read(run, tables.CLASS_SUMMARY, None), {"multi_label": multi_label})


def _as(table: Table, rows: pa.Table, added: dict[str, Any]) -> pa.Table:
    columns = {name: added[name] if name in added else rows[name] for name in table.columns}
    return pa.table(columns).cast(table.schema)


def _empty(table: Table) -> Callable[["Run"], pa.Table]:
    return lambda run: table.schema.empty_table()


_DERIVED: dict[Table, Callable[["Run"], pa.Table]] = {
    tables.MEANINGS: lambda run: read(run, tables.CLASSES, None),
    tables.CANDIDATES: _candidates,
    tables.LOOKS: _looks,
    tables.PAIRS: _pairs,
    tables.GUESSES: _guesses,
    tables.JUDGED_CLASSES: _judged_classes,
    **{table: _empty(table) for table in (tables.TWINS, tables.SIGHT_VECTORS, tables.KEYWORDS)},
    **{table: _empty(table) for table in (tables.UNLIKE_TERMS, tables.KNOWN_ERRORS)},
}


# Migration


def migrate(run: "Run") -> None:
    """Store what is derived from files that are about to be replaced. The caller holds the run's lock.

    It only adds files, each whole, and run.json comes last. So after a kill the run reads as it did.
    """
    if not run.exists() or (described := run.description()).format == FORMAT:
        return
    sources = (tables.LABELS, tables.CLASS_SUMMARY, tables.ROWS, tables.DISTINCT, tables.GRAPH)
    if _first_verdicts(run) and not any(map(run.fault, [*sources, tables.IMAGE_VECTORS])):
        for stage in _STAGES_ADDED:
            _store_derived(run, stage)
    if answers := _answers(run):
        calls = defaultdict(list)
        for answer in answers:
            calls[f"call {answer[3]}"].append(answer[:3])
        write_json(run.taken, {name: {"rows": rows} for name, rows in calls.items()})
    write_json(run.marker, described.model_copy(update={"format": FORMAT}).model_dump())


def _store_derived(run: "Run", stage: str) -> None:
    stand_in = stand_in_record(run, stage)
    if stand_in is None or (run.stage(stage) / RECORD).exists():
        return
    for table in (table for table in _DERIVED if table.stage == stage):
        artifacts.write_table(run.file(table), read(run, table, None))
        stand_in.files[table.file_name] = FileRecord.of(run.file(table))
    stand_in.write(run.stage(stage))


# Models


def model_weights(stored: dict[str, Any], untrained: dict[str, Any]) -> dict[str, Any]:
    """Earlier models lack some parts, which do nothing while untrained. The first also stored views of z."""
    added = ("novelty.strangers", "novelty.usual", "novelty.poles", "novelty.pole_offsets", "thresholds")
    lacking = {name: untrained[name] for name in added}
    return {name: (lacking | stored)[name] for name in untrained}
