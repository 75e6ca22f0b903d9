"""A textual prototype for each class, and for each rival that it is unlike."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.classes import definitions, rivals
from ..data.classes.specs import ClassSpec
from ..pipeline import artifacts, tables
from ..pipeline.stage import Context, Counts, Stage
from .encode_captions import CaptionSettings, model_revision, text_encoder


def definition_rows(prototypes: pa.Table) -> pa.Table:
    """One for each class, in their order."""
    return prototypes.filter(pc.equal(prototypes["role"], "definition"))


def definition_vectors(prototypes: pa.Table) -> np.ndarray:
    return artifacts.to_matrix(definition_rows(prototypes)["vector"])


def _texts(spec: ClassSpec) -> Iterator[tuple[str, str | None, str]]:
    yield "definition", None, definitions.describe(spec)
    yield "name", None, spec.name
    for rival in dict.fromkeys(spec.unlike):
        if terms := rivals.unwanted(rival):
            yield "rival", rival, ", ".join(terms) if rivals.is_reworded(rival) else rival
            yield from (("term", rival, term) for term in terms)


def _compute(context: Context) -> Counts:
    classes = [ClassSpec.of_row(row) for row in context.read(tables.MEANINGS).to_pylist()]
    rows = [(spec.name, *entry) for spec in classes for entry in _texts(spec)]
    labels, roles, rival_names, texts = map(list, zip(*rows, strict=True))
    # A vector depends in its last digits on the rest of its batch, and a rival must not move a definition.
    encoder, of_rival = text_encoder(context.job), np.array([name is not None for name in rival_names])
    vectors = np.empty((len(texts), encoder.width), np.float32)
    for together in filter(np.any, (~of_rival, of_rival)):
        vectors[together] = encoder.encode(list(compress(texts, together)))
    columns = [labels, roles, rival_names, texts, artifacts.to_lists(vectors)]
    context.write(tables.PROTOTYPES, dict(zip(tables.PROTOTYPES.columns, columns, strict=True)))
    return {"classes": len(classes), "rivals": roles.count("rival")}


STAGE = Stage(
    "prototypes",
    _compute,
    settings=[CaptionSettings],
    reads={tables.MEANINGS: ["name", "synset", "definition", "unlike"]},
    outside=model_revision,
    warm_up=text_encoder,
)
