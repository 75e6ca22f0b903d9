"""From format 1 to format 2.

Two releases wrote format 1. The first stored verdicts and no judge, so its judge is derived from those
verdicts. The second stored its judge with fewer columns.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...data.errors import CaproError
from ...data.walking import walk
from ...pipeline import artifacts, inputs, matrices, tables
from ...pipeline.encoders.hub import CENTRAL_SQUARE, FEEDING
from ...pipeline.files import digest, digest_file, digest_lines, fingerprint
from ...pipeline.records import RECORD, Record
from ...pipeline.run import Run
from ...pipeline.tables import Table
from ...stages.feedback import readable_copy
from .draft import Draft

_INPUT_NAMES = {"data": inputs.DATA, "classes": inputs.CLASSES, "val": inputs.VALIDATION}
_REMOVED_SETTINGS = {"prototypes.wordnet_rivals"}
_STAGES_ADDED = ("mine", "sight", "evidence")
"""Those that the first release lacked, and that its verdicts stand in for."""
_GUESSED = ["like_other_class", "maybe_missing", "text_and_image"]
_READ_WHOLE_BELOW = 64 * 2**20
_NOTHING: dict[str, Any] = {"settings": {}, "chosen": [], "files": {}, "counts": {}, "warnings": []}


def migrate(draft: Draft) -> None:
    run = draft.run
    old = {stage for stage in draft.stages() if _migrate_record(draft, stage)}
    if (stored := draft.read_json(run.marker))["format"] == 1:
        try:
            draft.write_json(run.marker, _description(run, stored))
        except (KeyError, TypeError):
            raise CaproError(f"{run.marker} is damaged, or is not capro's. Use another folder.") from None
        _note_taken_answers(draft)
    if "ingest" in old:
        _renew_fingerprints(draft)
    for table in (table for table in tables.ALL if table.stage in old):
        _add_columns(draft, table)
    old |= _add_stages(draft, old)
    for table, derive in _DERIVED.items():
        if table.stage in old and not run.digests(table) and not any(map(run.fault, _sources(table))):
            draft.write_table(table, derive(run))


# run.json and the records


def _description(run: Run, stored: dict[str, Any]) -> dict[str, Any]:
    named = {_INPUT_NAMES[name]: places for name, places in stored["inputs"].items()}
    named |= {f"the data of place {n}": places for n, places in enumerate(stored.get("more_data", []), 2)}
    place = stored.get("place") or _first_place(run, named[inputs.DATA])
    return {
        "format": 2,
        "place": place,
        "inputs": {
            name: {"path": os.path.normpath(Path(place, places[0])), "from_run": places[-1]}
            for name, places in named.items()
        },
        "settings": {
            section: {key: x for key, x in values.items() if f"{section}.{key}" not in _REMOVED_SETTINGS}
            for section, values in stored["settings"].items()
        },
    }


def _first_place(run: Run, data: list[str]) -> str:
    """The first release did not store it. Where the data is inside the run, an image's path tells."""
    if len(data) == 1 and not run.fault(tables.FILES):
        for file in map(Path, artifacts.read_table(run.file(tables.FILES), ["file"])["file"][:1].to_pylist()):
            for folder in reversed(file.parents):
                if (run.path / file.relative_to(folder)).exists():
                    return str(folder)
    return str(run.path)


def _migrate_record(draft: Draft, stage: str) -> bool:
    """Whether it was of format 1."""
    stored = draft.read_json(draft.run.stage(stage) / RECORD)
    if not isinstance(stored, dict) or stored.get("format", 1) > 1:
        return False
    record = Record.model_validate({"chosen": []} | stored | {"format": 2})
    if stage == "encode-images" and "the model" in record.inputs:
        record.inputs.setdefault(FEEDING, CENTRAL_SQUARE)
    if stage == "verdict" and _is_of_first_release(record):
        record.inputs["the answers"] = _answers_applied(draft.run)
    draft.write_record(stage, record)
    return True


def _is_of_first_release(verdict: Record) -> bool:
    return "ingest/corrections.id" in verdict.inputs


def _answers_applied(run: Run) -> str | None:
    """The first release took answers in `ingest`. This is the digest of their file, if it took them all."""
    if not run.corrections.exists():
        return None
    ingested, answers = run.stored_record("ingest"), readable_copy.read(run.corrections)
    is_applied = ingested and ingested.inputs.get("the corrections") == digest(
        [x.words for x in answers if x.action]
    )
    return digest_file(run.corrections) if is_applied else None


def _note_taken_answers(draft: Draft) -> None:
    """The files that they came from have no names here, and are known by their content."""
    file = draft.run.corrections
    calls: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for answer in readable_copy.read(file) if file.exists() else ():
        calls[f"call {answer.call}"] += [answer.words] if answer.action else []
    draft.write_json(draft.run.path / "corrections-taken.json", {x: {"rows": y} for x, y in calls.items()})


def _renew_fingerprints(draft: Draft) -> None:
    """Those of format 1 do not survive a move. An input that is as `ingest` read it gets a new one."""
    run, record = draft.run, draft.run.stored_record("ingest")
    assert record is not None
    read_at = datetime.fromisoformat(record.finished).timestamp() + 1

    def is_unchanged(name: str, was: Path, now: Path) -> bool:
        is_small_file = now.is_file() and now.stat().st_size < _READ_WHOLE_BELOW
        if is_small_file and record.inputs.get(name) == digest_lines([str(was), digest_file(now)]):
            return True
        can_tell = is_small_file and not name.startswith(inputs.DATA)  # Several places had one digest.
        return not can_tell and now.exists() and all(x.stat().st_mtime < read_at for x in walk(now))

    for name, remembered in run.description().inputs.items():
        was, beside = Path(remembered.path), Path(os.path.normpath(run.path / remembered.from_run))
        if now := next((place for place in (beside, was) if is_unchanged(name, was, place)), None):
            record.inputs[name] = fingerprint(now)
    draft.write_record("ingest", record)


def _add_stages(draft: Draft, old: set[str]) -> set[str]:
    """Each rests on what the stage that did its work rested on."""
    run, added = draft.run, {}
    if "ingest" in old and (ingested := run.stored_record("ingest")):
        table = {inputs.CLASSES: ingested.inputs.get(inputs.CLASSES)}
        added["classes"] = ingested.model_copy(update={**_NOTHING, "inputs": table})
    if "verdict" in old and (verdict := run.stored_record("verdict")) and _is_of_first_release(verdict):
        added |= dict.fromkeys(
            _STAGES_ADDED, verdict.model_copy(update={**_NOTHING, "inputs": verdict.columns_read})
        )
    added = {stage: record for stage, record in added.items() if not run.stored_record(stage)}
    for stage, record in added.items():
        draft.write_record(stage, record)
    return set(added)


# Tables


def _add_columns(draft: Draft, table: Table) -> None:
    run, record = draft.run, draft.run.stored_record(table.stage)
    moved = run.stage(table.stage) / table.file_name  # where the first release put classes.parquet
    file = moved if moved.exists() else run.file(table)
    if not record or table.file_name not in record.files or record.files[table.file_name].fault(file):
        return
    wanted = [*table.columns, *["own"] * (table == tables.ROWS)]
    if set(wanted) <= set(pq.read_schema(file).names) and file == run.file(table):
        return
    rows = artifacts.read_table(file)
    for name in (name for name in wanted if name not in rows.column_names):
        rows = rows.append_column(name, _missing_column(run, table, name, rows))
    draft.write_table(table, rows.select(list(dict.fromkeys([*table.columns, *rows.column_names]))))


def _missing_column(run: Run, table: Table, name: str, rows: pa.Table) -> Any:
    if (table, name) == (tables.ROWS, "keywords"):
        return rows["web_labels"]
    if (table, name) == (tables.PAIRS, "words"):
        return pc.binary_join_element_wise("looks like", rows["rival"], " ")
    if table == tables.GUESSES and name in ("by_sight", "may_be_added"):
        return pa.repeat(False, len(rows))
    if (table, name) == (tables.CLASS_SUMMARY, "added"):
        return pa.repeat(0, len(rows))
    if name == "explanation":
        return pc.replace_substring(rows["reason"], "_", " ")
    if name in ("kept", "expected_precision") and not run.fault(tables.LABELS):
        kept = run.read(tables.LABELS).filter(pc.field("verdict").isin(["keep", "relabel"]))
        by_class = kept.group_by("label").aggregate([("id", "count"), ("score", "mean")])
        by_class = artifacts.rows_for(rows["name"], by_class, "label")
        return by_class["id_count"].fill_null(0) if name == "kept" else by_class["score_mean"]
    kind = table.schema.field(name).type if name in table.columns else pa.null()
    return pa.array([[]] * len(rows), kind) if kind == artifacts.STRINGS else pa.nulls(len(rows), kind)


def _sources(table: Table) -> list[Table]:
    """What a table is derived from. If one of those is damaged, the run must be cleaned again."""
    verdicts = [tables.LABELS, tables.CLASS_SUMMARY, tables.ROWS, tables.GRAPH, tables.IMAGE_VECTORS]
    by_stage = {"classes": [tables.CLASSES], "mine": [tables.DISTINCT], "evidence": verdicts}
    return [] if table in _EMPTY else by_stage[table.stage]


def _candidates(run: Run) -> pa.Table:
    images = run.read(tables.DISTINCT)
    return images.append_column("is_mined", pa.repeat(False, len(images)))


def _looks(run: Run) -> pa.Table:
    ids = run.read(tables.GRAPH, ["id"])["id"]
    vectors = matrices.read_vectors(run.file(tables.IMAGE_VECTORS), ids, Path(tempfile.gettempdir()))
    mean, looks = vectors.mean(axis=0), np.empty(vectors.shape, np.float16)
    for start in range(0, len(vectors), artifacts.ROW_GROUP):
        centred = vectors[start : start + artifacts.ROW_GROUP] - mean
        lengths = np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
        looks[start : start + artifacts.ROW_GROUP] = centred / lengths
    return pa.table({"id": ids, "looks": artifacts.to_bytes(looks)})


def _judged(run: Run, guessed: bool) -> pa.Table:
    """The verdicts on the images that were judged, which are either the guesses or all the others."""
    labels = run.read(tables.LABELS)
    image = artifacts.positions(labels["id"], run.read(tables.GRAPH, ["id"])["id"])
    is_guess = np.array(pc.is_in(labels["reason"], pa.array(_GUESSED)), bool)
    return labels.append_column("image", pa.array(image)).filter((image >= 0) & (is_guess == guessed))


def _pairs(run: Run) -> pa.Table:
    pairs = _judged(run, guessed=False)
    rows = artifacts.rows_for(pairs["id"], run.read(tables.ROWS, ["id", "labels"]))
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


def _guesses(run: Run) -> pa.Table:
    guesses = _judged(run, guessed=True)
    agree = pc.equal(guesses["reason"], "text_and_image")
    never = np.zeros(len(guesses), bool)
    return _as(tables.GUESSES, guesses, {"captions_agree": agree, "by_sight": never, "may_be_added": never})


def _judged_classes(run: Run) -> pa.Table:
    multi_label = run.read(tables.CLASSES, ["multi_label"])["multi_label"]
    added = {"multi_label": multi_label, "medium": pa.nulls(len(multi_label))}
    return _as(tables.JUDGED_CLASSES, run.read(tables.CLASS_SUMMARY), added)


def _as(table: Table, rows: pa.Table, added: dict[str, Any]) -> pa.Table:
    columns = {name: added[name] if name in added else rows[name] for name in table.columns}
    return pa.table(columns).cast(table.schema)


def _empty(table: Table) -> Callable[[Run], pa.Table]:
    return lambda run: table.schema.empty_table()


_EMPTY = (tables.TWINS, tables.SIGHT_VECTORS, tables.KEYWORDS, tables.UNLIKE_TERMS, tables.KNOWN_ERRORS)
_DERIVED: dict[Table, Callable[[Run], pa.Table]] = {
    tables.MEANINGS: lambda run: run.read(tables.CLASSES),
    tables.CANDIDATES: _candidates,
    tables.LOOKS: _looks,
    tables.PAIRS: _pairs,
    tables.GUESSES: _guesses,
    tables.JUDGED_CLASSES: _judged_classes,
    **{table: _empty(table) for table in _EMPTY},
}
