"""The commands that clean a scrape, look into the run, and export it."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...data.classes import wordnet
from ...data.errors import CaproError
from ...pipeline import tables
from ...pipeline.display import activity
from ...pipeline.display.console import out
from ...pipeline.settings import choose, merge, parse_flags
from ...stages.feedback.findings import Findings
from ...train.sources import models_of
from .. import api, prefect_server
from ..config import existing, remembered_pipeline
from ..notices import OUTDATED_MODEL
from . import printing, summary
from .options import Classes, Config, Flags, ModelRun, RunFolder, Val, given


class Format(StrEnum):
    imagefolder = "imagefolder"
    webdataset = "webdataset"
    parquet = "parquet"
    csv = "csv"
    fiftyone = "fiftyone"


def clean(
    run: RunFolder,
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="[DATA]...", help="By default the run's, or a demo set.")
    ] = None,
    classes: Classes = None,
    val: Val = None,
    trusted: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Images whose labels you vouch for.")
    ] = None,
    corrections: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of id, action and label.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="STAGE", help="Run only what this stage needs.")
    ] = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Give every image a verdict. Only what is stale runs."""
    ran = api.clean(
        data or None,
        run=run,
        classes=classes,
        val=val,
        trusted=trusted,
        corrections=corrections,
        until=until,
        **given(config, flags),
    )
    if not ran:
        out.print("Nothing to do: every stage is fresh.")
    if until is None:
        summary.show(run)
    else:
        printing.next_command(f"capro clean --run {shlex.quote(str(run))}")


def inspect(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="A table, a folder or an archive.")],
    classes: Classes = None,
    whole: Annotated[bool, typer.Option("--all", help="List every class, and all that is left out.")] = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Say what a cleaning would read, and what it would leave out. It loads no model."""
    found = api.inspect(data, classes=classes, **given(config, flags))
    out.print(found.describe(whole))


def stage(
    name: str,
    run: RunFolder,
    force: Annotated[bool, typer.Option("--force", help="Run it even if it is fresh.")] = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Run one stage, after any stale stage that it reads from."""
    if not api.run_stage(name, run=run, force=force, **given(config, flags)):
        out.print(f"Nothing to do: {name} is fresh. --force runs it all the same.")
    if not all(found.fresh for found in api.status(run)):
        printing.next_command(f"capro clean --run {shlex.quote(str(run))}")


def status(run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Say what is running, which stages are fresh, why the others are not, and what the last audit found."""
    opened = existing(run)
    for line in filter(None, map(activity.running, opened.progress_files())):
        out.print(f"Running now: {line}", style="bold")
    for found in api.status(run, **given(config, flags)):
        out.print(f"{found.name:<16} {'fresh' if found.fresh else f'stale: {found.why_stale}'}")
    if audited := Findings(opened).describe():
        out.print(audited)
    is_usable = not remembered_pipeline(opened).why_unusable([tables.ROWS])
    for folder, is_current in models_of(opened).items():
        state = (
            "up to date" if is_current and is_usable else f"{OUTDATED_MODEL} `capro train` trains it anew."
        )
        out.print(f"model {folder.name}: {state}")


def show(name: str, run: RunFolder, config: Config = None, flags: Flags = None) -> None:
    """Print the schema, counts and first rows of a stage, `manifest`, `labels` or STAGE/TABLE."""
    files = api.show(name, run=run, **given(config, flags))
    printing.stage_record(existing(run), name)
    for path in files.values():
        printing.artifact(path)


def export(
    run: RunFolder,
    to: Annotated[str, typer.Option(metavar="DIR", help="A new or empty folder, or an fsspec URL.")],
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.imagefolder,
    split: Annotated[
        str | None, typer.Option(metavar="0.8,0.1,0.1", help="Train, validation and test.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the split, and of the order in shards.")] = 0,
    group_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep its groups in one split.")
    ] = None,
    max_per_class: Annotated[int | None, typer.Option(metavar="N", help="The best, with variety.")] = None,
    balance: Annotated[
        bool, typer.Option("--balance", help="As many of each class as of the smallest.")
    ] = False,
    link: Annotated[bool, typer.Option("--link", help="Link to the images that need no change.")] = False,
    keep_names: Annotated[bool, typer.Option("--keep-names", help="Keep the files' own names.")] = False,
    keep_urls: Annotated[
        bool, typer.Option("--keep-urls", help="Keep URLs whole, with queries and passwords.")
    ] = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Write the kept and relabelled images, with a data card."""
    count = api.export(
        run,
        to=to,
        format=form.value,
        split=split,
        seed=seed,
        group_by=group_by,
        max_per_class=max_per_class,
        balance=balance,
        link=link,
        keep_names=keep_names,
        keep_urls=keep_urls,
        **given(config, flags),
    )
    out.print(f"Exported {count:,} images to {to}")


def ui(port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 4200) -> None:
    """Show the cleanings so far on Prefect's page."""
    with prefect_server.started(port, with_page=True) as server:
        if cause := server.why_not_ready():
            raise CaproError(f"Prefect's server did not start: {cause}")
        out.print(
            f"Open {server.address}/login?redirect=/runs and log in with: {server.secret}\nCtrl-C ends it."
        )
        server.process.wait()


def senses(word: str) -> None:
    """List a word's senses, as lines to paste into a classes table."""
    if found := api.senses(word):
        out.print(f"{wordnet.PASTE_HEADER}\n{wordnet.pasteable(word, found)}")
    else:
        out.print(f"WordNet has no noun '{word}'. Write a definition for it in the classes table.")


def settings(run: ModelRun = None, config: Config = None, flags: Flags = None) -> None:
    """List every setting, with its default. With a run or other choices, list the values that hold."""
    chosen = merge(existing(run).settings() if run else {}, choose(config, parse_flags(flags or [])))
    out.print(printing.settings_in_force(chosen) if run or chosen else printing.settings_reference())
