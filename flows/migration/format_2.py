"""From format 2 to format 3: a person's work moves from corrections.csv and JSON files into the store."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...data.classes.specs import ClassSpec
from ...data.errors import CaproError
from ...pipeline import artifacts, tables
from ...pipeline.files import digest, digest_file
from ...pipeline.records import RECORD, Record
from ...pipeline.run import Run
from ...stages.evidence import stored
from ...stages.feedback import audit, batches, edits, inherited, readable_copy, resolving, ties, tracking
from ...stages.feedback.answer import Answer, ClassNames, Origin
from ...stages.feedback.identity import Signature, meaning_of
from ...stages.feedback.store import Store
from ...train.model.migration import REMOVED_SETTINGS
from .draft import Draft

ORIGINALS = "format-2"
"""The folder in which the files stay as they were."""
_TAKEN, _UNDONE, _CLASSES = (f"corrections-{name}.json" for name in ("taken", "undone", "classes"))
_AUDITS = "audits"
_WIDENED = (
    *(tables.ROWS, tables.CLASSES, tables.GIVEN_MEANINGS, tables.MEANINGS),
    *(tables.JUDGED_CLASSES, tables.CLASS_SUMMARY, tables.MANIFEST),
)
_REMOVED_SETTINGS = {
    "fetch": ("connections", "max_megabytes"),
    "sight": ("images", "share", "kin"),
    "dedupe": ("tolerance",),
    "neighbors": ("k1", "recall"),
    "rerank": ("k2", "cosine_share"),
    "prototypes": ("hypernyms", "hyponyms"),
    "verdict": ("relabel",),
    "report": ("gallery", "max_pictures"),
    "train": REMOVED_SETTINGS,
}


def migrate(draft: Draft) -> None:
    run = draft.run
    _add_columns(draft)
    rows = _in_order(readable_copy.read(run.corrections)) if run.corrections.exists() else []
    audits = sorted((run.path / _AUDITS).glob("[0-9]*.json"), key=lambda file: (len(file.stem), file.stem))
    store = Store(run)
    if rows or audits or (run.path / _UNDONE).exists():
        draft.new(run.store).touch()
        with store.transaction():
            tracking.begin(store)
            confirming, overruling = _add_audits(draft, store, audits)
            store.insert(confirming)
            _add_answers(draft, store, rows)
            store.insert(overruling)
            _add_gone_classes(draft, store)
            _add_taken_files(draft, store)
            _hold_verdicts(store, sorted({answer.call for answer in (*confirming, *overruling)}))
            if run.corrections.exists():
                readable_copy.note_as_taken(store)
        _keep_originals(draft)
    _add_stages(draft, store, rows)
    draft.new(run.path / _TAKEN).unlink(missing_ok=True)
    _remove_a_doubt(draft)
    described = draft.read_json(run.marker)
    settings = {
        section: kept
        for section, values in described["settings"].items()
        if (kept := {key: x for key, x in values.items() if key not in _REMOVED_SETTINGS.get(section, ())})
    }
    draft.write_json(run.marker, described | {"format": 3, "settings": settings})


def remove_replaced_files(run: Run) -> None:
    """Those of which the migration has made a copy."""
    for copy in sorted((run.path / ORIGINALS).rglob("*"), reverse=True):
        file = run.path / copy.relative_to(run.path / ORIGINALS)
        if file.is_dir() and not any(file.iterdir()):
            file.rmdir()
        elif file.is_file() and file != run.corrections:
            file.unlink()


def _keep_originals(draft: Draft) -> None:
    run = draft.run
    names = (
        run.corrections.name,
        _TAKEN,
        _UNDONE,
        _CLASSES,
        f"{_AUDITS}/[0-9]*.json",
        f"{_AUDITS}/[0-9]*.parquet",
    )
    for file in (file for name in names for file in run.path.glob(name)):
        (copy := draft.folder / ORIGINALS / file.relative_to(run.path)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copyfile(file, copy)


def _json(draft: Draft, file: Path) -> Any:
    """A person's work is never passed over in silence."""
    found = draft.read_json(file)
    if not isinstance(found, dict) and file.exists():
        raise CaproError(f"{file} is damaged. Restore it, or remove it and go on without what it held.")
    return found or {}


# Answers and edits


def _in_order(rows: list[Answer]) -> list[Answer]:
    """Rows without an `order` follow the others. They go by their calls if those are numbers.

    A row that a person added has no call either, and stays after the row above it.
    """
    numbered, loose, above = [row for row in rows if row.order], [], 0
    for row in (row for row in rows if not row.order):
        above = int(row.call) if row.call.isdecimal() else above
        loose.append((above, row))
    first = max((row.order for row in numbered), default=0) + 1
    for order, (above, row) in enumerate(sorted(loose, key=lambda entry: entry[0]), first):
        numbered.append(replace(row, order=order, call=row.call or f"typed-{digest([above, first])}"))
    return sorted(numbered, key=lambda row: (row.order, row.call))


def _add_answers(draft: Draft, store: Store, rows: list[Answer]) -> None:
    run, standing = draft.run, {row.call for row in rows if row.action}
    journal = _json(draft, run.path / _UNDONE).get("undone", {})
    undone = {call: entry for call, entry in journal.items() if call not in standing}
    everything = [*rows, *(_undone_answer(x) for entry in undone.values() for x in entry["answers"])]
    highest = max((answer.order for answer in everything), default=0)

    names = ClassNames(store.lineage().ids)
    answers = [
        replace(answer, label=names.find(label) or label, notes=notes)
        for answer in sorted(everything, key=lambda x: x.order)
        if answer.action
        for notes in [{name: cell for name, cell in answer.notes.items() if name != "web_labels"}]
        for label in _labels_meant(answer)
    ]
    store.insert(store.with_class_ids(ties.tied(run.read, answers) if ties.can_tie(run) else answers))
    for call, entry in undone.items():
        store.undo(call)
        if entry["after"] != highest:
            store.bar_redo(call)


def _undone_answer(stored: dict[str, Any]) -> Answer:
    notes = stored["notes"] | {"web_labels": stored.pop("web_labels")}
    return replace(Answer(**stored), origin=Origin(stored["origin"]), notes=notes)


def _labels_meant(answer: Answer) -> list[str]:
    """A `keep` that names no class means the labels that the row had then, of which the first wins."""
    is_about_web_labels = answer.words[1:] == ("keep", "")
    return answer.notes.get("web_labels", "").split("|")[::-1] if is_about_web_labels else [answer.label]


def _add_gone_classes(draft: Draft, store: Store) -> None:
    """Format 2 noted their pictures, by which the next cleaning may find them under other names."""
    run, lineage, signatures = draft.run, store.lineage(), tracking.signatures_in(store)
    noted = _json(draft, run.path / _CLASSES).get("classes", {})
    for name, id_ in list(lineage.ids.items()) if signatures else ():
        if id_ not in signatures:
            del lineage.ids[name]
            lineage.classes[id_].now = []
            if old := noted.get(name):
                meaning = meaning_of(ClassSpec(name, old["synset"], old["definition"]))
                signatures[id_] = Signature(meaning=meaning, pictures={x: [name] for x in old["pictures"]})
    if signatures:
        tracking.write(store, lineage, signatures)


def _add_taken_files(draft: Draft, store: Store) -> None:
    """A row counts as taken only if the run has its answer."""
    ids, held = store.lineage().ids, {x.words[:2]: x.call for x in store.everything()}
    for name, file in _json(draft, draft.run.path / _TAKEN).items():
        rows = [
            batches.Taken(id_, action, label, ids.get(label, ""), held[id_, action])
            for id_, action, label in file["rows"]
            if (id_, action) in held
        ]
        store.put(batches.FILES + name, rows)


# Audits


def _add_audits(draft: Draft, store: Store, files: list[Path]) -> tuple[list[Answer], list[Answer]]:
    """Their answers that confirmed a verdict, and those that overruled one.

    Format 2 does not say whether they came before or after the other answers. But an answer that agrees with
    the audited verdict most likely caused it, and one that disagrees can only have come later.
    """
    confirming: list[Answer] = []
    overruling: list[Answer] = []
    for file in files:
        drawn, answers = _add_audit(draft, store, file)
        for answer in answers:
            is_contested = any((x.id, x.class_id) == (answer.id, answer.class_id) for x in overruling)
            if (answer.action == "keep") == (drawn.of == "kept") and not is_contested:
                confirming.append(replace(answer, call=f"audit-{drawn.number}-confirmed"))
            else:
                overruling.append(replace(answer, call=f"audit-{drawn.number}-overruled"))
    return confirming, overruling


def _add_audit(draft: Draft, store: Store, file: Path) -> tuple[audit.Audit, list[Answer]]:
    run, old = draft.run, _json(draft, file)
    number, of, sample = old["number"], old.get("of", "kept"), [tuple(pair) for pair in old["sample"]]
    is_current, population = old["verdicts"] == _stored_digest(run), None
    if file.with_suffix(".parquet").exists():
        population = artifacts.read_table(file.with_suffix(".parquet"))
        audit.put_population(store, number, population)
    elif not (run.fault(tables.LABELS) or run.fault(tables.ROWS)):  # The first audits stored only their ids.
        labels = audit.labels_of(run)
        population = pa.concat_tables(labels.values())
        if is_current:
            audit.put_population(store, number, labels[of].append_column("band", pa.nulls(len(labels[of]))))
    content_of = {} if population is None else _contents(population, sample)
    classes = store.with_class_ids([Answer("", "", label) for _, label in sample])
    new = audit.Audit(
        number=number,
        of=of,
        seed=old.get("seed"),
        verdicts=audit.verdicts_digest(run) if is_current else old["verdicts"],
        population=old.get("population"),
        drawn=[(x[0], y.class_id, content_of.get(x, "")) for x, y in zip(sample, classes, strict=True)],
        bands=old.get("bands", []),
        earlier_sizes=old.get("earlier_sizes", []),
        is_open=not old.get("estimated") or old.get("is_extending", False),
        ended_at=old.get("estimated"),
        sample=sample,
        right=old["right"],
    )
    if new.ended_at:
        _find_its_end(new, old.get("result"))
    audit.save(store, new)
    words = {place: right for place, right in enumerate(old["right"]) if right is not None}
    return new, audit.answers_for(store, audit.read(store, number), words)


def _stored_digest(run: Run) -> str:
    """Of the verdicts, by the records as the earlier release left them."""
    columns = {tables.LABELS: ["id", "label", "verdict"], tables.ROWS: ["content"]}
    plain = Draft(Run(run.path), run.path)
    records = {table: plain.read_json(run.stage(table.stage) / RECORD) or {} for table in columns}
    files = {table: record.get("files", {}).get(table.file_name, {}) for table, record in records.items()}
    return digest([files[x].get("digests", {}).get(name) for x, names in columns.items() for name in names])


def _contents(labels: pa.Table, sample: list[Any]) -> dict[Any, str]:
    drawn = labels.filter(artifacts.positions(labels["id"], pa.array([id_ for id_, _ in sample])) >= 0)
    return {(row["id"], row["label"]): row["content"] for row in drawn.to_pylist()}


def _find_its_end(drawn: audit.Audit, result: list[float] | None) -> None:
    """Format 2 stored the estimate, and not how much of the sample it covers."""
    planned = [(size, look) for look, size in enumerate([*drawn.earlier_sizes, len(drawn.drawn)])]
    last = (drawn.reached, len(drawn.earlier_sizes) if drawn.reached == len(drawn.drawn) else None)
    early = [(size, None) for size in range(len(drawn.drawn), 0, -1)]
    for drawn.ended_with, drawn.look in [*planned, last, *early] if result else ():
        if drawn.answered and np.allclose(drawn.share(), result or [], rtol=0, atol=1e-9):
            return
    drawn.ended_with, drawn.look = last


# Verdicts and stages


def _hold_verdicts(store: Store, waiting: list[str]) -> None:
    run, moved, spread = store.run, tables.MOVED.schema.empty_table(), []
    if _are_answers_applied(run) and not any(map(run.fault, [tables.LABELS, *stored.READS])):
        judge, labels = stored.read_judge(run.read, with_embeddings=False), run.read(tables.LABELS)
        place, score = judge.pairs.find(*stored.numbered(labels, run.read)), np.array(labels["score"], float)
        is_moved = (place >= 0) & (np.array(labels["reason"]) != "corrected") & (score != judge.score[place])
        moved = pa.table({"pair": place[is_moved], "score": score[is_moved]})
        spread = sorted({answer.call for answer in store.answers()} - set(waiting))
    inherited.write(store, spread, waiting, moved)


def _are_answers_applied(run: Run) -> bool:
    record, file = run.stored_record("verdict"), run.corrections
    return bool(record and record.inputs.get("the answers") == (digest_file(file) if file.exists() else None))


def _remove_a_doubt(draft: Draft) -> None:
    """`disagreement` was about the witnesses of the earlier judge. Such a class is now `unsure`."""
    for table in (tables.JUDGED_CLASSES, tables.CLASS_SUMMARY):
        rows = [] if draft.run.fault(table) else draft.run.read(table).to_pylist()
        if any("disagreement" in row["doubts"] for row in rows):
            for row in rows:
                row["doubts"] = list(
                    dict.fromkeys("unsure" if x == "disagreement" else x for x in row["doubts"])
                )
            draft.write_table(table, pa.Table.from_pylist(rows, draft.run.read(table).schema))


def _add_columns(draft: Draft) -> None:
    """Those that are new stay empty until their stage runs again."""
    for table in _WIDENED:
        if draft.run.fault(table) or set(table.columns) <= set(pq.read_schema(draft.run.file(table)).names):
            continue
        rows = artifacts.read_table(draft.run.file(table))
        for field in (field for field in table.schema if field.name not in rows.column_names):
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
        draft.write_table(table, rows.select(list(dict.fromkeys([*table.columns, *rows.column_names]))))


def _add_stages(draft: Draft, store: Store, rows: list[Answer]) -> None:
    """`ingest`, `classes` and `verdict` did the work of three new stages, and say how far they had come."""
    run = draft.run
    if ingested := run.stored_record("ingest"):
        _add_stage(draft, "list", ingested.inputs, "ingest", ingested.model_copy(deep=True))
    if classes := run.stored_record("classes"):
        said = [(row.action, row.label, row.text) for row in rows if row.is_edit]
        is_applied = classes.inputs.get("the edits") == (digest(said) if said else None)
        version = store.version(of_edits=True) if is_applied else "earlier ones"
        _add_stage(draft, "edits", {edits.VERSION: version}, "classes", classes)
    if verdict := run.stored_record("verdict"):
        version = resolving.version(store) if _are_answers_applied(run) else "earlier ones"
        _add_stage(draft, "answers", {resolving.VERSION: version}, "verdict", verdict)


def _add_stage(draft: Draft, name: str, inputs: dict[str, Any], reader: str, record: Record) -> None:
    nothing: dict[str, Any] = {"settings": {}, "chosen": [], "files": {}, "counts": {}, "warnings": []}
    draft.write_record(name, record.model_copy(update={**nothing, "inputs": inputs}))
    table = next(table for table in tables.ALL if table.stage == name)
    record.inputs[f"{table}.{table.columns[0]}"] = None
    draft.write_record(reader, record)
