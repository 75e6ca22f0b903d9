"""A made-up scrape of any size that brings its own vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from capro.data.spreadsheets import write_csv
from capro.pipeline.artifacts import read_table, to_lists
from capro.pipeline.encoders.hub import find_model
from capro.pipeline.encoders.texts import TextEncoder
from capro.stages.encode_captions import CaptionSettings
from capro.stages.shared.vectors import blocks, unit

WIDTH, LATENT = 384, 48
WRONG_SHARE = 0.4
TEXT_MODEL = CaptionSettings().model


@dataclass(frozen=True)
class Scrape:
    """Each keyword has a right and a wrong sense: wide clusters of few dimensions, as images form.

    An id starts with `right` or `wrong`, for the sense of the row's first label.
    """

    rows: int
    classes: int = 1000
    largest: int = 0
    """The rows of the first class, if it should have more than its share."""
    labels: int = 1
    """Of each row."""

    def write(self, folder: Path, test_rows: int) -> None:
        """classes.csv, data.parquet, and test.parquet, in which the wrong senses have no label."""
        folder.mkdir(parents=True, exist_ok=True)
        random, classes = np.random.default_rng(0), self.classes
        names = ["".join(random.choice(list("aeioubdklmnprstz"), 8)) for _ in range(2 * classes)]
        write_csv(folder / "classes.csv", ["name", "definition"], [(name, name) for name in names[:classes]])
        texts = TextEncoder(find_model(TEXT_MODEL), "cpu").encode(names)
        centres, basis = random.normal(size=(2 * classes, LATENT)), random.normal(size=(LATENT, WIDTH))

        def part(block: slice, test: bool) -> pa.Table:
            numbers = np.arange(block.start, block.stop)
            label = random.integers(bool(self.largest) and classes > 1, classes, (len(numbers), self.labels))
            label[numbers * self.largest % self.rows < self.largest, 0] = 0
            sense = label + classes * (random.random(label.shape) < WRONG_SHARE)
            images = unit((centres[sense].sum(axis=1) + random.normal(size=(len(numbers), LATENT))) @ basis)
            spelt = [*names[:classes], *[""] * classes]
            kinds = np.where(sense[:, 0] < classes, "right", "wrong")
            return pa.table(
                {
                    "id": [f"{kind}-{number:08d}" for kind, number in zip(kinds, numbers, strict=True)],
                    "label": to_lists(sense if test else label, pa.array(spelt)),
                    "image_embedding": noisy(images, 0.02),
                    "text_embedding": noisy(texts[sense].sum(axis=1), 0.1),
                }
            )

        def noisy(vectors: np.ndarray, spread: float) -> pa.Array:
            return to_lists(np.float32(vectors + spread * random.standard_normal(vectors.shape, np.float32)))

        schema = part(slice(0, 1), False).schema
        for name, count in (("data", self.rows), ("test", test_rows)):
            with pq.ParquetWriter(folder / f"{name}.parquet", schema, use_dictionary=False) as writer:
                for block in blocks(count):
                    writer.write_table(part(block, name == "test"))


def precision_and_recall(manifest: Path) -> tuple[float, float]:
    """Of the rows of single-label data that keep their label."""
    rows = read_table(manifest, ["id", "verdict"])
    right, kept = np.array(pc.starts_with(rows["id"], "right")), np.array(pc.equal(rows["verdict"], "keep"))
    return float(right[kept].mean()), float(kept[right].mean())
