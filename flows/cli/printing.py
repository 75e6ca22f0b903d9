"""What the commands print."""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from rich import box
from rich.table import Table

from ...data.errors import some
from ...data.urls import without_secrets
from ...pipeline import artifacts
from ...pipeline.display.console import out
from ...pipeline.run import Run
from ...pipeline.settings import Chosen
from ...train.model.folder import BASES, Card, ModelFolder
from ..config import SECTIONS, sections

if TYPE_CHECKING:
    from ...train.model.prediction import Evaluation

_MOST_CONFUSIONS = 5
MOST_ROWS = 20


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, name in enumerate(header):
        grid.add_column(name, justify="right" if place else "left", overflow="fold")
    for row in rows:
        grid.add_row(
            *(f"{x:,}" if isinstance(x, int) else f"{x:.3f}" if isinstance(x, float) else x for x in row)
        )
    out.print(grid)


def next_command(command: str, purpose: str = "Next") -> None:
    """Under `make`, the virtual environment is not on the PATH."""
    if not shutil.which("capro") and (script := Path(sys.argv[0])).name == "capro":
        script = script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script
        command = f"{script}{command.removeprefix('capro')}"
    out.print(f"{purpose}: {command}", style="bold")


def steps(found: Iterable[tuple[str, str]]) -> None:
    out.print("Next, in the order of their worth:")
    for number, (purpose, command) in enumerate(found, 1):
        next_command(command, f"  {number}. {purpose}")


def training_summary(folder: Path) -> None:
    model = ModelFolder(folder)
    card = model.finished_card()
    if model.by_class.exists():
        _by_class(artifacts.read_table(model.by_class).to_pylist())
    if best := card.best_figures:
        metrics(best[1], card)
        out.print(f"These figures come from {BASES[best[0]]}.")
    else:
        out.print("It has not been measured. `capro evaluate` does that on labelled images.")
    out.print("\n".join([*card.sentences(), f"Model:  {folder}", f"Report: {model.report}"]))


def evaluation(found: "Evaluation", card: Card) -> None:
    from ...train.model.mistakes import outcomes_of

    outcomes, names = outcomes_of(found.predictions, card.multi_label), [spec.name for spec in card.classes]
    _by_class(outcomes.by_class(names))
    if not card.multi_label and (pairs := outcomes.confusions()[:_MOST_CONFUSIONS]):
        lines = ([[*names, "(none of these)"][x.true[0]], names[x.label[0]], len(x.row)] for x in pairs)
        table(["images of", "labelled as", "times"], lines)
    metrics(found.figures, card)
    if found.seen:
        out.print(f"It had learned from: {without_secrets(some(found.seen, 10))}.")


def _by_class(rows: list[dict[str, Any]]) -> None:
    lines = (
        [x["name"], x["images"], x["precision"], x["recall"], _range(x, "recall")] for x in rows[:MOST_ROWS]
    )
    title = "class" if len(rows) <= MOST_ROWS else f"the weakest {MOST_ROWS} classes"
    table([title, "images", "precision", "recall", "95% interval"], lines)


def metrics(found: Mapping[str, float], card: Card) -> None:
    rows = (
        [name, value, _range(found, name)]
        for name, value in found.items()
        if not name.endswith(("_low", "_high")) and (name != "top5" or len(card.classes) > 5)
    )
    table(["metric", "", "95% interval"], rows)


def _range(figures: Mapping[str, Any], name: str) -> str:
    low, high = figures.get(f"{name}_low"), figures.get(f"{name}_high")
    return "" if low is None else f"{low:.2f} to {high:.2f}"


def answers(predictions: pa.Table, classes: list[str]) -> None:
    for row in artifacts.each_row(predictions):
        words = ", ".join(f"{label} ({row['scores'][classes.index(label)]:.0%})" for label in row["labels"])
        out.print(f"{without_secrets(row['id'])}: {row['problem'] or words or 'none of these'}")


def prediction_summary(found: pa.Table) -> None:
    labels = found["labels"].filter(found["problem"].is_null())
    rows, names = artifacts.flatten(labels)
    counts = Counter(artifacts.tally(names))
    counts += Counter({"(none of these)": len(labels) - len(np.unique(rows))})
    counts += Counter({f"({problem})": n for problem, n in artifacts.tally(found["problem"]).items()})
    table(["label", "images"], counts.most_common(MOST_ROWS))


def stage_record(run: Run, name: str) -> None:
    if record := run.record(name):
        out.print(f"{name}: finished {record.finished} in {record.seconds} s", style="bold")
        out.print(f"counts: {without_secrets(json.dumps(record.counts))}")


def artifact(path: Path) -> None:
    with pq.ParquetFile(path) as file:
        out.print(f"\n{path}: {file.metadata.num_rows:,} rows", style="bold")
        first: list[dict] = next((batch.to_pylist() for batch in file.iter_batches(3)), [])
        table = Table("column", "type", *(f"row {n + 1}" for n in range(len(first))), box=box.SIMPLE_HEAD)
        for field in file.schema_arrow:
            kind = str(field.type).replace("element: ", "")
            table.add_row(field.name, kind, *(_cell(row[field.name]) for row in first))
    for column in table.columns:
        column.overflow = "fold"
    out.print(table)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value[:3]))}{f', … {len(value)} in all' if len(value) > 3 else ''}]"
    text = (
        f"{value:.3f}"
        if isinstance(value, float)
        else value.hex()
        if isinstance(value, bytes)
        else without_secrets(str(value))
    )
    return text if len(text) <= 60 else f"{text[:28]}…{text[-28:]}"


def settings_reference() -> str:
    """Markdown, and the source of the tables in docs/settings.md."""
    lines = []
    for kind in SECTIONS:
        lines += [f"### `[{kind.section}]`", "", "| setting | default | meaning |", "|---|---|---|"]
        for key, field in kind.model_fields.items():
            default = "" if field.default in (None, ()) else f"`{json.dumps(field.default).strip(chr(34))}`"
            options = getattr(field.annotation, "__args__", ())
            listed = f" One of {', '.join(options)}." if options and isinstance(options[0], str) else ""
            lines.append(f"| `{kind.section}.{key}` | {default} | {field.description}{listed} |")
        lines.append("")
    return "\n".join(lines).rstrip()


def settings_in_force(chosen: Chosen) -> str:
    return "\n".join(
        f"{name}.{key} = {json.dumps(value, ensure_ascii=False)}"
        + "  (chosen)" * (key in section.model_fields_set)
        for name, section in sections(chosen).items()
        for key, value in section
    )
