"""How a run that an earlier release judged holds its verdicts, until it is cleaned again.

That release spread answers in its own way, and let no audit decide an image. So the migration stores the
scores that it had reached, and later answers go on from those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..judge.decide import Scored
from .answer import Answer
from .store import Store

_NAME = "inherited"


@dataclass(frozen=True)
class Inherited:
    store: Store
    spread: set[str] = field(default_factory=set)
    """The calls whose effect the stored scores include."""
    waiting: set[str] = field(default_factory=set)
    """The calls that hold the answers to its audits, which take effect with the next cleaning."""

    def holds_for(self, answers: Sequence[Answer]) -> bool:
        """Once one of those calls is undone, the others spread as new ones do."""
        return bool(self.spread) and self.spread <= {answer.call for answer in answers}

    def scores(self, judge: Scored) -> np.ndarray:
        moved, scores = self.store.get_table(_NAME), judge.score.copy()
        assert moved is not None
        scores[np.array(moved["pair"])] = np.array(moved["score"])
        return scores


def of(store: Store) -> Inherited:
    stored, judge = store.get(_NAME), store.run.stored_record("evidence")
    if stored and judge and stored["judge"] == [judge.key, judge.finished]:
        return Inherited(store, set(stored["spread"]), set(stored["waiting"]))
    return Inherited(store)


def write(store: Store, spread: Sequence[str], waiting: Sequence[str], moved: pa.Table) -> None:
    if judge := store.run.stored_record("evidence"):
        store.put(_NAME, {"judge": [judge.key, judge.finished], "spread": spread, "waiting": waiting})
        store.put_table(_NAME, moved)
