"""The judge's scores as the run stores them, and as they are read back. No part of the stable API."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ...data.errors import CaproError
from ...pipeline import artifacts, tables
from ..judge.decide import Answers, Scored
from ..judge.inputs import Pairs
from ..judge.outcomes import Objection

OBJECTIONS = pa.array([objection.name.lower() for objection in Objection])
READS = {
    tables.PAIRS: tables.PAIRS.columns,
    tables.GUESSES: tables.GUESSES.columns,
    tables.JUDGED_CLASSES: tables.JUDGED_CLASSES.columns,
    tables.LOOKS: ["id", "looks"],
}

Read = Callable[[tables.Table, list[str]], pa.Table]
"""From a stored table and some of its columns to their values."""


def embeddings_table(ids: pa.ChunkedArray, embeddings: np.ndarray) -> pa.Table:
    return pa.table({"id": ids, "looks": artifacts.to_bytes(embeddings)})


def read_embeddings(read: Read) -> np.ndarray:
    stored = read(tables.LOOKS, ["looks"])["looks"].combine_chunks()
    width = stored.type.byte_width // 2
    return np.frombuffer(stored.buffers()[1], np.float16, len(stored) * width).reshape(-1, width)


def numbered(pairs: pa.Table, read: Read) -> tuple[np.ndarray, np.ndarray]:
    """The judge's numbers for each row's `id` and `label`, or -1."""
    ids, names = read(tables.LOOKS, ["id"])["id"], read(tables.JUDGED_CLASSES, ["name"])["name"]
    return artifacts.pair_positions(pairs, ids, names)


def answers_of(decided: pa.Table, read: Read) -> Answers:
    """Those of a person's decisions that are about images which the judge knows."""
    if not len(decided):
        return Answers.none()
    image, label = numbered(decided, read)
    return Answers(image[image >= 0], label[image >= 0], np.array(decided["belongs"], bool)[image >= 0])


def read_judge(read: Read, with_embeddings: bool) -> Scored:
    classes = read(tables.JUDGED_CLASSES, ["name", "multi_label"])
    own = read(tables.PAIRS, ["label", "image", "score", "objection", "anchor", "own_label", "is_mined"])
    guesses = read(tables.GUESSES, ["label", "image", "score", "captions_agree", "by_sight", "may_be_added"])
    multi_label, tagged = classes["multi_label"][0].as_py(), len(own)
    if multi_label:  # Its guesses are labels like any other, to be asked about and answered.
        untagged = guesses.select(["label", "image", "score", "may_be_added"])
        own, guesses = pa.concat_tables([own, untagged], promote_options="default"), guesses[:0]

    def flags(name: str) -> np.ndarray:
        return (
            np.array(own[name].fill_null(False), bool)
            if name in own.schema.names
            else np.zeros(len(own), bool)
        )

    def pairs(table: pa.Table) -> Pairs:
        return Pairs(
            np.array(table["image"]), artifacts.positions(table["label"], classes["name"]), len(classes)
        )

    objection = artifacts.positions(own["objection"].fill_null("none"), OBJECTIONS)
    if (objection < 0).any():
        raise CaproError("A later release of capro judged this run. Upgrade capro, or clean the run again.")
    return Scored(
        pairs=pairs(own),
        score=np.array(own["score"], np.float64),
        objection=objection,
        anchor=flags("anchor"),
        own_label=flags("own_label"),
        is_mined=flags("is_mined"),
        is_untagged=np.arange(len(own)) >= tagged,
        may_be_added=flags("may_be_added"),
        guesses=pairs(guesses),
        guess_score=np.array(guesses["score"], np.float64),
        captions_agree=np.array(guesses["captions_agree"], bool),
        guessed_by_sight=np.array(guesses["by_sight"], bool),
        multi_label=multi_label,
        embeddings=read_embeddings(read) if with_embeddings else np.zeros((0, 0), np.float16),
    )
