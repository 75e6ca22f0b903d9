"""A textual prototype for each class, and for each rival that it is unlike."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data import definitions, rivals
from ..data.classes import ClassSpec
from ..data.settings import Section
from ..pipeline import artifacts
from ..pipeline.stage import Context, Counts, Stage
from .encode_captions import CaptionSettings, model_revision, text_encoder

SCHEMA = pa.schema(
    [
        ("label", pa.string()),
        ("role", pa.string()),  # definition, name, rival, wordnet_rival, or term (one word of a rival)
        ("rival", pa.string()),
        ("text", pa.string()),
        ("vector", artifacts.FLOATS),
    ]
)


class PrototypeSettings(Section):
    section = "prototypes"

    hypernyms: bool = True
    """Follow a synset's definition with those of its parents."""
    hyponyms: bool = False
    """Follow it with those of its children too."""
    wordnet_rivals: Literal["none", "senses", "siblings", "both"] = "none"
    """Rivals that need no `unlike`: the name's other senses, the synset's siblings, or both."""


def definition_vectors(prototypes: pa.Table) -> np.ndarray:
    """One for each class, in their order."""
    return artifacts.to_matrix(prototypes.filter(pc.equal(prototypes["role"], "definition"))["vector"])


def _texts(spec: ClassSpec, settings: PrototypeSettings) -> Iterator[tuple[str, str | None, str]]:
    yield "definition", None, definitions.describe(spec, settings.hypernyms, settings.hyponyms)
    yield "name", None, spec.name
    kinds = settings.wordnet_rivals
    automatic = definitions.wordnet_rivals(spec, kinds in ("senses", "both"), kinds in ("siblings", "both"))
    for rival in dict.fromkeys([*spec.unlike, *automatic]):
        yield "rival" if rival in spec.unlike else "wordnet_rival", rival, rival
        yield from (("term", rival, term) for term in rivals.terms(rival))


def _compute(context: Context) -> Counts:
    settings = context.settings(PrototypeSettings)
    classes = [ClassSpec(**row) for row in context.read("ingest/classes").to_pylist()]
    rows = [(spec.name, *entry) for spec in classes for entry in _texts(spec, settings)]
    labels, roles, rival_names, texts = map(list, zip(*rows, strict=True))
    # One at a time: in a batch, a text's vector would depend in its last digits on the other texts.
    vectors = text_encoder(context.job).encode(texts, batch_size=1)
    columns = [labels, roles, rival_names, texts, artifacts.to_lists(vectors)]
    context.write("prototypes", SCHEMA, dict(zip(SCHEMA.names, columns, strict=True)))
    return {"classes": len(classes), "rivals": sum(role.endswith("rival") for role in roles)}


STAGE = Stage(
    "prototypes",
    _compute,
    settings=[CaptionSettings, PrototypeSettings],
    reads={"ingest/classes": ["name", "synset", "definition", "unlike"]},
    outside=model_revision,
)
