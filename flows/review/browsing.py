"""The images of one class, or of the whole run, as the grid filters and orders them."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from ...pipeline import artifacts
from ...pipeline.run import Run
from ...stages.judge.outcomes import GUESSES, is_kept
from ...stages.verdict.manifest import REASONS
from . import grouping, searching, unlabelled
from .snapshot import Snapshot

_MOST_REASONS = 12


class View(BaseModel):
    """Which images are shown. An empty `label` means the rows without one, and None the whole run."""

    model_config = ConfigDict(frozen=True)

    label: str | None
    status: Literal["", "keep", "added", "review", "drop", "moved", "suggested", "unseen"] = ""
    """By default all but the suggestions."""
    explanation: str = ""
    group: int | None = None
    suggestion: str = ""
    """Of rows without a label, those that look like this class."""
    flaw: Literal["", "blank", "low_resolution", "odd_shape", "dark", "blurred"] = ""
    text: str = Field("", max_length=500)
    search: Literal["words", "description"] = "words"
    order: Literal["highest", "lowest", "borderline"] = "highest"


@lru_cache(maxsize=1)
def entries(run: Run, snapshot: Snapshot, label: str | None) -> pa.Table:
    """Each with its `row`, `status`, `score`, `explanation`, `suggestion`, `is_copy` and `kept_as`."""
    if label:
        found = _of_class(snapshot, label)
    else:
        found = _of_run(snapshot) if label is None else unlabelled.entries(run, snapshot)
    summary = snapshot.manifest.take(found["row"])
    shared = {"is_copy": pc.equal(summary["reason"], "duplicate"), "kept_as": summary["labels"]}
    return pa.table({"suggestion": pa.repeat("", len(summary)), **found, **shared})


def _of_run(snapshot: Snapshot) -> dict[str, Any]:
    manifest = snapshot.manifest
    status = pc.if_else(is_kept(manifest["verdict"]), "keep", manifest["verdict"])
    rows = np.arange(len(manifest))
    return {"row": rows, "status": status, "score": manifest["score"], "explanation": manifest["explanation"]}


def _of_class(snapshot: Snapshot, label: str) -> dict[str, Any]:
    """Every row that came with this label, was judged under it, or was refused it."""
    cleaning = snapshot.cleaning
    cleaning.class_of(label)
    in_class = np.array(pc.equal(snapshot.labels["label"], label), bool)
    pairs, judged = snapshot.labels.filter(in_class), snapshot.row_of_pair[in_class]
    rows, web_labels = artifacts.flatten(cleaning.rows["labels"])
    brought = rows[np.array(pc.equal(web_labels, label), bool)]
    refused = pa.array([id_ for id_, name in snapshot.refused if name == label], pa.string())
    refused = np.setdiff1d(artifacts.positions(refused, cleaning.rows["id"]), [-1, *judged, *brought])
    row = np.concatenate([judged, np.setdiff1d(brought, judged), refused]).astype(np.int64)
    pairs = pairs.take(pa.array(np.arange(len(row)), mask=np.arange(len(row)) >= len(pairs)))
    summary, is_refused = snapshot.manifest.take(row), np.isin(row, refused)
    # With single labels, a row has one fate, and the manifest says it. With several, each pair has its own.
    fate = pairs["verdict"].fill_null("drop") if cleaning.multi_label else summary["verdict"]
    rules = {
        "drop": is_refused,
        "added": np.array(pc.is_in(pairs["reason"], pa.array(["added"])), bool),
        "keep": is_kept(pairs["verdict"]),
        "suggested": np.array(pc.is_in(pairs["reason"], pa.array(GUESSES)), bool),
        "moved": is_kept(fate),
        "review": np.array(pc.equal(fate, "review"), bool),
    }
    explanation = pc.coalesce(pairs["explanation"], summary["explanation"])
    return {
        "row": row,
        "status": pa.array(np.select(list(rules.values()), list(rules), "drop"), pa.string()),
        "score": pairs["score"],
        "explanation": pc.if_else(is_refused, REASONS["corrected"], explanation),
    }


def _filters(snapshot: Snapshot, found: pa.Table, view: View) -> dict[str, np.ndarray]:
    """For each filter, the entries that pass it."""
    rows, everyone = np.array(found["row"]), np.ones(len(found), bool)
    passing = {
        column: np.array(pc.equal(found[column], wanted), bool) if wanted else everyone
        for column, wanted in view.model_dump(include={"status", "explanation", "suggestion"}).items()
    }
    if not view.status:
        passing["status"] = np.array(pc.not_equal(found["status"], "suggested"), bool)
    if view.group is not None and view.label:
        passing["group"] = grouping.of_class(snapshot.cleaning, view.label).of_rows(rows) == view.group
    if view.flaw:
        passing["flaw"] = snapshot.cleaning.flaws[view.flaw][rows]
    if view.text and view.search == "words":
        passing["text"] = searching.by_words(snapshot.cleaning, rows, view.text)
    return passing


def _passing(filters: dict[str, np.ndarray], but: str = "") -> np.ndarray:
    return np.all([passes for name, passes in filters.items() if name != but], axis=0)


@lru_cache(maxsize=1)
def matching(run: Run, snapshot: Snapshot, view: View) -> pa.Table:
    """The entries that pass the view's filters, in its order."""
    found = entries(run, snapshot, view.label)
    found = found.filter(_passing(_filters(snapshot, found, view)))
    score = np.array(found["score"], np.float32)
    key = {"highest": -score, "lowest": score, "borderline": np.abs(score - 0.5)}[view.order]
    if view.text and view.search == "description":
        key = -searching.by_description(run, snapshot.cleaning, np.array(found["row"]), view.text)
    return found.take(np.lexsort((key, np.isnan(key))))


def cards(snapshot: Snapshot, found: pa.Table, label: str | None) -> list[dict[str, Any]]:
    pictures = pictures_of(snapshot, found["row"].to_pylist())
    described = found.drop_columns("row").to_pylist()
    return [picture | entry | {"label": label} for picture, entry in zip(pictures, described, strict=True)]


def locate(run: Run, snapshot: Snapshot, view: View, id_: str) -> dict[str, Any]:
    """An image's card, and its place in the view. Outside the view it is shown as a row of the run."""
    row = snapshot.cleaning.row_of(id_)
    shown, own = matching(run, snapshot, view), entries(run, snapshot, view.label)
    places, known = (np.flatnonzero(np.array(table["row"]) == row).tolist() for table in (shown, own))
    if known:
        card = cards(snapshot, own.take(known), view.label)[0]
    else:
        card = cards(snapshot, entries(run, snapshot, None).slice(row, 1), None)[0]
    return {"card": card, "place": next(iter(places), None)}


def pictures_of(snapshot: Snapshot, rows: list[int]) -> list[dict[str, Any]]:
    """What the page needs to show each row, and to answer for just that picture."""
    found = snapshot.cleaning.rows.take(pa.array(rows, pa.int64())).to_pylist()
    return [
        {
            "id": row["id"],
            "caption": row["caption"],
            "content": row["content"],
            "came_as": row["labels"],
            "is_trusted": bool(row["is_trusted"]),
            "has_image": bool(row["content"] and row["file"]),
        }
        for row in found
    ]


def best_of(snapshot: Snapshot, label: str, count: int) -> list[dict[str, Any]]:
    return pictures_of(snapshot, snapshot.best_rows.get(label, [])[:count])


def pictured(snapshot: Snapshot, pairs: pa.Table) -> list[dict[str, Any]]:
    """The rows of a table that has an `id`, each with its picture."""
    rows = pairs.to_pylist()
    pictures = pictures_of(snapshot, [snapshot.cleaning.row_of(row["id"]) for row in rows])
    return [picture | row for picture, row in zip(pictures, rows, strict=True)]


def facets(run: Run, snapshot: Snapshot, view: View) -> dict[str, Any]:
    """What the view can be narrowed by. Each count is of what passes the other filters."""
    found = entries(run, snapshot, view.label)
    filters = _filters(snapshot, found, view)

    def counts(column: str) -> dict[str, int]:
        return artifacts.tally(found[column].filter(_passing(filters, but=column)))

    rows = np.array(found["row"])[_passing(filters, but="flaw")]
    return {
        "flaws": {flaw: int(has_it[rows].sum()) for flaw, has_it in snapshot.cleaning.flaws.items()},
        "statuses": counts("status"),
        "reasons": list(counts("explanation").items())[:_MOST_REASONS],
        "suggestions": [entry for entry in counts("suggestion").items() if entry[0]],
        "groups": _groups(snapshot, view.label, found.filter(_passing(filters, but="group")))
        if view.label
        else [],
    }


def _groups(snapshot: Snapshot, label: str, found: pa.Table) -> list[dict[str, Any]]:
    groups = grouping.of_class(snapshot.cleaning, label)
    group_of = groups.of_rows(np.array(found["row"]))
    kept = np.array(pc.is_in(found["status"], pa.array(["keep", "added"])), bool)
    return [
        {
            "images": int((group_of == group).sum()),
            "kept": int(kept[group_of == group].sum()),
            "words": words,
            "pictures": pictures_of(snapshot, examples),
        }
        for group, (words, examples) in enumerate(zip(groups.words, groups.examples, strict=True))
    ]
