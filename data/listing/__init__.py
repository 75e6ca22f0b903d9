"""Any layout as one Arrow table, with a unique id for every input row."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import storage
from ..batching import batched
from ..captions import MAX_CAPTION
from ..classes.specs import ClassSpec, class_of_label, label_key, match_labels, parts_of_splits, split_label
from ..errors import CaproError, some
from ..fetching import file_of
from ..images.locations import LOCATION_FIELDS
from ..readers import Reading, Sample, Source, survey
from ..tables import text_of
from .account import Account
from .ids import apart_from, unique_ids
from .own_columns import OwnColumns
from .vectors import VectorReader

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
        ("url", pa.string()),
        ("cause", pa.string()),  # more about the problem
    ]
)
_BATCH = 8192
_MAX_LABEL = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    rows: pa.Table
    own: pa.Array
    """The user's own columns, as a struct."""
    declared: list[ClassSpec]
    """The classes that the data set names itself, if it does."""
    accounts: list[Account]
    """One for each place."""

    def labels(self) -> list[str]:
        return list(pc.unique(pc.list_flatten(self.rows["web_labels"])).to_pylist())

    def classes(self) -> list[ClassSpec]:
        """The declared classes, or else one for each label that joins no others, spelt as it first stands."""
        spellings = {label_key(label): label for label in reversed(self.labels())}
        single = [key for key in sorted(spellings) if len(split_label(key, spellings, at_spaces=False)) < 2]
        return self.declared or [class_of_label(spellings[key]) for key in single]

    def other_reading(self) -> str | None:
        """If two levels of folders were taken for the classes, a sentence on taking only the upper."""
        upper = {label: name for account in self.accounts for label, name in account.upper_folders.items()}
        if not (nested := sorted(upper.keys() & self.labels())):
            return None
        names = sorted({upper[label] for label in nested})
        return (
            f"Two levels of folders are read as the classes: {some(nested)}. If the classes are "
            f"{some(names)}, name those in the classes table."
        )

    def class_names(self, classes: Sequence[ClassSpec]) -> dict[str, list[str]]:
        """The classes of each label that has any. Bare numbers, such as WebDataset's, count the classes."""
        labels, name_of = self.labels(), {key: spec.name for spec in classes for key in spec.keys}
        names = {label: [name] for label, name in match_labels(labels, self.declared, classes).items()}
        for label in labels:
            if label not in names and len(keys := split_label(label, name_of, at_spaces=True)) > 1:
                names[label] = [name_of[key] for key in keys]
        numbered = {str(number): [spec.name] for number, spec in enumerate(classes)}
        numbers = set(labels) - {"-1"}
        if names or not numbers or not numbers <= {*numbered, str(len(classes))}:
            return names
        if "0" not in numbers or not numbers <= numbered.keys():
            raise CaproError(
                f"{self.accounts[0].path}: the labels are numbers from {min(numbers, key=int)} to "
                f"{max(numbers, key=int)}, which do not plainly count the {len(classes):,} classes from 0.\n"
                "Use names, or give each class its number in a 'label' column of the classes table."
            )
        log.warning(f"The labels are numbers, and are taken to count the classes: 0 is '{classes[0].name}'.")
        return numbered

    def labels_among(
        self, classes: Sequence[ClassSpec], keep_unknown: bool = False, with_parts: bool = False
    ) -> pa.ChunkedArray:
        """Each row's labels under the names of these classes.

        `with_parts`, a keyword that several classes divide stands for all of them.
        """
        names, parts = self.class_names(classes), parts_of_splits(classes) if with_parts else {}
        shared = {label_key(query) for spec in classes if spec.name in parts for query in spec.queries}
        names |= {label: parts[found[0]] for label, found in names.items() if label_key(label) in shared}

        def rename(labels: list[str]) -> list[str]:
            found = (names.get(label, [label] if keep_unknown else []) for label in labels)
            return list(dict.fromkeys(name for some in found for name in some))

        kind = pa.list_(pa.string())
        chunks = [pa.array(map(rename, c.to_pylist()), kind) for c in self.rows["web_labels"].chunks]
        return pa.chunked_array(chunks, kind)

    def brings(self, column: str) -> bool:
        return bool(self.rows[column].null_count < len(self.rows))


def with_downloads(rows: pa.Table, folder: Path, failures: pa.Table) -> pa.Table:
    """Each URL is now a file under `folder`, unless `failures` has it, as a `url` with its `cause`."""
    if rows["url"].null_count == len(rows):
        return rows
    cause = failures["cause"].take(pc.index_in(rows["url"], failures["url"].combine_chunks()))
    paths = [[url and f"{folder}/{file_of(url)}" for url in c.to_pylist()] for c in rows["url"].chunks]
    file = pc.if_else(cause.is_valid(), None, pa.chunked_array(paths, pa.string()))
    columns = {
        "file": pc.coalesce(rows["file"], file),
        "image": pc.coalesce(rows["image"], file),
        "problem": pc.if_else(cause.is_valid(), "not_downloaded", rows["problem"]),
        "cause": pc.coalesce(cause, rows["cause"]),
    }
    return pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})


def read_listing(*sources: Source) -> Listing:
    """The rows of these places, one after another."""
    rows, own, accounts = SCHEMA.empty_table(), OwnColumns(), []
    declared: dict[str, ClassSpec] = {}
    for source in sources:
        reading = survey(source)
        table = _read(reading, own)
        _copy_remote_images(table["file"], source)
        accounts.append(Account.of(reading, table["file"]))
        if len(rows):
            table = table.set_column(0, "id", apart_from(rows["id"], table["id"], text_of(source.path.name)))
        rows = pa.concat_tables([rows, table]) if len(rows) else table
        declared |= {label_key(spec.name): spec for spec in reading.classes()}
    return Listing(rows, own.as_struct(), list(declared.values()), accounts)


def _copy_remote_images(files: pa.ChunkedArray, source: Source) -> None:
    """Those under a remote folder came with it."""
    remote = files.filter(pc.match_substring(files, storage.COPIES))
    storage.refresh_files(
        pc.unique(remote.filter(pc.invert(pc.starts_with(remote, f"{source.path}/")))).to_pylist()
    )


def _read(reading: Reading, own: OwnColumns) -> pa.Table:
    source = reading.outer or reading.source
    image_vectors, text_vectors = (VectorReader(source, kind) for kind in ("image", "text"))
    batches, given = [], []
    for batch in batched(reading.samples(), _BATCH):
        rows = [_row(sample, image_vectors.digest(sample), text_vectors.digest(sample)) for sample in batch]
        batches.append(pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=SCHEMA))
        given.append(np.array([bool(sample.id) for sample in batch]))
        own.add([sample.own for sample in batch])
    if not batches:
        raise CaproError(f"{source.path} has no rows. It needs one for each image.")
    table = pa.Table.from_batches(batches)
    return table.set_column(0, "id", unique_ids(table["id"], np.concatenate(given), source))


def _row(sample: Sample, image_vector: str | None, text_vector: str | None) -> tuple[Any, ...]:
    location, problem = sample.location, sample.problem
    image = None if location is None else str(location)
    if image is not None and text_of(image) != image:  # The name is not Unicode, so no table can hold it.
        image, location, problem = text_of(image), None, "unreadable"
    if location is None and image_vector is None and sample.url is None:
        problem = problem or "missing_file"
    return (
        text_of(sample.id or sample.name),
        image,
        text_of(sample.caption[:MAX_CAPTION]) or None,
        [text_of(label[:_MAX_LABEL]) for label in sample.labels],
        problem,
        *(location or (None,) * len(LOCATION_FIELDS)),
        image_vector,
        text_vector,
        sample.url,
        sample.cause,
    )
