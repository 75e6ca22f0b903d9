"""The table that a cleaning ends with: the doubted classes first, and what to do about them."""

import shlex
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from ...data.errors import some
from ...pipeline import artifacts, tables
from ...pipeline.display.console import out
from ...pipeline.run import REPORT, Run
from ...stages.dedupe import poor
from ...stages.feedback.findings import Findings
from ...stages.judge.doubts import DOUBTS
from ...stages.judge.outcomes import is_kept
from ...stages.verdict import keywords
from ...stages.verdict.classes import UNAUDITED, by_need, expected_precision
from ...stages.verdict.manifest import VERDICTS
from .. import next_steps
from ..config import existing
from . import printing

_MANY_POOR = 0.05


def show(folder: Path) -> None:
    run = existing(folder)
    classes = by_need(run.read(tables.CLASS_SUMMARY).to_pylist())
    multi_label = run.read(tables.CLASSES)["multi_label"][0].as_py()
    record = run.record("verdict")
    assert record is not None

    _show_doubts(classes, folder)
    shown, rest = classes[: printing.MOST_ROWS], classes[printing.MOST_ROWS :]
    lines = [_line(row["name"] + (" ?" if row["doubts"] else ""), [row], multi_label) for row in shown]
    if rest:
        lines.append(_line(f"({len(rest):,} more)", rest, multi_label))
    # A row with several labels is counted under each, so then the total is one of labels.
    total = {verdict: sum(row[verdict] for row in classes) for verdict in VERDICTS}
    if not multi_label:
        classless = [record.counts.get(verdict, 0) - total[verdict] for verdict in VERDICTS]
        if any(classless):
            lines.append(["(no known label)", sum(classless), *classless, ""])
        total = {verdict: record.counts.get(verdict, 0) for verdict in VERDICTS}
    unit = "labels" if multi_label else "rows"
    printing.table(["class", unit, *VERDICTS, *["added"] * multi_label, "expected precision"], lines)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in total.items() if count)
    out.print(f"All {sum(total.values()):,} {unit}: {counts}")

    if multi_label:
        out.print(f"Labels added that the tags had missed: {sum(row['added'] for row in classes):,}")
    for medium, words in {"drawings": "drawings", "any": "photographs or drawings"}.items():
        if names := [row["name"] for row in classes if row["medium"] == medium]:
            out.print(f"Taken as {words}: {some(names)}. `capro describe CLASS --medium` changes that.")
    _show_places(run)
    _show_keywords(run)
    _show_poor_pictures(run)
    if terms := run.read(tables.UNLIKE_TERMS).sort_by([("removed", "descending")]).to_pylist():
        lines = [[row["term"], row["removed"]] for row in terms]
        printing.table(["unlike", "images removed"], lines[: printing.MOST_ROWS])
    audited = Findings(run).describe()
    if (precision := expected_precision(classes)) is not None:
        spread = "" if audited else _range(run, precision)
        out.print(f"Expected precision: {precision:.2f}{spread}. {UNAUDITED}")
    if audited:
        out.print(audited)
    out.print(f"Manifest: {folder / tables.MANIFEST.file_name}\nReport:   {folder / REPORT}")
    printing.steps(next_steps.after_cleaning(run))


def _show_doubts(classes: list[dict[str, Any]], folder: Path) -> None:
    for code, doubt in DOUBTS.items():
        if names := [row["name"] for row in classes if code in row["doubts"]]:
            out.print(f"? {some(names)}: {doubt.title}. {doubt.advice}", style="yellow")
    if any({"unsure", "unjudged"} & set(row["doubts"]) for row in classes):
        command = f"capro questions --run {shlex.quote(str(folder))} -n 30 --to questions.csv"
        printing.next_command(command, "To ask the questions that teach most")


def _range(run: Run, precision: float) -> str:
    """By how far the expectation was off on scrapes that the judge's weights had not seen."""
    for errors in run.read(tables.KNOWN_ERRORS).to_pylist():
        lowest, highest = max(precision + errors["lowest"], 0), min(precision + errors["highest"], 1)
        return f", or {lowest:.2f} to {highest:.2f} going by other scrapes"
    return ""


def _show_places(run: Run) -> None:
    places = run.read(tables.ROWS, ["place"])["place"]
    if len(names := places.unique().drop_null().to_pylist()) > 1:
        verdicts = run.read(tables.MANIFEST, ["verdict"])["verdict"]
        counts = [artifacts.tally(verdicts.filter(pc.equal(places, name))) for name in names]
        lines = (
            [x, sum(y.values()), *(y.get(z, 0) for z in VERDICTS)] for x, y in zip(names, counts, strict=True)
        )
        printing.table(["place", "rows", *VERDICTS], lines)


def _show_keywords(run: Run) -> None:
    if rows := keywords.worth_showing(run.read(tables.KEYWORDS)):
        lines = [
            [f"{row['class']}: {row['keyword']}", row["images"], row["kept"], f"{row['yield']:.0%}"]
            for row in rows
        ]
        printing.table(["keyword", "images", "kept", "yield"], lines[: printing.MOST_ROWS])


def _show_poor_pictures(run: Run) -> None:
    kept = run.read(tables.ROWS, poor.COLUMNS).filter(
        is_kept(run.read(tables.MANIFEST, ["verdict"])["verdict"])
    )
    for flaw, has_it in poor.flaws(kept, poor.USUAL).items():
        if has_it.sum() > _MANY_POOR * len(kept):
            setting = poor.SETTING_OF[flaw]
            out.print(
                f"{has_it.mean():.0%} of the kept pictures are poor ({flaw.replace('_', ' ')}). "
                f"To drop them: --set quality.{setting}={getattr(poor.USUAL, setting)}",
                style="yellow",
            )


def _line(name: str, classes: list[dict[str, Any]], with_added: bool) -> list[Any]:
    counts = [
        sum(row[column] for row in classes) for column in ("images", *VERDICTS, *["added"] * with_added)
    ]
    precision = expected_precision(classes)
    return [name, *counts, "" if precision is None else f"{precision:.2f}"]
