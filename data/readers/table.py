"""Tables of images: one file, or those in a folder, which covers Hugging Face's two layouts."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..classes.specs import ClassSpec, class_of_label, label_key
from ..errors import CaproError
from ..images.locations import Location
from ..tables import Table, text_of
from . import folders, row_splits, splits, table_rows
from .base import Reading, Sample, Source
from .columns import IMAGE_VECTOR
from .nested import Folder


def readings(source: Source) -> list[Reading]:
    """In a folder, the `metadata` files are one reading and the other tables another."""
    if source.path.is_file():
        return [_reading(source, [table_rows.open_table(source.path, source)])]
    found = _tables_of_images(source)
    metadata = [table for table in found if _stem(table.path) == "metadata"]
    others = [table for table in found if table not in metadata]
    labelled = [table for table in others if table_rows.columns_of(table, source).has_labels]
    return [_reading(source, tables) for tables in (metadata, _one_kind(labelled, others, source)) if tables]


def samples_of(files: Sequence[Path], source: Source) -> Iterator[Sample]:
    """The rows of these tables, whatever their split."""
    for file in files:
        yield from table_rows.samples(table_rows.open_table(file, source), source, None)


def _tables_of_images(source: Source) -> list[Table]:
    """A folder may hold other tables too, such as the classes or an empty log."""
    found, damaged = [], {}
    for file in (file for file in source.inventory.tables if "submission" not in file.name.lower()):
        try:
            table = table_rows.open_table(file, source)
            if table.find([IMAGE_VECTOR]) or table_rows.image_column(table, source):
                found.append(table)
        except CaproError as error:
            damaged[file] = error
    kinds = {table.path.suffix for table in found}
    for file, fault in damaged.items():
        is_a_shard = file.suffix in kinds and file.stat().st_size > 0
        if is_a_shard or not (found or source.inventory.folders or source.inventory.tars):
            raise fault
        source.notes.left_out["it is a table that is empty or cannot be read"].append(str(file))
    return _without_repeats(found, source)


def _without_repeats(tables: list[Table], source: Source) -> list[Table]:
    """Of one table that was saved in several formats, the one with most columns."""

    def images(table: Table) -> list[str]:
        column = table_rows.image_column(table, source)
        return (
            sorted(text_of(row[column]) for _, row in table.rows([column])) if column else [str(table.path)]
        )

    namesakes = defaultdict(list)
    for table in sorted(tables, key=lambda table: -len(table.columns)):
        namesakes[table.path.parent, _stem(table.path).casefold()].append(table)
    repeats = {
        other.path
        for first, *others in namesakes.values()
        for other in others
        if other.path.suffixes[-1:] != first.path.suffixes[-1:] and images(other) == images(first)
    }
    return [table for table in tables if table.path not in repeats]


def _one_kind(labelled: list[Table], tables: list[Table], source: Source) -> list[Table]:
    """Beside tables with labels, one without is a stray, unless it is a split or is named after a class."""
    if not labelled:
        return tables
    return [
        t for t in tables if t in labelled or _split_of(t, source) or label_key(_stem(t.path)) in source.known
    ]


def _reading(source: Source, tables: Sequence[Table]) -> Reading:
    def wanted() -> list[Table]:
        are_classes = not any(table_rows.columns_of(table, source).has_labels for table in tables)
        are_classes = (
            are_classes and not source.tree.splits and all(_class_named_by(t, tables, source) for t in tables)
        )
        split_of = {t.path: None if are_classes else _split_of(t, source) for t in tables}
        is_inside = source.held_out and _validation_is_inside(tables, split_of)
        files = set((replace(source, held_out=False) if is_inside else source).in_split(split_of))
        return [table for table in tables if table.path in files]

    def classes() -> list[ClassSpec]:
        names = table_rows.columns_of(tables[0], source).label_names.values()
        return [class_of_label(name) for name in dict.fromkeys(names)]

    def explains() -> int:
        lenient = source.for_counting()
        return sum(map(_has_image, _samples(lenient, tables, tables)))

    files = [table.path for table in tables]
    return Reading("table", source, lambda: _samples(source, wanted(), tables), classes, explains, files)


def _validation_is_inside(tables: Sequence[Table], split_of: dict[Path, str | None]) -> bool:
    """Whether the tables for training mark validation rows, which come before a table for testing."""
    kinds = {file: splits.kind_of(split) for file, split in split_of.items()}
    if "test" not in kinds.values() or "validation" in kinds.values():
        return False
    return any(row_splits.holds_validation(table) for table in tables if kinds[table.path] != "test")


def _samples(source: Source, wanted: Sequence[Table], tables: Sequence[Table]) -> Iterator[Sample]:
    for table in wanted:
        yield from table_rows.samples(table, source, _labeller(table, tables, source))
    if source.path.is_dir() and (level := source.tree.class_level) is not None:
        # Where each class's folder has a table of its own, a class that lacks one is read as a folder.
        with_table = {source.inventory.folder_of(table.path)[: level + 1] for table in tables}
        if all(len(folder) > level for folder in with_table) and source.tree.labelled:
            yield from folders.samples(source, partial(_lacks_table, with_table, level))


def _lacks_table(with_table: set[Folder], level: int, folder: Folder) -> bool:
    return len(folder) > level and folder[: level + 1] not in with_table


def _has_image(sample: Sample) -> bool:
    return (
        Path(sample.location.file).is_file()
        if sample.location
        else bool(sample.url) or sample.image_vector is not None
    )


def _labeller(
    table: Table, tables: Sequence[Table], source: Source
) -> Callable[[Location | None], list[str]] | None:
    """Where a table has no labels, they may be the table's own name or its images' folders."""
    if name := _class_named_by(table, tables, source):
        source.notes.columns.setdefault("label", "the table's name")
        return lambda location: [name]
    is_metadata = _stem(table.path) == "metadata"
    around = replace(source, path=table.path.parent) if is_metadata and source.path.is_file() else source
    if not around.path.is_dir() or not (is_metadata or around.tree.labelled):
        return None

    def by_folder(location: Location | None) -> list[str]:
        inside = location is not None and Path(location.file).is_relative_to(around.path)
        return (
            around.tree.labels(around.inventory.folder_of(Path(location.file)), [])
            if location and inside
            else []
        )

    source.notes.columns.setdefault("label", "the folder's name")
    return by_folder


def _class_named_by(table: Table, tables: Sequence[Table], source: Source) -> str | None:
    names = [_stem(table.path), *reversed(source.inventory.folder_of(table.path))]
    if known := [name for name in names if label_key(name) in source.known]:
        return known[0] if source.path.is_dir() else None
    stems = [_stem(other.path) for other in tables]
    are_plain_words = not any(re.search(r"\d", stem) for stem in stems) and not splits.among(stems)
    is_one_of_several = len(tables) > 1 and len(set(stems)) == len(stems)
    return names[0] if is_one_of_several and are_plain_words and source.needs_labels else None


def _split_of(table: Table, source: Source) -> str | None:
    """A table or folder that is named after a class, such as "steam train", is no split."""
    if source.path.is_file():
        return None
    folder = source.inventory.folder_of(table.path)
    if split := source.tree.split(folder):
        return split
    stems = {_stem(file) for file in source.inventory.tables}
    is_paired = _stem(table.path) in splits.among(stems)  # as train.csv and test.csv, whatever the classes
    if is_paired:
        return splits.word_in(_stem(table.path))
    names = [name for name in (*folder, _stem(table.path)) if splits.word_in(name)]
    classes = {*source.known, *map(label_key, _first_labels(table, source))} if names else set()
    if source.tree.labelled:
        classes.add(label_key(source.tree.label(folder) or ""))
    return next((splits.word_in(name) for name in names if label_key(name) not in classes), None)


def _first_labels(table: Table, source: Source) -> list[str]:
    columns = table_rows.columns_of(table, source)
    return (
        next((columns.labels(row) for _, row in table.rows(columns.read())), []) if columns.has_labels else []
    )


def _stem(file: Path) -> str:
    return file.name.partition(".")[0]
