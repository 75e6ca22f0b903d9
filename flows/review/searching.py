"""Finding images by the words of their captions and ids, or by a description of what they show."""

import os

import numpy as np
import pyarrow.compute as pc

from ...data.errors import CaproError
from ...pipeline import artifacts, tables
from ...pipeline.encoders.hub import find_model
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.settings import build
from ...stages.numerics.vectors import sample
from ...stages.sight import viewer
from ...stages.sight.settings import SightSettings
from .snapshot import Cleaning

_MOST_ENCODED, _SAMPLE = 256, 10_000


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
    """Rows x texts. A few images that sight has not seen are looked at now, and many are estimated."""
    if not cleaning.has_sight:
        raise CaproError("A search by description needs sight, and this run was cleaned without it.")
    sight, runtime = build(SightSettings, run.settings()), build(RuntimeSettings, run.settings())
    encoder = viewer.encoder(find_model(sight.model), sight.side, runtime)
    wanted, found = encoder.encode_texts(texts).T, cleaning.rows.take(rows)
    all_seen = cleaning.read(tables.SIGHT_VECTORS, ["id"])["id"]
    seen = artifacts.positions(found["id"], all_seen) >= 0
    unseen = ~seen & np.array(pc.and_(found["content"].is_valid(), found["file"].is_valid()), bool)
    fit = np.full((len(rows), len(texts)), np.nan)
    if seen.any():
        fit[seen] = cleaning.vectors(run, tables.SIGHT_VECTORS, found["id"].filter(seen)) @ wanted
    if 0 < unseen.sum() <= _MOST_ENCODED and os.access(run.path, os.W_OK):
        vectors = viewer.Viewer(sight, run.cache("sight"), runtime).images(found.filter(unseen))
        fit[unseen] = vectors @ wanted if vectors.size else np.nan
    elif unseen.any():
        from sklearn.linear_model import Ridge

        known = all_seen.take(sample(len(all_seen), _SAMPLE))
        x, y = (cleaning.vectors(run, table, known) for table in (tables.IMAGE_VECTORS, tables.SIGHT_VECTORS))
        others = cleaning.vectors(run, tables.IMAGE_VECTORS, found["id"].filter(unseen))
        fit[unseen] = Ridge(0.1).fit(x, y @ wanted).predict(others).reshape(-1, len(texts))
    return fit
