"""The plots of docs/benchmarks.md, from the published results."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

Rows = Sequence[Sequence[str]]


def precision_by_scrape(rows: Rows) -> Figure:
    """The raw scrapes are the rows before `guitars`."""
    raw = rows[: [row[0] for row in rows].index("`guitars`")]
    names, before, after = zip(
        *sorted(((x[0].strip("`"), float(x[1]), _first(x[2])) for x in raw), key=lambda x: x[2]), strict=True
    )
    axes = Figure((6.5, 4.8), layout="constrained").subplots()
    axes.hlines(names, before, after, color="lightgrey", zorder=1)
    axes.scatter(before, names, color="grey", label="as scraped")
    axes.scatter(after, names, color="tab:green", label="cleaned, with no answers")
    axes.set(xlabel="precision", xlim=(0.2, 1.02))
    axes.legend(loc="upper left")
    return axes.figure


def precision_by_answers(rows: Rows) -> Figure:
    axes = Figure((6.5, 3.2), layout="constrained").subplots()
    for column, label, colour in ((1, "answers spread", "tab:green"), (3, "with no spreading", "grey")):
        axes.plot(
            [int(x[0]) for x in rows], [_first(x[column]) for x in rows], "o-", color=colour, label=label
        )
    axes.set(xlabel="answers", ylabel="mean precision")
    axes.legend()
    return axes.figure


PLOTS = {"quality": precision_by_scrape, "answer-counts": precision_by_answers}


def draw(name: str, rows: Rows, folder: Path) -> None:
    """The same rows give the same file."""
    with matplotlib.rc_context({"svg.hashsalt": name, "svg.fonttype": "none"}):
        PLOTS[name](rows).savefig(folder / f"{name}.svg", metadata={"Date": None})


def _first(cell: str) -> float:
    return float(cell.partition(" /")[0])
