"""What is most worth doing after a cleaning or a training."""

import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..data.errors import some
from ..pipeline import artifacts, tables
from ..pipeline.run import Run
from ..stages.feedback.findings import Findings
from ..stages.feedback.store import Store
from ..stages.verdict.classes import by_need, expected_precision
from ..train.model.folder import ModelFolder

_MOST_STEPS, _PRECISE, _WEAK_RECALL, _ENOUGH_IMAGES, _ENOUGH_ANSWERS = 3, 0.97, 0.85, 200, 100


class Step(NamedTuple):
    purpose: str
    command: str


def after_cleaning(run: Run) -> list[Step]:
    train = Step("Train a classifier", f"capro train {_flag(run)}")
    return [*islice(_for_the_labels(run), _MOST_STEPS - 1), train]


def after_training(run: Run, model: ModelFolder) -> list[Step]:
    predict = Step("Label new images", f"capro predict PHOTO --model {shlex.quote(str(model.path))}")
    has_verdicts = not any(map(run.fault, [tables.MANIFEST, tables.GUESSES, tables.DECIDED]))
    return [
        *([*_for_the_model(run, model), *_for_the_labels(run)] if has_verdicts else [])[: _MOST_STEPS - 1],
        predict,
    ]


def _for_the_labels(run: Run) -> Iterator[Step]:
    """Words come first, since they cost least and change what is asked."""
    classes = by_need(run.read(tables.CLASS_SUMMARY).to_pylist())
    if lost := [row["name"] for row in classes if {"nothing_fits", "unjudged"} & set(row["doubts"])]:
        yield Step(
            f"Define {lost[0]}", f"capro describe {shlex.quote(lost[0])} --definition TEXT {_flag(run)}"
        )
    if (expected_precision(classes) or 1) < _PRECISE and len(Store(run).answers()) < _ENOUGH_ANSWERS:
        yield Step("Answer the questions that teach most", f"capro review {_flag(run)}")
    if not (kept := Findings(run).kept):
        yield Step("Measure the precision", f"capro audit {_flag(run)} --to audit.csv")
    elif kept.changes and kept.changes.joined_unsure > kept.changes.now / 20:
        yield Step("Audit what is new", f"capro audit --new -n 50 {_flag(run)} --to audit.csv")


def _for_the_model(run: Run, model: ModelFolder) -> Iterator[Step]:
    from . import suggesting

    if sure := int((suggesting.suggestions(run)["action"] != "").sum()):
        yield Step(
            f"Check {sure:,} labels that seem wrong", f"capro suggestions {_flag(run)} --to suggestions.csv"
        )
    kept = {row["name"]: row["kept"] for row in run.read(tables.CLASS_SUMMARY, ["name", "kept"]).to_pylist()}
    rows = artifacts.read_table(model.by_class).to_pylist() if model.by_class.exists() else []
    if weak := [
        x
        for x in rows
        if x["images"] and x["recall"] < _WEAK_RECALL and kept.get(x["name"], 0) < _ENOUGH_IMAGES
    ]:
        yield _scrape_more(run, weak[0], kept.get(weak[0]["name"], 0))


def _scrape_more(run: Run, row: dict[str, Any], kept: int) -> Step:
    """A keyword is named only if it yields clearly more than the class's worst."""
    own = [x for x in run.read(tables.KEYWORDS).to_pylist() if x["class"] == row["name"]]
    best = [f"'{x['keyword']}' ({x['yield']:.0%})" for x in own if x["yield"] > own[-1]["yield"] + 0.1]
    purpose = f"Scrape more of {row['name']}, which has {kept:,} images and a recall of {row['recall']:.0%}"
    places = " ".join(shlex.quote(str(place)) for place in run.inputs().places)
    return Step(
        purpose + f". Best were {some(best, 2)}" * bool(best), f"capro clean {places} MORE {_flag(run)}"
    )


def _flag(run: Run) -> str:
    return f"--run {shlex.quote(str(run.path))}"
