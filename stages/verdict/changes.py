"""Which verdicts differ between two tables of labels."""

import pyarrow as pa
import pyarrow.compute as pc

COLUMNS = ["id", "label", "verdict"]
SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "label", "before", "after")])


def between(before: pa.Table, after: pa.Table) -> pa.Table:
    """`before` or `after` is null for a pair that one of the two does not have."""
    old = before.select(COLUMNS).rename_columns(["id", "label", "before"])
    new = after.select(COLUMNS).rename_columns(["id", "label", "after"])
    both = old.join(new, ["id", "label"], join_type="full outer")
    differs = pc.not_equal(both["before"], both["after"]).fill_null(True)
    return both.filter(differs).select(SCHEMA.names).sort_by([("label", "ascending"), ("id", "ascending")])
