"""What an action did, or would do, to the verdicts."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline import artifacts
from ..judge.outcomes import is_kept
from .store import Action

COLUMNS = ["id", "label", "verdict"]
SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "label", "before", "after")])
WAITING = (
    "That is stored. The run is in use or half cleaned, so it takes effect as soon as that work has ended."
)


@dataclass(frozen=True)
class Effect:
    action: Action
    changes: pa.Table
    is_applied: bool = True

    @cached_property
    def others(self) -> pa.Table:
        """The changes to images that the action does not name."""
        named = pa.array({answer.id for answer in self.action.answers}, pa.string())
        return self.changes.filter(~pc.field("id").isin(named))

    @property
    def came(self) -> pa.Table:
        """Those of them that joined the kept set."""
        return self._only_kept("after", "before")

    @property
    def left(self) -> pa.Table:
        return self._only_kept("before", "after")

    def _only_kept(self, then: str, other: str) -> pa.Table:
        """An image that changed its class has neither come nor left."""
        gained, lost = (
            self.others.filter(is_kept(self.others[x]) & ~is_kept(self.others[y]))
            for x, y in ((then, other), (other, then))
        )
        return gained.filter(artifacts.positions(gained["id"], lost["id"]) < 0)

    def emptied(self, before: pa.Table) -> list[str]:
        """The classes that lose most of the images that they kept in these labels."""
        kept = artifacts.tally(before["label"].filter(is_kept(before["verdict"])))
        return [name for name, count in artifacts.tally(self.left["label"]).items() if 2 * count > kept[name]]

    def describe(self) -> str:
        if not self.is_applied:
            return WAITING
        others = "other " * any(answer.id for answer in self.action.answers)
        return (
            f"Verdicts changed: {len(self.changes['id'].unique()):,}. Of the {others}images, "
            f"{len(self.came):,} came into the kept set and {len(self.left):,} left it."
        )


def between(before: pa.Table, after: pa.Table) -> pa.Table:
    """`before` or `after` is null for a pair that one of the two does not have."""
    old = before.select(COLUMNS).rename_columns(["id", "label", "before"])
    new = after.select(COLUMNS).rename_columns(["id", "label", "after"])
    both = old.join(new, ["id", "label"], join_type="full outer")
    differs = pc.not_equal(both["before"], both["after"]).fill_null(True)
    return both.filter(differs).select(SCHEMA.names).sort_by([("label", "ascending"), ("id", "ascending")])
