"""The commands through which a person fixes and measures a cleaned run."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa
import typer

from ...data.errors import CaproError
from ...data.privacy import public_ids, without_secrets
from ...data.spreadsheets import print_csv, write_csv
from ...pipeline import artifacts, tables
from ...pipeline.display.console import out
from ...pipeline.display.roots import roots_of
from ...pipeline.files import atomic
from ...pipeline.run import Run
from ...stages.verdict import audits
from .. import review_api
from . import printing
from .options import AsJson, Config, Flags, RunFolder, given

if TYPE_CHECKING:
    import pandas as pd

Answers = Annotated[Path, typer.Argument(metavar="FILE", help="A table of id, action and label.")]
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


def correct(file: Answers, run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Take answers, spread them to similar images, and update the manifest."""
    _print_changes(review_api.correct(run, file, **given(config, flags)))


def undo(run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Take back the last answers that were given together."""
    _print_changes(review_api.undo(run, **given(config, flags)))


def audit(
    run: RunFolder, n: Count = 100, seed: int = 0, to: Form = None, config: Config = None, flags: Flags = None
) -> None:
    """Draw a random sample of the kept labels, for `capro estimate`."""
    _check_form(to)
    _write_form(review_api.audit(run, n, seed, **given(config, flags)), run, to, "estimate")


def estimate(
    file: Answers, run: RunFolder, as_json: AsJson = False, config: Config = None, flags: Flags = None
) -> None:
    """Measure the precision from the answers to an audit. No verdict changes."""
    found = review_api.estimate(run, file, **given(config, flags))
    out.print(json.dumps(found) if as_json else audits.latest_estimate(Run.at(run)))


def _check_form(to: Path | None) -> None:
    if to and to.exists():
        raise CaproError(f"{to} exists, and may hold answers. Give a new file.")


def _write_form(pairs: "pd.DataFrame", run: Path, to: Path | None, then: str) -> None:
    ids, images = _ids_and_images(pairs["id"].tolist(), Run.at(run))
    header = ["id", "label", "action", "image"]
    rows = zip(ids, pairs["label"], [""] * len(pairs), images, strict=True)
    if to is None:
        print_csv(sys.stdout, header, rows)
        return
    with atomic(to) as partial:
        write_csv(partial, header, rows)
    out.print(f"Wrote {len(pairs):,} images to {to}. Fill in each one's action: keep or drop.")
    printing.next_command(f"capro {then} {shlex.quote(str(to))} --run {shlex.quote(str(run))}")


def _ids_and_images(ids: list[str], run: Run) -> tuple[list[str], list[str | None]]:
    """An id that holds a secret gives way to its public id."""
    rows = run.read(tables.ROWS, ["id", "image"])
    rows = rows.append_column("public_id", public_ids(rows["id"], roots_of(run)))
    asked = artifacts.rows_for(pa.chunked_array([ids], pa.string()), rows)
    names = zip(ids, asked["public_id"].to_pylist(), strict=True)
    shown = [id_ if without_secrets(id_) == id_ else public for id_, public in names]
    return shown, asked["image"].to_pylist()


def _print_changes(changes: "pd.DataFrame") -> None:
    if len(changes):
        counts = changes.fillna("(none)").value_counts(["label", "before", "after"]).head(printing.MOST_ROWS)
        printing.table(["class", "before", "after", "images"], [(*key, int(n)) for key, n in counts.items()])
    out.print(f"Verdicts changed: {len(changes):,}")
