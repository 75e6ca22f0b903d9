"""The command line. It parses and prints; `api` does the work."""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..data import wordnet
from ..data.errors import CaproError
from ..pipeline.console import INTERRUPTED, command_line, out
from ..pipeline.run import Run
from ..pipeline.settings import parse_flags
from ..train import DEFAULT_NAME
from . import api, printing, summary

app = typer.Typer(
    help="Turn a keyword scrape of images into a clean data set and a classifier, without labelling.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, a folder or one image.")]
RunFolder = Annotated[Path, typer.Option("--run", metavar="DIR", help="The run folder.")]
ModelRun = Annotated[Path | None, typer.Option("--run", metavar="DIR", help="The run that holds the model.")]
ModelName = Annotated[str, typer.Option("--name", metavar="MODEL", help="The model's name in the run.")]
ModelPath = Annotated[Path | None, typer.Option("--model", metavar="DIR", help="A model's folder.")]
Val = Annotated[Path | None, typer.Option("--val", metavar="DATA", help="Labelled images to measure on.")]
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings.")]
Flags = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="One setting; may be repeated.")
]


class Format(StrEnum):
    imagefolder = "imagefolder"
    webdataset = "webdataset"
    parquet = "parquet"
    csv = "csv"


@app.command()
def clean(
    run: RunFolder,
    data: Annotated[
        Path | None, typer.Argument(metavar="[DATA]", help="By default the run's, or a demo set.")
    ] = None,
    classes: Annotated[Path | None, typer.Option(metavar="FILE", help="What each class means.")] = None,
    val: Val = None,
    corrections: Annotated[Path | None, typer.Option(metavar="FILE", help="Saved from the report.")] = None,
    until: Annotated[
        str | None, typer.Option(metavar="STAGE", help="Run only what this stage needs.")
    ] = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Give every image a verdict. Only what is stale runs."""
    ran = api.clean(
        data,
        run=run,
        classes=classes,
        val=val,
        corrections=corrections,
        until=until,
        config=config,
        settings=parse_flags(flags or []),
    )
    if not ran:
        out.print("Nothing to do: every stage is fresh.")
    if until is None:
        summary.show(run)
    printing.next_command(f"capro {'clean' if until else 'train'} --run {shlex.quote(str(run))}")


@app.command()
def stage(
    name: str,
    run: RunFolder,
    force: Annotated[bool, typer.Option("--force", help="Run it even if it is fresh.")] = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Run one stage, after any stale stage that it reads from."""
    if not api.run_stage(name, run=run, force=force, config=config, settings=parse_flags(flags or [])):
        out.print(f"Nothing to do: {name} is fresh. --force runs it all the same.")
    if not all(found.fresh for found in api.status(run)):
        printing.next_command(f"capro clean --run {shlex.quote(str(run))}")


@app.command()
def status(run: RunFolder) -> None:
    """Say which stages are fresh, and why the others are not."""
    for found in api.status(run):
        out.print(f"{found.name:<16} {'fresh' if found.fresh else f'stale: {found.why_stale}'}")


@app.command()
def show(name: str, run: RunFolder) -> None:
    """Print the schema, counts and first rows of a stage, `manifest`, `labels` or STAGE/TABLE."""
    files = api.show(name, run=run)
    printing.stage_record(Run.at(run), name)
    for path in files.values():
        printing.artifact(path)


@app.command()
def train(
    run: RunFolder,
    name: ModelName = DEFAULT_NAME,
    val: Val = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Train a classifier on a cleaned run, or go on with one that was stopped."""
    api.fit(run, name=name, val=val, config=config, settings=parse_flags(flags or []))
    folder = run / "models" / name
    printing.training_summary(folder)
    printing.next_command(f"capro predict IMAGES --model {shlex.quote(str(folder))} --to predictions.parquet")


@app.command()
def predict(
    data: Data,
    to: Annotated[Path, typer.Option(metavar="FILE", help="The Parquet file to write.")],
    run: ModelRun = None,
    name: ModelName = DEFAULT_NAME,
    model: ModelPath = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Label new images. An image of none of the classes gets no label."""
    api.write_predictions(data, _model(run, name, model), to, config, parse_flags(flags or []))
    printing.prediction_summary(to)
    out.print(f"Predictions: {to}")


@app.command()
def evaluate(
    data: Data,
    run: ModelRun = None,
    name: ModelName = DEFAULT_NAME,
    model: ModelPath = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Measure a model on labelled images."""
    found = api.evaluate(
        data, model=_model(run, name, model), config=config, settings=parse_flags(flags or [])
    )
    if as_json:
        out.print(json.dumps(found))
    else:
        printing.metrics(found)


@app.command()
def export(
    run: RunFolder,
    to: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.imagefolder,
) -> None:
    """Write the kept and relabelled images, with their original bytes."""
    out.print(f"Exported {api.export(run, to=to, format=form.value):,} images to {to}")


@app.command()
def senses(word: str) -> None:
    """List a word's senses, as lines to paste into a classes table."""
    if found := api.senses(word):
        out.print(f"{wordnet.PASTE_HEADER}\n{wordnet.pasteable(word, found)}")
    else:
        out.print(f"WordNet has no noun '{word}'. Write a definition for it in the classes table.")


@app.command()
def settings() -> None:
    """List every setting, with its default."""
    out.print(printing.settings_reference())


def _model(run: Path | None, name: str, model: Path | None) -> Path:
    if model and not run:
        return model
    if run and not model:
        return Run.existing(run).model(name)
    raise CaproError("Say which model to use: either --run DIR (and --name MODEL), or --model DIR.")


def main() -> None:
    with command_line():
        try:
            app()
        except SystemExit as end:
            raise (KeyboardInterrupt if end.code == INTERRUPTED else end) from None  # Typer hides a Ctrl-C.
