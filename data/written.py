"""Telling what capro wrote, or asked a person to fill in, from the data that it lies among."""

import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from .errors import CaproError
from .tables import SUFFIXES, ParquetTable, Table, open_table, text_of
from .writers.splits import NAMES as SPLIT_NAMES

RUN_MARKER = "run.json"
"""A folder that holds this is a run, and no part of the data around it."""
CARD_TITLE = "# A data set cleaned by capro"
MODEL_CARD_TITLE = "# An image classifier trained by capro"

_FORM_PAGE = '<meta name="generator" content="capro">'
"""It marks the page of pictures beside a form."""
_HEAD = 65_536
"""Bytes at a file's start. They leave room for front matter above a card's title."""
_BESIDE_A_MODEL = ("weights.safetensors", "resume.safetensors", "metrics.png")
_JSONL_EXPORT = re.compile(r'\{"file_name": "[^"]+/[\da-f]{8,16}\.\w+", "id": .*, "caption": .*, "score": ')
_CSV_EXPORT = re.compile(r'"id","image","label","caption","score".*\n.*"images/[\da-f]{3,4}/[\da-f]{8,16}\.')

_TABLES = tuple(suffix for suffix in SUFFIXES if "json" not in suffix)
_RESULTS = (
    {"id", "web_labels", "verdict", "reason"},  # the manifest
    {"id", "label", "verdict", "reason", "anchor"},  # its labels
    {"id", "labels", "known", "problem"},  # predictions
)
_FORM = {"id", "label", "action"}
_ANSWERS = ("keep", "drop", "relabel", "add", "prefer")
_ROWS_SEEN = 50_000


def is_output_folder(folder: Path) -> bool:
    return _is_run(folder) or _has_card(folder) or _is_model(folder) or _is_export_without_card(folder)


def is_output_file(file: Path) -> bool:
    """A table goes by its columns, since people fill these tables in, rename them and save them anew."""
    if file.suffix.lower() == ".html":
        return _FORM_PAGE in _head(file)
    if not file.name.lower().endswith(_TABLES):
        return False
    known = _FORM.union(*_RESULTS)
    for encoding in ("utf-8", "iso-8859-15"):  # The second takes any bytes, and the headings are ASCII.
        with suppress(CaproError, OSError):
            table = open_table(file, known, encoding)
            return any(columns.issubset(table.columns) for columns in _RESULTS) or _holds_answers(table)
    return False


def _is_run(folder: Path) -> bool:
    """Its lock is there from before its first file."""
    return (folder / ".run.lock").exists() or (
        (folder / RUN_MARKER).is_file() and (folder / "stages").is_dir()
    )


def _has_card(folder: Path) -> bool:
    card = _head(folder / "README.md")
    return CARD_TITLE in card or MODEL_CARD_TITLE in card


def _is_model(folder: Path) -> bool:
    return (folder / "model.json").is_file() and any((folder / name).is_file() for name in _BESIDE_A_MODEL)


def _is_export_without_card(folder: Path) -> bool:
    """Each format is known by its columns and its numbered images. A split is only a part of an export."""
    if folder.name in SPLIT_NAMES:
        return False
    return bool(
        _JSONL_EXPORT.match(_head(folder / "metadata.jsonl"))
        or _CSV_EXPORT.match(_head(folder / "data.csv"))
        or (
            _head(folder / "classes.csv").startswith('"cls","name"')
            and re.match(r"[\da-f]{8,16}\.", _head(folder / "train-00000.tar"))
        )
        or any(map(_is_exported_shard, (folder / "data").glob("train-00000-of-*.parquet")))
    )


def _is_exported_shard(file: Path) -> bool:
    with suppress(CaproError):
        columns = ParquetTable.open(file).headings
        return columns[:1] == ["image"] and ["id", "caption", "score"] in (columns[2:5], columns[3:6])
    return False


def _holds_answers(table: Table) -> bool:
    """Whether it is a form or a corrections file. In a scrape, an `action` may be what the image shows."""
    columns = set(table.columns)
    if not {"id", "action"} <= columns or "caption" in columns:
        return False
    actions = Counter[str]()
    with suppress(CaproError):  # A line that was spoilt in filling it in leaves it a form.
        for _, row in islice(table.rows(["action"]), _ROWS_SEEN):
            actions[text_of(row["action"]).strip().lower()] += 1
    del actions[""]
    if not actions:
        return columns >= _FORM
    share = sum(actions[answer] for answer in _ANSWERS) / actions.total()
    return share == 1 or (share >= 0.5 and "keep" in actions)


def _head(file: Path) -> str:
    if not file.is_file():
        return ""
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(_HEAD).decode("utf-8-sig", "replace")
    return ""
