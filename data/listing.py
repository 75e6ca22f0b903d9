"""Any layout as one Arrow table, with a unique id for every input row."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .batching import batched
from .captions import MAX_CAPTION
from .classes import ClassSpec, class_of_label, label_key, match_labels
from .errors import CaproError
from .locations import LOCATION_FIELDS
from .readers import Sample, Source, layout_of
from .tables import text_of

SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("image", pa.string()),
        ("caption", pa.string()),
        ("web_labels", pa.list_(pa.string())),
        ("problem", pa.string()),
        *LOCATION_FIELDS,
        ("image_vector", pa.string()),  # the digests of vectors that the data brings
        ("text_vector", pa.string()),
    ]
)
_BATCH = 8192

log = logging.getLogger(__name__)


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass(frozen=True)
class Listing:
    rows: pa.Table
    declared: list[ClassSpec]
    """The classes that the data set names itself, if it does."""

    def labels(self) -> list[str]:
        return list(pc.unique(pc.list_flatten(self.rows["web_labels"])).to_pylist())

    def classes(self) -> list[ClassSpec]:
        """The declared classes, or else one for each label, spelt as it first stands."""
        spellings = {label_key(label): label for label in reversed(self.labels())}
        return self.declared or [class_of_label(spellings[key]) for key in sorted(spellings)]

    def class_names(self, classes: Sequence[ClassSpec]) -> dict[str, str]:
        """The class of each label that has one. Bare numbers, such as WebDataset's, count the classes."""
        labels = self.labels()
        names = match_labels(labels, self.declared, classes)
        numbered = {str(number): spec.name for number, spec in enumerate(classes)}
        if labels and not names and set(labels) <= {"-1", *numbered}:
            log.warning(
                f"The labels are numbers, and are taken to count the classes: 0 is '{numbered['0']}'."
            )
            return numbered
        return names

    def labels_among(self, classes: Sequence[ClassSpec], keep_unknown: bool = False) -> pa.ChunkedArray:
        """Each row's labels under the names of these classes."""
        names = self.class_names(classes)

        def rename(labels: list[str]) -> list[str]:
            return list(dict.fromkeys(names.get(x, x) for x in labels if keep_unknown or x in names))

        kind = pa.list_(pa.string())
        chunks = [pa.array(map(rename, c.to_pylist()), kind) for c in self.rows["web_labels"].chunks]
        return pa.chunked_array(chunks, kind)

    def brings(self, column: str) -> bool:
        return bool(self.rows[column].null_count < len(self.rows))


def read_listing(source: Source) -> Listing:
    layout = layout_of(source)
    image_vectors, text_vectors = (_VectorReader(source, kind) for kind in ("image", "text"))
    batches, given = [], []
    for batch in batched(layout.samples(source), _BATCH):
        rows = [_row(sample, image_vectors.digest(sample), text_vectors.digest(sample)) for sample in batch]
        batches.append(pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=SCHEMA))
        given.append(np.array([bool(sample.id) for sample in batch]))
    if not batches:
        raise CaproError(f"{source.path} has no rows. It needs one for each image.")
    table = pa.Table.from_batches(batches)
    ids = _unique_ids(table["id"], np.concatenate(given), source)
    return Listing(table.set_column(0, "id", ids), layout.classes(source))


def brought_vectors(source: Source, kind: str) -> Iterator[np.ndarray | None]:
    """The unit `image` or `text` vector of each row of the listing, or None where it has none."""
    return map(_VectorReader(source, kind).read, layout_of(source).samples(source))


def _row(sample: Sample, image_vector: str | None, text_vector: str | None) -> tuple[Any, ...]:
    location, problem = sample.location, sample.problem
    image = None if location is None else str(location)
    if image is not None and text_of(image) != image:  # The name is not Unicode, so no table can hold it.
        image, location, problem = text_of(image), None, "unreadable"
    if location is None and image_vector is None:
        problem = problem or "missing_file"
    return (
        text_of(sample.id or sample.name),
        image,
        text_of(sample.caption[:MAX_CAPTION]) or None,
        [text_of(label) for label in sample.labels],
        problem,
        *(location or (None,) * len(LOCATION_FIELDS)),
        image_vector,
        text_vector,
    )


def _unique_ids(ids: pa.ChunkedArray, given: np.ndarray, source: Source) -> pa.ChunkedArray:
    """Number the repeats of a path, and refuse those of a given id."""
    if pc.count_distinct(ids).as_py() == len(ids):
        return ids
    if len(twice := ids.filter(given).filter(_occurrence(ids.filter(given)) > 1)):
        raise CaproError(
            f"{source.path}: the id '{twice[0]}' is used twice ({len(twice):,} repeats in all).\n"
            "Give each row its own id, or remove the id column."
        )
    order = np.argsort(~given, kind="stable")  # A given id is never the one renamed.
    names = ids.take(order)
    while ((number := _occurrence(names)) > 1).any():
        numbered = pc.binary_join_element_wise(names, pa.array(number).cast(pa.string()), "#")
        names = pc.if_else(number > 1, numbered, names)
    return names.take(np.argsort(order))


def _occurrence(names: pa.ChunkedArray) -> np.ndarray:
    """1 where a name first stands, 2 where it stands again, and so on."""
    first_rank, own_rank = (np.array(pc.rank(names, tiebreaker=rule), np.int64) for rule in ("min", "first"))
    return own_rank - first_rank + 1


class _VectorReader:
    """Checks that a column of vectors has one width and finite values."""

    def __init__(self, source: Source, kind: str) -> None:
        self.source, self.kind = source, kind
        self.width = 0

    def read(self, sample: Sample) -> np.ndarray | None:
        cell = getattr(sample, f"{self.kind}_vector")
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            return None
        try:
            vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell, dtype=np.float32)
        except (ValueError, TypeError):
            raise self._error(sample, "is not a list of numbers") from None
        if vector.ndim != 1:
            raise self._error(sample, "is not a list of numbers")
        self.width = self.width or len(vector)
        if len(vector) != self.width:
            raise self._error(sample, f"has {len(vector)} values, where the rows above have {self.width}")
        norm = np.sqrt(vector @ vector)
        if not np.isfinite(norm):
            raise self._error(sample, "holds a value that is not finite")
        return vector / norm if norm else None

    def digest(self, sample: Sample) -> str | None:
        vector = self.read(sample)
        return None if vector is None else content_hash(vector.tobytes())

    def _error(self, sample: Sample, fault: str) -> CaproError:
        return CaproError(
            f"{self.source.path}: the {self.kind}_embedding of '{sample.id or sample.name}' {fault}.\n"
            "Encode that row again, or remove it."
        )
