"""Finding images by the words of their captions and ids, or by a description of what they show."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ...data.errors import CaproError
from ...pipeline import artifacts, matrices, tables
from ...pipeline.encoders.hub import find_model
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.settings import build
from ...stages.sight import viewer
from ...stages.sight.settings import SightSettings
from .snapshot import Cleaning


def by_words(cleaning: Cleaning, rows: np.ndarray, text: str) -> np.ndarray:
    """Whether each row has every word of the text, in its caption or its id."""
    found = cleaning.rows.select(["id", "caption"]).take(rows)
    searched = pc.binary_join_element_wise(found["id"], found["caption"].fill_null(""), " ")
    matches = np.ones(len(rows), bool)
    for word in text.split():
        matches &= np.array(pc.match_substring(searched, word, ignore_case=True), bool)
    return matches


def by_description(run: Run, cleaning: Cleaning, rows: np.ndarray, text: str) -> np.ndarray:
    """How well each row's image fits the text, or NaN.

    Sight sees only a part of a large set. The fit of the others is regressed on their looks.
    """
    if not cleaning.has_sight:
        raise CaproError("A search by description needs sight, and this run was cleaned without it.")
    ids, images = cleaning.rows["id"].take(rows), cleaning.image_of_row[rows]
    seen = artifacts.positions(ids, cleaning.read(tables.SIGHT_VECTORS, ["id"])["id"]) >= 0
    fit, unseen = np.full(len(rows), np.nan), ~seen & (images >= 0)
    if not seen.any():
        return fit
    vectors = matrices.read_vectors(
        run.file(tables.SIGHT_VECTORS), ids.filter(seen), Path(tempfile.gettempdir())
    )
    fit[seen] = vectors @ _text_vector(run, text)
    if unseen.any():
        from sklearn.linear_model import Ridge

        looks = cleaning.looks[images].astype(np.float32)
        fit[unseen] = Ridge().fit(looks[seen], fit[seen]).predict(looks[unseen])
    return fit


def _text_vector(run: Run, text: str) -> np.ndarray:
    sight, runtime = build(SightSettings, run.settings()), build(RuntimeSettings, run.settings())
    return viewer.encoder(find_model(sight.model), sight.side, runtime).encode_texts([text])[0]
