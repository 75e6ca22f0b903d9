"""Labels that are probably wrong, each with the class that the judge and the model would give instead."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ..pipeline import tables
from ..pipeline.run import Run
from ..stages.judge.params import PARAMS
from ..train import DEFAULT_NAME

COLUMNS = ["id", "label", "suggested", "score", "action"]


def suggestions(run: Run) -> pd.DataFrame:
    """The surest first. Those that are likelier than not have the action `relabel`."""
    rows = run.read(tables.MANIFEST, ["id", "labels", "web_labels", "reason"]).to_pandas().set_index("id")
    found = run.read(tables.GUESSES, ["id", "label", "score", "may_be_added"]).to_pandas()
    found = found.rename(columns={"label": "suggested"}).join(rows, on="id")
    answered = run.read(tables.DECIDED, ["id"])["id"].to_pylist()
    is_new = [name not in labels for name, labels in zip(found["suggested"], found["labels"], strict=True)]
    found = found[np.array(is_new, bool) & ~found["id"].isin(answered)]
    found = found.assign(
        label=[
            next(iter([*now, *web]), "")
            for now, web in zip(found["labels"], found["web_labels"], strict=True)
        ],
        score=_with_the_model(run, found),
    )
    action = np.where(found["score"] < 0.5, "", np.where(found["may_be_added"], "add", "relabel"))
    found = found.assign(action=action)[found["score"] >= PARAMS.masked_from]
    return found.sort_values(["score", "id"], ascending=[False, True])[COLUMNS].reset_index(drop=True)


def _with_the_model(run: Run, found: pd.DataFrame) -> pd.Series:
    """The geometric mean of both. A model that names another class leaves this one at most the remainder."""
    file = run.model(DEFAULT_NAME) / "labels.parquet"
    if not file.exists() or "predicted" not in pq.read_schema(file).names:
        return found["score"]
    model = pd.read_parquet(file, columns=["id", "predicted", "predicted_score"]).set_index("id")
    said = found[["id"]].join(model, on="id")
    chance = said["predicted_score"].where(
        said["predicted"] == found["suggested"], (1 - said["predicted_score"]) / 2
    )
    knows_it = found["suggested"].isin(model["predicted"].unique())
    return np.sqrt(found["score"] * chance).where(knows_it & chance.notna(), found["score"])
