"""From the earlier stages' tables to the arrays that the judge hears."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import ClassSpec
from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import graphs
from ..judge.case import Case
from ..judge.inputs import Captions, Pairs
from ..judge.looks import looks
from ..judge.settings import SETTINGS
from ..judge.sight import Sight
from ..judge.subjects import subjects_of
from ..judge.views import Views
from ..judge.witnesses.form import drawn_share
from ..match import MatchSettings
from ..sight import viewer_of
from ..sight.settings import SightSettings

_FEWEST_KIN, _FEWEST_TEXTS, _IMAGES_PER_TEXT = 8, 4000, 4
"""The kin of all classes together number one for every four images, so they cost less than the images."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gathered:
    """The judge gets the images by content hash and the classes by name, whatever the user's order."""

    case: Case
    ids: pa.ChunkedArray
    """Of the case's images."""
    nodes: np.ndarray
    """The place of each in the run's own tables."""
    classes: pa.Table
    """In the case's order."""


def gather(context: Context) -> Gathered:
    in_run = graphs.node_ids(context)
    content = artifacts.rows_for(in_run, context.read(tables.ROWS, ["id", "content"]))
    nodes = np.array(pc.sort_indices(content, [("content", "ascending"), ("id", "ascending")]), np.int64)
    ids, classes = in_run.take(nodes), context.read(tables.MEANINGS).sort_by("name")

    matches = context.read(tables.MATCHES)
    image, label = artifacts.pair_positions(matches, ids, classes["name"])
    order = np.lexsort((image, label))
    vectors = context.vectors(tables.IMAGE_VECTORS, ids)
    smoother = graphs.smoother(context, "reranked", in_run)[nodes][:, nodes]
    sight = _sight(context, ids, classes)
    case = Case(
        pairs=Pairs(image[order], label[order], len(classes)),
        captions=_captions(matches)[order],
        views=Views(vectors, smoother, SETTINGS.whitening_shrinkage),
        looks=looks(vectors, sight),
        sight=sight,
        top_k=context.settings(MatchSettings).top_k,
        multi_label=classes["multi_label"][0].as_py(),
    )
    return Gathered(case, ids, nodes, classes)


def _sight(context: Context, ids: pa.ChunkedArray, classes: pa.Table) -> Sight | None:
    is_seen = artifacts.positions(ids, context.read(tables.SIGHT_VECTORS, ["id"])["id"]) >= 0
    if not is_seen.any():
        return None
    settings, encode = context.settings(SightSettings), viewer_of(context).texts
    specs = [ClassSpec(**row) for row in classes.drop_columns("multi_label").to_pylist()]
    affordable = max(_FEWEST_TEXTS, len(ids) // _IMAGES_PER_TEXT) // len(specs)
    sight = Sight(
        subjects_of(specs, encode),
        encode,
        vectors=context.vectors(tables.SIGHT_VECTORS, ids.filter(is_seen)),
        row=np.where(is_seen, np.cumsum(is_seen) - 1, -1),
        most_kin=min(max(affordable, _FEWEST_KIN), settings.kin),
        allows_drawings=settings.medium == "any",
    )
    if settings.medium == "auto" and (share := drawn_share(sight)) > 0.5:
        log.warning(
            f"{share:.0%} of the images seem drawn, so drawings count as right. "
            "To drop them, use --set sight.medium=photographs."
        )
        return replace(sight, allows_drawings=True)
    return sight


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
