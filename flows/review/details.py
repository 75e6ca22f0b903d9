"""All that the run knows of one image, and the image itself."""

import io
import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...data.images.decoding import decode
from ...data.images.locations import BadImage, locations_of
from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ...stages.ingest import unlabelled
from ...stages.judge.outcomes import FAMILIES
from ...stages.shared.encoding import read_unchanged
from .browsing import pictures_of
from .snapshot import Cleaning, Snapshot

_MOST_RELATED = 12


def describe(run: Run, snapshot: Snapshot, id_: str, label: str) -> dict[str, Any]:
    cleaning = snapshot.cleaning
    row = cleaning.row_of(id_)
    judged = cleaning.pairs.filter((pc.field("id") == id_) & (pc.field("label") == label)).to_pylist()
    families = [
        {"name": name, "text": text, "odds": pair[column]}
        for pair in judged
        for name, text in FAMILIES.items()
        if not math.isnan(pair.get(column := f"{name}_odds", math.nan))
    ]

    def related(ids: list[str]) -> list[dict[str, Any]]:
        rows = [cleaning.row_of(other) for other in ids[:_MOST_RELATED]]
        fates = snapshot.manifest.take(pa.array(rows, pa.int64())).to_pylist()
        return [picture | fate for picture, fate in zip(pictures_of(snapshot, rows), fates, strict=True)]

    return {
        "labels": snapshot.labels.filter(snapshot.row_of_pair == row).to_pylist(),
        "kept_as": snapshot.manifest["labels"][row].as_py(),
        "families": families,
        "copies": related(_copies(cleaning, id_)),
        "neighbors": related(_neighbors(run, cleaning, row)),
    }


def jpeg(cleaning: Cleaning, id_: str, side: int) -> bytes:
    """The row's picture, encoded anew, so that no file is ever served as it is."""
    row = cleaning.rows.slice(cleaning.row_of(id_), 1)
    content = row["content"][0].as_py()
    if content is None and not unlabelled.is_unopened(row)[0]:
        raise BadImage("unreadable")
    location = next(locations_of(row))
    image = decode(read_unchanged(location, content) if content else location.read(), side).image
    image.thumbnail((side, side))
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def _copies(cleaning: Cleaning, id_: str) -> list[str]:
    dropped = cleaning.read(tables.DROPPED, ["id", "duplicate_of"])
    stays = next(iter(dropped.filter(pc.field("id") == id_)["duplicate_of"].to_pylist()), None) or id_
    copies = dropped.filter(pc.field("duplicate_of") == stays)["id"][: _MOST_RELATED + 1].to_pylist()
    return [other for other in [stays, *copies] if other != id_]


def _neighbors(run: Run, cleaning: Cleaning, row: int) -> list[str]:
    """The table is large, so one group of its rows is read. A new cleaning may have replaced it."""
    image = int(cleaning.image_of_row[row])
    if image < 0 or cleaning.version != Cleaning.stored_version(run):
        return []
    group, place = divmod(image, artifacts.ROW_GROUP)
    with pq.ParquetFile(run.file(tables.NEIGHBORS)) as file:
        return list(file.read_row_group(group, ["neighbors"])["neighbors"][place].as_py())
