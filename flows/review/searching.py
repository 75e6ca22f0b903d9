"""Finding images by the words of their captions and ids, or by a description of what they show."""

import numpy as np
import pyarrow.compute as pc

from ...data.errors import CaproError
from ...pipeline.encoders.hub import find_model
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.settings import build
from ...stages import sight
from ...stages.sight import viewer
from .snapshot import Cleaning


def by_words(cleaning: Cleaning, rows: np.ndarray, text: str) -> np.ndarray:
    """Whether each row has every word of the text, in its caption, its id or its file's name."""
    found = cleaning.rows.select(["id", "caption", "image"]).take(rows)
    name = pc.replace_substring_regex(found["image"].fill_null(""), ".*/", "")
    searched = pc.binary_join_element_wise(found["id"], found["caption"].fill_null(""), name, " ")
    matches = np.ones(len(rows), bool)
    for word in text.split():
        matches &= np.array(pc.match_substring(searched, word, ignore_case=True), bool)
    return matches


def by_description(run: Run, cleaning: Cleaning, rows: np.ndarray, text: str) -> np.ndarray:
    """How well each row's image fits the text, or NaN."""
    return fits(run, cleaning, rows, [text])[:, 0]


def fits(run: Run, cleaning: Cleaning, rows: np.ndarray, texts: list[str]) -> np.ndarray:
    """Rows x texts, with NaN for an image that sight has not seen."""
    table, record = sight.table_of_vectors(run), run.record("sight")
    if not (table and record):
        raise CaproError("A search by description needs sight, and this run was cleaned without it.")
    model, size = find_model(record.settings["sight.model"]), record.settings["sight.size"]
    encoder = viewer.encoder(model, size, build(RuntimeSettings, run.settings()))
    vectors = cleaning.vectors(run, table, cleaning.rows["id"].take(rows))
    return np.where(vectors.any(axis=1, keepdims=True), vectors @ encoder.encode_texts(texts).T, np.nan)
