"""The fitted judge as the run stores it, and as it is read back. No part of the stable API."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ...pipeline import artifacts
from ..judge.inputs import Pairs
from ..judge.outcomes import Objection
from ..judge.verdicts import Judge

_PAIR = [("id", pa.string()), ("label", pa.string()), ("image", pa.int32()), ("score", pa.float32())]
"""`image` is the row of `looks`."""
WITNESSES = {
    "caption": "Do its caption and its neighbours' fit the definition?",
    "crowd": "Does it look more like this class's images than those of other classes do?",
    "sight": "Does the image-text model see the class in it?",
}
"""Each is a column of `pairs`. The review app shows its question."""
CHANCES = {
    "region": "It lies where the class does.",
    "subject": "It is the class, and not another subject.",
    "form": "It is the thing itself, and not a dish, a drawing or the like.",
    "unlike": "It is none of what the class is unlike.",
}
"""The fields of `combining.Chances`, whose product is the score. Each is a column too."""
PAIRS = pa.schema(
    [
        *_PAIR,
        *((name, pa.float32()) for name in WITNESSES),  # from 0 to 1, or null where it abstains
        *((name, pa.float32()) for name in CHANCES),
        ("objection", pa.string()),
        ("rival", pa.string()),
        ("anchor", pa.bool_()),
        ("own_label", pa.bool_()),
        ("is_mined", pa.bool_()),
    ]
)
GUESSES = pa.schema([*_PAIR, ("captions_agree", pa.bool_())])
CLASSES = pa.schema(
    [
        ("name", pa.string()),
        ("multi_label", pa.bool_()),
        ("basis", pa.string()),
        ("separation", pa.float32()),
        ("doubts", artifacts.STRINGS),
    ]
)
OBJECTIONS = pa.array([objection.name.lower() for objection in Objection])
READS = {
    "evidence/pairs": [
        "id",
        "label",
        "image",
        "score",
        "objection",
        "rival",
        "anchor",
        "own_label",
        "is_mined",
    ],
    "evidence/guesses": GUESSES.names,
    "evidence/classes": CLASSES.names,
    "evidence/looks": ["id", "looks"],
}

Read = Callable[[str, list[str]], pa.Table]
"""From an artifact's name and some of its columns to their table."""


def looks_table(ids: pa.ChunkedArray, looks: np.ndarray) -> pa.Table:
    """Each vector is the bytes of its float16 numbers, which read many times as fast as lists."""
    kind = pa.binary(looks[0].nbytes)
    return pa.table(
        {"id": ids, "looks": pa.Array.from_buffers(kind, len(looks), [None, pa.py_buffer(looks)])}
    )


def read_looks(read: Read) -> np.ndarray:
    stored = read("evidence/looks", ["looks"])["looks"].combine_chunks()
    width = stored.type.byte_width // 2
    return np.frombuffer(stored.buffers()[1], np.float16, len(stored) * width).reshape(-1, width)


def read_judge(read: Read, with_looks: bool) -> Judge:
    classes = read("evidence/classes", ["name", "multi_label"])
    own = read("evidence/pairs", ["label", "image", "score", "objection", "anchor", "own_label", "is_mined"])
    guesses = read("evidence/guesses", ["label", "image", "score", "captions_agree"])

    def pairs(table: pa.Table) -> Pairs:
        return Pairs(
            np.array(table["image"]), artifacts.positions(table["label"], classes["name"]), len(classes)
        )

    return Judge(
        pairs=pairs(own),
        score=np.array(own["score"], np.float64),
        objection=artifacts.positions(own["objection"], OBJECTIONS),
        anchor=np.array(own["anchor"]),
        own_label=np.array(own["own_label"]),
        is_mined=np.array(own["is_mined"]),
        guesses=pairs(guesses),
        guess_score=np.array(guesses["score"], np.float64),
        captions_agree=np.array(guesses["captions_agree"], bool),
        multi_label=classes["multi_label"][0].as_py(),
        looks=read_looks(read) if with_looks else np.zeros((0, 0), np.float16),
    )
