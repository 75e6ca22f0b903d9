"""From the earlier stages' tables to the arrays that the judge hears."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import graphs
from ..judge import sight, spreading
from ..judge.fitting import Case
from ..judge.inputs import Captions, Pairs, Sightings
from ..judge.settings import JudgeSettings
from ..judge.views import Views
from ..match import MatchSettings
from ..sight import LOGITS


def gather(context: Context, ids: pa.ChunkedArray, settings: JudgeSettings) -> Case:
    """Its pairs are the rows of `match/matches`, and its images the places among `ids`."""
    classes, matches = context.read(tables.CLASSES), context.read(tables.MATCHES)
    pairs = Pairs(*artifacts.pair_positions(matches, ids, classes["name"]), len(classes))
    places, seen = placed_sightings(context, pairs, ids)
    sightings = Sightings.at(places, len(pairs), **{name: np.array(seen[name]) for name in LOGITS})
    vectors = context.vectors(tables.IMAGE_VECTORS, ids)
    if sightings.seen.all() and sight.recognised(pairs, sightings, settings).mean() >= 0.5:
        vectors = spreading.joined(vectors, context.vectors(tables.SIGHT_VECTORS, ids))
    return Case(
        pairs=pairs,
        views=Views(vectors, graphs.smoother(context, "reranked", ids), settings.whitening_shrinkage),
        looks=spreading.looks(vectors, settings),
        captions=_captions(matches),
        sightings=sightings,
        defined=np.array(pc.or_(classes["synset"].is_valid(), classes["definition"].is_valid())),
        top_k=context.settings(MatchSettings).top_k,
        multi_label=classes["multi_label"][0].as_py(),
    )


def placed_sightings(context: Context, pairs: Pairs, ids: pa.ChunkedArray) -> tuple[np.ndarray, pa.Table]:
    """The sightings of images that have a vector, and the place of each among the pairs."""
    sightings = context.read(tables.SIGHTINGS)
    places = pairs.find(*artifacts.pair_positions(sightings, ids, context.read(tables.CLASSES)["name"]))
    return places[places >= 0], sightings.filter(places >= 0)


def _captions(matches: pa.Table) -> Captions:
    """Where `match` ranked by typicality, its `fit` says nothing of captions."""
    by_text = np.array(pc.equal(matches["basis"], "text"))
    return Captions(
        fit=np.where(by_text, np.array(matches["fit"]), np.nan),
        caption_fit=np.array(matches["caption_fit"]),
        meaning_fit=np.array(matches["meaning_fit"]),
        meaning_elsewhere=np.array(matches["meaning_elsewhere"]),
        margin=np.array(matches["margin"]),
        names_rival=np.array(matches["names_rival"].fill_null(False)),
    )
