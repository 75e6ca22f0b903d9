"""From the earlier stages' tables to the judge's arrays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import ClassSpec
from ...pipeline import artifacts, tables
from ...pipeline.stage import Context
from .. import prototypes, sight
from ..judge.extractor import FeatureTable
from ..judge.inputs import Captions, JudgeInputs, Pairs, Sight
from ..judge.prompts import Texts, Wording
from ..match import MatchSettings
from ..shared import graphs
from ..shared.vectors import blocks, pair_dots
from ..sight.settings import SightSettings


@dataclass(frozen=True)
class Gathered:
    """The judge gets the images by content hash and the classes by name, whatever the user's order."""

    inputs: JudgeInputs
    ids: pa.ChunkedArray
    """Of its images."""
    nodes: np.ndarray
    """The place of each in the run's own tables."""
    classes: pa.Table
    wordings: list[Wording]

    def captions_agree(self, context: Context, table: FeatureTable) -> np.ndarray:
        """The candidates whose own caption fits their class best, and as well as its usual caption does."""
        own, fits = self.inputs.pairs, self.inputs.captions.caption_fit
        agree = np.zeros(len(table.pairs), bool)
        if table.multi_label or np.isnan(fits).all():
            return agree
        order = artifacts.positions(self.classes["name"], context.read(tables.MEANINGS)["name"])
        definitions = prototypes.definition_vectors(context.read(tables.PROTOTYPES))[order]
        written = (fits[at][~np.isnan(fits[at])] for at in own.members)
        usual = np.array([np.median(values) if len(values) else np.inf for values in written])
        captions, pairs = context.vectors(tables.CAPTION_VECTORS, self.ids), table.pairs
        candidates = np.flatnonzero(table.flag("is_candidate"))
        fit = pair_dots(captions, pairs.image[candidates], definitions, pairs.label[candidates])
        fitting = candidates[fit > usual[pairs.label[candidates]].clip(0)]
        for block in blocks(len(fitting), 2048):
            at = fitting[block]
            agree[at] = (captions[pairs.image[at]] @ definitions.T).argmax(axis=1) == pairs.label[at]
        return agree


def gather(context: Context) -> Gathered:
    in_run = graphs.node_ids(context)
    content = artifacts.rows_for(in_run, context.read(tables.ROWS, ["id", "content"]))
    nodes = np.array(pc.sort_indices(content, [("content", "ascending"), ("id", "ascending")]), np.int64)
    ids, classes = in_run.take(nodes), context.read(tables.MEANINGS).sort_by("name")
    specs = list(map(ClassSpec.of_row, classes.to_pylist()))
    wordings, label_of = list(map(Wording.of, specs)), {spec.name: label for label, spec in enumerate(specs)}

    matches = context.read(tables.MATCHES)
    image, label = artifacts.pair_positions(matches, ids, classes["name"])
    order, vectors, seen = np.lexsort((image, label)), context.vectors(tables.IMAGE_VECTORS, ids), None
    if table := sight.table_of_vectors(context.job.run):
        texts = Texts(wordings, sight.viewer_of(context).texts)
        own = vectors if table == tables.IMAGE_VECTORS else context.vectors(table, ids)
        seen = Sight(own, texts, context.settings(SightSettings).medium)
    inputs = JudgeInputs(
        pairs=Pairs(image[order], label[order], len(classes)),
        captions=_captions(matches)[order],
        vectors=vectors,
        smoother=graphs.smoother(context, "reranked", in_run)[nodes][:, nodes],
        sight=seen,
        top_k=context.settings(MatchSettings).top_k,
        multi_label=classes["multi_label"][0].as_py(),
        all_but={label_of[x.name]: [label_of[name] for name in x.all_but] for x in specs if x.all_but},
    )
    return Gathered(inputs, ids, nodes, classes, wordings)


def _captions(matches: pa.Table) -> Captions:
    """Where `match` ranked by typicality, its `fit` says nothing of captions."""
    by_text = np.array(pc.equal(matches["basis"], "text"))
    return Captions(
        fit=np.where(by_text, np.array(matches["fit"]), np.nan),
        caption_fit=np.array(matches["caption_fit"]),
        meaning_fit=np.array(matches["meaning_fit"]),
        meaning_elsewhere=np.array(matches["meaning_elsewhere"]),
        margin=np.array(matches["margin"]),
        names_rival=np.array(matches["names_rival"].fill_null(False), np.float32),
    )
