"""The commands through which a person fixes and measures a cleaned run."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import pyarrow as pa
import typer

from ...data.errors import CaproError
from ...data.spreadsheets import print_csv, write_sheet
from ...data.urls import without_secrets
from ...pipeline.display.console import out
from ...pipeline.files import atomic
from ...stages.feedback import forms
from ...stages.feedback.changes import Effect
from ...stages.feedback.findings import Findings
from .. import review_api
from ..config import existing
from . import printing
from .options import AsJson, Config, Flags, RunFolder, given

if TYPE_CHECKING:
    import pandas as pd

Answers = Annotated[Path, typer.Argument(metavar="FILE", help="A table of id, action and label.")]
Listing = Annotated[bool, typer.Option("--list", help="List the images that moved.")]
Count = Annotated[int, typer.Option("--n", "-n", metavar="N", help="How many images.")]
Form = Annotated[
    Path | None, typer.Option("--to", metavar="FILE", help="A new CSV file; by default it is printed.")
]


def review(
    run: RunFolder,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8765, if it is free.")
    ] = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """See, fix and audit the run in a browser."""
    review_api.review(run, port, **given(config, flags))


def questions(
    run: RunFolder, n: Count = 20, to: Form = None, config: Config = None, flags: Flags = None
) -> None:
    """List the images whose answers would teach most."""
    _check_form(to)
    _write_form(review_api.questions(run, n, **given(config, flags)), run, to, "correct")


def correct(
    file: Answers,
    run: RunFolder,
    spread: Annotated[bool, typer.Option(help="Let similar images follow.")] = True,
    listed: Listing = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Take answers, spread them to similar images, and update the manifest."""
    _print(review_api.judged_session(run, **given(config, flags)).correct(file, spread), listed)


def describe(
    run: RunFolder,
    name: Annotated[str | None, typer.Argument(metavar="[CLASS]", help="By default all classes.")] = None,
    definition: Annotated[str | None, typer.Option(metavar="TEXT", help="In words, or a synset.")] = None,
    unlike: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="It may be repeated.")] = None,
    medium: Annotated[str | None, typer.Option(help="photographs, drawings, any or auto.")] = None,
    listed: Listing = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Change what a class means, and judge its images again."""
    session = review_api.judged_session(run, **given(config, flags))
    _print(session.describe(session.edits(name, definition, unlike or None, medium)), listed)


def suggestions(run: RunFolder, to: Form = None, config: Config = None, flags: Flags = None) -> None:
    """List the labels that seem wrong, each with a better one."""
    _check_form(to)
    _write_form(review_api.suggestions(run, **given(config, flags)), run, to, "correct")


def rename(name: str, to: str, run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Give a class another name."""
    _print(review_api.regroup(review_api.judged_session(run, **given(config, flags)), [name], {to: None}))


def merge(
    names: Annotated[list[str], typer.Argument(metavar="CLASS...")],
    into: Annotated[str, typer.Option(metavar="NAME", help="The new class.")],
    run: RunFolder,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Make one class of several."""
    _print(review_api.regroup(review_api.judged_session(run, **given(config, flags)), names, {into: None}))


def split(
    name: str,
    into: Annotated[list[str], typer.Option(metavar="NAME=DEFINITION", help="Once for each new class.")],
    run: RunFolder,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Divide a class among new ones."""
    if len(parts := dict(text.partition("=")[::2] for text in into)) < 2:
        raise CaproError("A split needs --into NAME=DEFINITION at least twice, with other names.")
    _print(review_api.regroup(review_api.judged_session(run, **given(config, flags)), [name], parts))


def export_classes(
    run: RunFolder,
    to: Annotated[Path, typer.Option(metavar="FILE", help="A new CSV file.")],
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Write what the classes now mean, as a classes table for the next scrape."""
    out.print(f"Wrote {review_api.export_classes(run, to=to, **given(config, flags))}")


def undo(run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Take back the last answers that were given together."""
    _print(review_api.judged_session(run, **given(config, flags)).undo())


def redo(run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Give again the answers that were last taken back."""
    _print(review_api.judged_session(run, **given(config, flags)).redo())


def audit(
    run: RunFolder,
    n: Count = 100,
    seed: Annotated[int | None, typer.Option(help="By default the open sample, or a fresh one.")] = None,
    of: Annotated[Literal["kept", "dropped"], typer.Option(help="Recall needs one of each.")] = "kept",
    extend: Annotated[bool, typer.Option("--extend", help="Make the latest audit N long.")] = False,
    new: Annotated[
        bool, typer.Option("--new", help="Top up the last audit with what has come since.")
    ] = False,
    to: Form = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Draw a random sample of the labels, for `capro estimate`."""
    _check_form(to)
    sample = review_api.audit(run, n, seed, of, extend=extend, new=new, **given(config, flags))
    _write_form(sample, run, to, "estimate")


def estimate(
    file: Answers, run: RunFolder, as_json: AsJson = False, config: Config = None, flags: Flags = None
) -> None:
    """Measure precision and recall from the answers to an audit, which also decide their images."""
    found = review_api.estimate(run, file, **given(config, flags))
    out.print(json.dumps(found) if as_json else Findings(existing(run)).describe())


def _check_form(to: Path | None) -> None:
    if to and to.exists():
        raise CaproError(f"{to} exists, and may hold answers. Give a new file.")


def _write_form(pairs: "pd.DataFrame", run: Path, to: Path | None, then: str) -> None:
    asked = pa.table({name: pa.array(pairs[name].tolist(), pa.string()) for name in ("id", "label")})
    header, rows = forms.HEADER, forms.rows_of_form(existing(run), asked)
    if is_suggested := "suggested" in pairs:
        header = [*header[:2], "suggested", "score", *header[2:]]
        said = pairs.itertuples()
        rows = [
            [*row[:2], x.suggested, f"{x.score:.2f}", x.action, *row[3:]]
            for row, x in zip(rows, said, strict=True)
        ]
    if to is None:
        print_csv(sys.stdout, header, rows)
        return
    with atomic(to) as partial:
        write_sheet(partial, header, rows)
    from .. import pictured

    task = (
        "Clear each `relabel` that you do not accept"
        if is_suggested
        else "Fill in each action: keep if the label is right, or drop"
    )
    page = pictured.write_beside(to, existing(run), pairs)
    out.print(f"Wrote {len(pairs):,} images to {to}, and their pictures to {page}. {task}.")
    printing.next_command(f"capro {then} {shlex.quote(str(to))} --run {shlex.quote(str(run))}")


def _print(effect: Effect, listed: bool = False) -> None:
    if len(effect.changes):
        counts = effect.changes.to_pandas().fillna("(none)").value_counts(["label", "before", "after"])
        lines = [(*key, int(n)) for key, n in counts.head(printing.MOST_ROWS).items()]
        printing.table(["class", "before", "after", "images"], lines)
    if listed:
        printing.table(
            ["id", "class", "before", "after"],
            ([without_secrets(x or "(none)") for x in row.values()] for row in effect.changes.to_pylist()),
        )
    out.print(effect.describe())
