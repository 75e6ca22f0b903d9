"""The images of one class, as the grid filters and orders them."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from ...pipeline import artifacts
from ...pipeline.run import Run
from ...stages.judge.outcomes import GUESSES, is_kept
from . import grouping, searching
from .snapshot import Snapshot

_MOST_REASONS = 12


class View(BaseModel):
    """Which images of a class are shown. An empty `label` stands for the rows with no known label."""

    model_config = ConfigDict(frozen=True)

    label: str
    status: Literal["", "keep", "review", "drop", "moved", "suggested"] = ""
    explanation: str = ""
    group: int | None = None
    text: str = Field("", max_length=500)
    search: Literal["words", "description"] = "words"
    order: Literal["highest", "lowest", "borderline"] = "highest"


@lru_cache(maxsize=1)
def entries(snapshot: Snapshot, label: str) -> pa.Table:
    """Every row that came with this label or was judged under it: `row`, `status`, `score`, `explanation`."""
    cleaning = snapshot.cleaning
    in_class = np.array(pc.equal(snapshot.labels["label"], label), bool)
    pairs, judged = snapshot.labels.filter(in_class), snapshot.row_of_pair[in_class]
    if label:
        cleaning.class_of(label)
        rows, web_labels = artifacts.flatten(cleaning.rows["labels"])
        brought = rows[np.array(pc.equal(web_labels, label), bool)]
    else:
        brought = np.flatnonzero(np.array(pc.list_value_length(cleaning.rows["labels"])) == 0)
    unjudged = np.setdiff1d(brought, judged)
    row = np.concatenate([judged, unjudged])

    pairs = pairs.take(pa.array(np.arange(len(row)), mask=np.arange(len(row)) >= len(pairs)))
    summary = snapshot.manifest.take(row)
    # With single labels, a row has one fate, and the manifest says it. With several, each pair has its own.
    fate = pairs["verdict"].fill_null("drop") if cleaning.multi_label else summary["verdict"]
    rules = {
        "keep": is_kept(pairs["verdict"]),
        "suggested": np.array(pc.is_in(pairs["reason"], pa.array(GUESSES)), bool),
        "moved": is_kept(fate),
        "review": np.array(pc.equal(fate, "review"), bool),
    }
    return pa.table(
        {
            "row": row,
            "status": pa.array(np.select(list(rules.values()), list(rules), "drop"), pa.string()),
            "score": pairs["score"],
            "explanation": pc.coalesce(pairs["explanation"], summary["explanation"]),
            "is_copy": pc.equal(summary["reason"], "duplicate"),
        }
    )


@lru_cache(maxsize=1)
def matching(run: Run, snapshot: Snapshot, view: View) -> pa.Table:
    """The entries that pass the view's filters, in its order."""
    found = entries(snapshot, view.label)
    for column, wanted in {"status": view.status, "explanation": view.explanation}.items():
        if wanted:
            found = found.filter(pc.equal(found[column], wanted))
    if view.group is not None:
        groups = grouping.of_class(snapshot.cleaning, view.label)
        found = found.filter(groups.of_rows(np.array(found["row"])) == view.group)
    if view.text and view.search == "words":
        found = found.filter(searching.by_words(snapshot.cleaning, np.array(found["row"]), view.text))

    score = np.array(found["score"], np.float32)
    key = {"highest": -score, "lowest": score, "borderline": np.abs(score - 0.5)}[view.order]
    if view.text and view.search == "description":
        key = -searching.by_description(run, snapshot.cleaning, np.array(found["row"]), view.text)
    is_guess = np.array(pc.equal(found["status"], "suggested"), bool)
    return found.take(np.lexsort((key, is_guess, np.isnan(key))))


def cards(snapshot: Snapshot, found: pa.Table, label: str) -> list[dict[str, Any]]:
    pictures = pictures_of(snapshot, found["row"].to_pylist())
    described = found.drop_columns("row").to_pylist()
    return [picture | entry | {"label": label} for picture, entry in zip(pictures, described, strict=True)]


def pictures_of(snapshot: Snapshot, rows: list[int]) -> list[dict[str, Any]]:
    """What the page needs to show each row, and to answer for just that picture."""
    found = snapshot.cleaning.rows.take(pa.array(rows, pa.int64())).to_pylist()
    return [
        {
            "id": row["id"],
            "caption": row["caption"],
            "content": row["content"],
            "has_image": bool(row["content"] and row["file"]),
        }
        for row in found
    ]


def facets(snapshot: Snapshot, label: str) -> dict[str, Any]:
    """What a class can be narrowed by, with counts."""
    cleaning, found = snapshot.cleaning, entries(snapshot, label)
    rows, kept = np.array(found["row"]), np.array(pc.equal(found["status"], "keep"), bool)
    groups = grouping.of_class(cleaning, label)
    group_of = groups.of_rows(rows)
    return {
        "total": len(found),
        "statuses": artifacts.tally(found["status"]),
        "reasons": list(artifacts.tally(found["explanation"]).items())[:_MOST_REASONS],
        "groups": [
            {
                "images": int((group_of == group).sum()),
                "kept": int(kept[group_of == group].sum()),
                "words": words,
                "pictures": pictures_of(snapshot, examples),
            }
            for group, (words, examples) in enumerate(zip(groups.words, groups.examples, strict=True))
        ],
    }
