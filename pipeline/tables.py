"""Every table that a run stores, declared once. docs/artifacts.md says what each is for."""

from dataclasses import dataclass

import pyarrow as pa

from ..data import listing
from ..data.images.fingerprints import COLOUR_BYTES
from ..data.images.quality import MEASURES
from .artifacts import FLOATS, STRINGS, VECTORS


@dataclass(frozen=True, eq=False)
class Table:
    stage: str
    name: str
    schema: pa.Schema
    is_published: bool = False
    """Whether it lies at the top of the run folder, for people to use."""
    has_more_columns: bool = False
    """Whether columns that depend on the data follow those of `schema`."""

    def __str__(self) -> str:
        return f"{self.stage}/{self.name}"

    @property
    def file_name(self) -> str:
        return f"{self.name}.parquet"

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)


_TEXT, _NUMBER, _COUNT, _FLAG = pa.string(), pa.float32(), pa.int64(), pa.bool_()
_PAIR = {"id": _TEXT, "label": _TEXT}

LISTED_VALIDATION = Table("list", "validation", listing.SCHEMA)
_LABELLED = pa.schema({"labels": STRINGS, "keywords": STRINGS, "place": _TEXT, "is_trusted": _FLAG})
LISTED = Table(
    "list",
    "rows",
    pa.schema([*listing.SCHEMA, *_LABELLED]),
    has_more_columns=True,
)
"""`keywords` are the labels as they were written. A last column, `own`, has the user's other columns."""

FAILURES = Table(
    "fetch",
    "failures",
    pa.schema(
        {
            "url": _TEXT,
            "cause": _TEXT,
            "may_pass": _FLAG,
            "is_by_setting": _FLAG,
            "rounds": pa.int32(),  # the number of cleanings that have tried it
        }
    ),
)

PROBED = pa.schema(
    {
        "content": _TEXT,
        "width": pa.int32(),
        "height": pa.int32(),
        "phash": pa.uint64(),
        "colours": pa.binary(COLOUR_BYTES),
        **dict.fromkeys(MEASURES, _NUMBER),
    }
)
"""What opening an image adds to its row."""
VALIDATION_ROWS = Table("ingest", "validation", pa.schema([*listing.SCHEMA, *PROBED]))
ROWS = Table(
    "ingest",
    "rows",
    pa.schema([*VALIDATION_ROWS.schema, *_LABELLED]),
    has_more_columns=True,
)
"""Those of `LISTED`, with their downloads and what opening them showed."""
FILES = Table("ingest", "files", pa.schema({"file": _TEXT, "stamp": _TEXT}))
CLASSES = Table(
    "ingest",
    "classes",
    pa.schema(
        {
            "name": _TEXT,
            "synset": _TEXT,
            "definition": _TEXT,
            "unlike": STRINGS,
            "queries": STRINGS,
            "multi_label": _FLAG,
            "medium": _TEXT,
            "all_but": STRINGS,
        }
    ),
)
"""As they were when the rows were listed. What they mean now is in `MEANINGS`."""
LISTED_CLASSES = Table("list", "classes", CLASSES.schema)
ANSWERED = pa.schema({"id": _TEXT, "content": _TEXT, "is_kept": _FLAG})
"""Of the rows that a person has answered for, as `Job.answered` gives them."""
EDITS = Table(
    "edits", "edits", pa.schema({"label": _TEXT, "definition": _TEXT, "unlike": STRINGS, "medium": _TEXT})
)
"""Null stands for no edit, and the empty label for all classes."""
GIVEN_MEANINGS = Table("classes", "given", CLASSES.schema)
"""As the classes table and the settings have them."""
MEANINGS = Table("classes", "classes", CLASSES.schema)
"""With a person's edits."""
IMAGE_VECTORS = Table("encode-images", "vectors", VECTORS)
VALIDATION_VECTORS = Table("encode-images", "validation", VECTORS)
CAPTION_VECTORS = Table("encode-captions", "vectors", VECTORS)

DISTINCT = Table("dedupe", "images", pa.schema({"id": _TEXT, "labels": STRINGS}))
DROPPED = Table("dedupe", "dropped", pa.schema({"id": _TEXT, "reason": _TEXT, "duplicate_of": _TEXT}))
TWINS = Table("dedupe", "twins", pa.schema({"id": _TEXT, "twin": _TEXT}))
"""Versions of one photo that both stay. A split keeps them on one side."""

NEIGHBORS = Table("neighbors", "neighbors", pa.schema({"id": _TEXT, "neighbors": STRINGS, "cosine": FLOATS}))
GRAPH = Table("rerank", "graph", pa.schema({"id": _TEXT, "neighbors": STRINGS, "weights": FLOATS}))
ENHANCED_VECTORS = Table("enhance", "vectors", VECTORS)

PROTOTYPES = Table(
    "prototypes",
    "prototypes",
    pa.schema(
        {
            "label": _TEXT,
            "role": _TEXT,  # definition, name, rival, or term (one word of a rival)
            "rival": _TEXT,
            "text": _TEXT,
            "vector": FLOATS,
        }
    ),
)

CANDIDATES = Table("mine", "images", pa.schema([*DISTINCT.schema, ("is_mined", _FLAG)]))
"""Each distinct image, with the labels under which it is judged."""

MATCHES = Table(
    "match",
    "matches",
    pa.schema(
        {
            **_PAIR,
            "rank": pa.int32(),
            "anchor": _FLAG,
            "basis": _TEXT,  # text, or typicality
            "fit": _NUMBER,  # what the ranking goes by; null for an image that no text reaches
            "caption_fit": _NUMBER,  # the cosine of its own caption to the definition
            "meaning_fit": _NUMBER,  # the same, to what the definition adds to the bare name
            "meaning_elsewhere": _NUMBER,  # what nine in ten captions of other classes stay under there
            "margin": _NUMBER,  # null unless a rival is active
            "names_rival": _FLAG,
        }
    ),
)
RIVALS = Table(
    "match", "rivals", pa.schema({"label": _TEXT, "rival": _TEXT, "mentions": _COUNT, "active": _FLAG})
)
ABSENT = Table("match", "absent", pa.schema(_PAIR))

SIGHT_VECTORS = Table("sight", "vectors", VECTORS)
"""It is empty where `IMAGE_VECTORS` are sight's, as they are by default."""

FEATURES = Table("features", "pairs", pa.schema({**_PAIR, "image": pa.int32()}), has_more_columns=True)
"""The judge's features follow."""
CLASS_FEATURES = Table(
    "features",
    "classes",
    pa.schema({"name": _TEXT, "has_twin": _FLAG, "terms": STRINGS, "medium": _TEXT, "vector": FLOATS}),
)

_JUDGED = {**_PAIR, "image": pa.int32(), "score": _NUMBER}
"""`image` is the row of `LOOKS`."""
PAIRS = Table(
    "evidence",
    "pairs",
    pa.schema(
        {
            **_JUDGED,
            "objection": _TEXT,
            "words": _TEXT,  # the objection as a person would put it
            "kind": _TEXT,  # a form that the image has, such as a drawing, whether or not that is wanted
            "anchor": _FLAG,
            "own_label": _FLAG,
            "is_mined": _FLAG,
        }
    ),
    has_more_columns=True,
)
"""The log odds that each family of features adds follow."""
GUESSES = Table(
    "evidence",
    "guesses",
    pa.schema({**_JUDGED, "captions_agree": _FLAG, "by_sight": _FLAG, "may_be_added": _FLAG}),
)
UNLIKE_TERMS = Table("evidence", "unlike", pa.schema({"term": _TEXT, "removed": _COUNT}))
KNOWN_ERRORS = Table("evidence", "errors", pa.schema({"lowest": _NUMBER, "highest": _NUMBER}))
"""One row: the true precision less the expected one, on sets that the weights had not seen."""
JUDGED_CLASSES = Table(
    "evidence",
    "classes",
    pa.schema(
        {
            "name": _TEXT,
            "multi_label": _FLAG,
            "basis": _TEXT,
            "separation": _NUMBER,
            "doubts": STRINGS,
            "medium": _TEXT,
        }
    ),
)
CLASS_TEXTS = Table("evidence", "texts", pa.schema({"name": _TEXT, "vector": FLOATS, "side": pa.int32()}))
"""Sight's vector of each class, and the size at which it saw the images. A classifier starts from them."""
LOOKS = Table("evidence", "looks", pa.schema({"id": _TEXT}), has_more_columns=True)
"""`looks` follows: the bytes of a float16 vector, which read many times as fast as a list."""

DECIDED = Table("answers", "decided", pa.schema({**_PAIR, "belongs": _FLAG}))
PREFERRED = Table("answers", "preferred", pa.schema({"id": _TEXT, "copy": _TEXT}))
MOVED = Table("answers", "moved", pa.schema({"pair": _COUNT, "score": pa.float64()}))
"""The scores that answers have changed. `pair` is the place among the judge's pairs."""

LABELS = Table(
    "verdict",
    "labels",
    pa.schema(
        {**_PAIR, "verdict": _TEXT, "reason": _TEXT, "score": _NUMBER, "anchor": _FLAG, "explanation": _TEXT}
    ),
    is_published=True,
)
MANIFEST = Table(
    "verdict",
    "manifest",
    pa.schema(
        {
            "id": _TEXT,
            "image": _TEXT,
            "caption": _TEXT,
            "web_labels": STRINGS,
            "verdict": _TEXT,
            "labels": STRINGS,
            "reason": _TEXT,
            "score": _NUMBER,
            "anchor_for": STRINGS,
            "duplicate_of": _TEXT,
            "explanation": _TEXT,
            "added_labels": STRINGS,
            "image_width": pa.int32(),
            "image_height": pa.int32(),
            **dict.fromkeys(MEASURES, _NUMBER),
            "suggested_label": _TEXT,
            "suggested_score": _NUMBER,
        }
    ),
    is_published=True,
    has_more_columns=True,
)
"""The user's own columns follow."""
CLASS_SUMMARY = Table(
    "verdict",
    "classes",
    pa.schema(
        {
            "name": _TEXT,
            "images": _COUNT,  # the rows that came with its label
            "kept": _COUNT,  # the rows that end with it
            "added": _COUNT,  # those of them that were not tagged with it, and got it from the judge
            "expected_precision": _NUMBER,
            "doubts": STRINGS,
            "anchors": _COUNT,
            **dict.fromkeys(("keep", "relabel", "review", "drop"), _COUNT),  # which add up to `images`
            "basis": _TEXT,
            "separation": _NUMBER,
            "medium": _TEXT,  # as it was set or inferred
        }
    ),
    is_published=True,
)
KEYWORDS = Table(
    "verdict",
    "keywords",
    pa.schema({"keyword": _TEXT, "class": _TEXT, "images": _COUNT, "kept": _COUNT, "yield": _NUMBER}),
    is_published=True,
)

ALL = [table for table in list(globals().values()) if isinstance(table, Table)]
