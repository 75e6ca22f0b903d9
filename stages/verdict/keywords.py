"""keywords.parquet: how many images each keyword brought, and how many of them its class kept."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.classes.specs import ClassSpec, label_key
from ...data.tables import column_name
from ...pipeline import artifacts, tables


def yields(classes: list[ClassSpec], rows: pa.Table, manifest: pa.Table) -> pa.Table:
    """`rows` has the `keywords`, `labels` and `own` of each row of the manifest."""
    names = pa.array([spec.name for spec in classes])
    row, keywords, label = _searches(classes, rows, names)
    kept_row, kept_label = artifacts.flatten(manifest["labels"])
    kept = np.isin(row * len(names) + label, kept_row * len(names) + artifacts.positions(kept_label, names))
    pairs = pa.table({"keyword": keywords, "label": label, "kept": kept}).filter(label >= 0)
    counts = pairs.group_by(["keyword", "label"]).aggregate([("kept", "count"), ("kept", "sum")])
    share = np.array(counts["kept_sum"], np.float32) / np.array(counts["kept_count"], np.float32)
    columns = [
        counts["keyword"],
        names.take(counts["label"]),
        counts["kept_count"],
        counts["kept_sum"],
        share,
    ]
    order = [("class", "ascending"), ("yield", "descending"), ("keyword", "ascending")]
    return pa.table(columns, tables.KEYWORDS.columns).sort_by(order)


def _searches(
    classes: list[ClassSpec], rows: pa.Table, names: pa.Array
) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """The row, keyword and class of each find. Beside a `label`, a `query` column has the keyword."""
    own = rows["own"]
    fields = own.type if pa.types.is_struct(own.type) else []
    for field in fields:
        if column_name(field.name) in ("query", "keyword") and field.type == pa.string():
            row, labels = artifacts.flatten(rows["labels"])
            keywords = pc.struct_field(own, [own.type.get_field_index(field.name)]).take(row).fill_null("")
            return row, keywords, artifacts.positions(labels, names)
    row, written = artifacts.flatten(rows["keywords"])
    spelt = {
        label_key(query): (query, place)
        for place, spec in enumerate(classes)
        for query in (*spec.queries, spec.name)
    }
    distinct = pc.unique(written)
    found = [spelt.get(label_key(keyword), (keyword, -1)) for keyword in distinct.to_pylist()]
    places = artifacts.positions(written, distinct)
    keywords, label = (
        pa.array([keyword for keyword, _ in found], pa.string()),
        np.array([n for _, n in found], np.int64),
    )
    return row, keywords.take(places), label[places]


def worth_showing(table: pa.Table) -> list[dict]:
    """The rows of the classes that have several keywords."""
    several = [name for name, count in artifacts.tally(table["class"]).items() if count > 1]
    return list(table.filter(pc.is_in(table["class"], pa.array(several, pa.string()))).to_pylist())
