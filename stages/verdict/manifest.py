"""The two tables that cleaning ends in: a verdict for each (image, class), and for each input row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.images.quality import MEASURES
from ...data.listing.own_columns import named_apart
from ...pipeline import artifacts, tables
from ..judge.outcomes import GUESSES, is_kept
from ..shared.copies import first_by

_IN_EXPORTS = ("label", "file_name", "file_names")
"""Further names that the user's own columns, which follow the manifest's, must keep clear of."""
VERDICTS = ("keep", "relabel", "review", "drop")

REASONS = {
    "anchor": "it is among the best examples of its class",
    "like_anchors": "it is like the best images of its class",
    "like_answers": "it looks like images that a person has answered for",
    "unjudged": "the class gives too little to judge by, so the web label stands",
    "added": "it shows this class, though no tag says so",
    "corrected": "a person said so",
    "label_of_copy": "a copy of it had this label, which fits",
    "mined": "it came with no label, and fits this class",
    "text_and_image": "its caption and its looks both say another class",
    "other_class": "it clearly shows another class",
    "borderline": "it is neither clearly right nor clearly wrong",
    "no_clear_split": "it scores low, but this class looks much like the others",
    "like_other_class": "it may show another class",
    "maybe_missing": "it looks like a class that it was not tagged with",
    "unlike_anchors": "it is unlike the best images of its class",
    "other_subject": "it looks more like something else than like the class",
    "other_form": "it looks like a dish, a package, a drawing or another form of the thing",
    "look_alike": "it looks like something that the class is unlike",
    "other_label": "another of its labels fits better",
    "duplicate": "a copy of another row, which stays",
    "placeholder": "one picture that stands many times across classes",
    "in_validation": "it also stands in the validation set",
    "blank": "it is all of one colour",
    "low_resolution": "it is smaller than quality.min_side",
    "odd_shape": "it is longer than quality.max_aspect",
    "dark": "it is darker than quality.min_brightness",
    "blurred": "it is less sharp than quality.min_sharpness",
    "no_label": "its label is empty",
    "unknown_label": "its label is not in the classes table",
    "missing_file": "there is no such image",
    "not_downloaded": "it could not be fetched",
    "unreadable": "the file is cut off, or is no image",
    "too_large": "it is past the limit on pixels or bytes",
    "too_small": "a side is under 8 pixels",
    "no_vector": "it has no image_embedding, or its file changed while it was being encoded",
}


def meanings(reasons: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pa.array(REASONS.values()).take(pc.index_in(reasons, pa.array(list(REASONS))))


def summarise(rows: pa.Table, copies: pa.Table, labels: pa.Table) -> pa.Table:
    """The manifest: one row for each of `rows`, from its pairs in `labels`, or from why it has none."""
    row = artifacts.positions(labels["id"], rows["id"])
    leading = _leading_pairs(labels, row, len(rows))
    copy = artifacts.rows_for(rows["id"], copies)
    reason = pc.coalesce(leading["reason"], rows["problem"], copy["reason"], pa.scalar("no_vector"))
    with_cause = pc.binary_join_element_wise(meanings(reason), rows["cause"], ": ")

    def classes_where(chosen: np.ndarray) -> pa.Array:
        return artifacts.nest(row[chosen], labels["label"].filter(chosen), len(rows))

    return pa.table(
        {
            **{name: rows[name] for name in ("id", "image", "caption", "web_labels")},
            "verdict": leading["verdict"].fill_null("drop"),
            "labels": classes_where(is_kept(labels["verdict"])),
            "reason": reason,
            "score": _best_scores(labels, row, len(rows)),
            "anchor_for": classes_where(np.array(labels["anchor"], bool)),
            "duplicate_of": pc.if_else(leading["id"].is_valid(), None, copy["duplicate_of"]),
            "explanation": pc.coalesce(leading["explanation"], with_cause, meanings(reason)),
            "added_labels": classes_where(np.array(pc.equal(labels["reason"], "added"), bool)),
            "image_width": rows["width"],
            "image_height": rows["height"],
            **{name: rows[name] for name in MEASURES},
            **named_apart(rows["own"], [*tables.MANIFEST.columns, *_IN_EXPORTS]),
        }
    )


def _leading_pairs(labels: pa.Table, row: np.ndarray, count: int) -> pa.Table:
    """The pair that speaks for each row, or nulls: by its verdict, then a person's word, then its score."""
    verdict = artifacts.positions(labels["verdict"], pa.array(["drop", "review", "keep", "relabel"]))
    by_person = np.array(pc.equal(labels["reason"], "corrected"))
    score = np.array(labels["score"].fill_null(0), np.float64) - np.array(pc.equal(labels["reason"], "added"))
    leading = np.full(count, -1)
    leading[row] = first_by(row, 6 * verdict + 3 * by_person + score)
    return labels.take(pa.array(leading, mask=leading < 0))


def _best_scores(labels: pa.Table, row: np.ndarray, count: int) -> pa.Array:
    """A guess at another class must not lend its score to a row whose own label is in doubt."""
    is_own = ~np.array(pc.is_in(labels["reason"], pa.array(GUESSES)))
    best = np.full(count, np.nan, np.float32)
    np.fmax.at(best, row[is_own], np.array(labels["score"])[is_own])
    return pa.array(best, from_pandas=True)
