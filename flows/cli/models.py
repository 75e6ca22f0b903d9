"""The commands that train a model and use it."""

import json
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...data.errors import CaproError
from ...pipeline.display.activity import working
from ...pipeline.display.console import out
from ...pipeline.run import Run
from ...pipeline.settings import parse_flags
from ...train import DEFAULT_NAME
from ...train.model.folder import ModelFolder
from .. import api, next_steps
from ..config import existing
from . import printing
from .options import AsJson, Config, Data, Flags, ModelName, ModelPath, ModelRun, RunFolder, Val, given


class ModelFormat(StrEnum):
    onnx = "onnx"
    hub = "hub"


def train(
    run: RunFolder,
    name: ModelName = DEFAULT_NAME,
    val: Val = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Train a classifier on a cleaned run, or go on with one that was stopped."""
    from .. import comparing

    api.fit(run, name=name, val=val, **given(config, flags))
    folder = run / "models" / name
    printing.training_summary(folder)
    if before := (model := ModelFolder(folder)).predecessor():
        with suppress(CaproError):  # Not all models can be compared without data.
            out.print(comparing.out_of_fold([before, folder]).describe(before.name, name))
    printing.steps(next_steps.after_training(existing(run), model))


def predict(
    data: Data,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="A CSV or Parquet file to write.")] = None,
    gallery: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An HTML page of the images by class.")
    ] = None,
    run: ModelRun = None,
    name: ModelName = DEFAULT_NAME,
    model: ModelPath = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Label new images. An image of none of the classes gets no label."""
    folder = _model(run, name, model).expanduser()
    with working("predicting"):
        found = api.predictions(data, folder, to, gallery, config, parse_flags(flags or []))
    if not to:
        printing.answers(found, [spec.name for spec in ModelFolder(folder).finished_card().classes])
    if to or len(found) > 1:
        printing.prediction_summary(found)
    for title, file in {"Predictions": to, "Gallery": gallery}.items():
        if file:
            out.print(f"{title}: {file}")


def evaluate(
    data: Data,
    run: ModelRun = None,
    name: ModelName = DEFAULT_NAME,
    model: ModelPath = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also count the images that it learned from.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Measure a model on labelled images."""
    folder = _model(run, name, model).expanduser()
    with working("evaluating"):
        found = api.evaluation(data, folder, include_seen, config, parse_flags(flags or []))
    if as_json:
        out.print(json.dumps(found.figures))
    else:
        printing.evaluation(found, ModelFolder(folder).finished_card())


def compare(
    a: Annotated[Path, typer.Argument(metavar="OLD", help="A run, or a model.")],
    b: Annotated[Path, typer.Argument(metavar="NEW", help="Another.")],
    data: Annotated[
        Path | None, typer.Option("--data", metavar="DATA", help="Labelled images, for models.")
    ] = None,
    config: Config = None,
    flags: Flags = None,
) -> None:
    """Show which verdicts differ between two runs, or which of two models is better."""
    from ..comparing import Comparison

    found = api.comparison(a, b, data, config, parse_flags(flags or []))
    if isinstance(found, Comparison):
        table = found.by_class().head(printing.MOST_ROWS)
        printing.table(list(table), table.itertuples(index=False))
        out.print(found.describe())
        return
    counts = (
        found.fillna("(none)").value_counts(["label", "before", "after", "reason"]).head(printing.MOST_ROWS)
    )
    printing.table(
        ["class", "before", "after", "reason", "images"], ((*x, int(n)) for x, n in counts.items())
    )
    out.print(f"{found['id'].nunique():,} images differ.")


def export_model(
    to: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    form: Annotated[ModelFormat, typer.Option("--format", case_sensitive=False)] = ModelFormat.onnx,
    int8: Annotated[bool, typer.Option("--int8", help="Store the weights in a quarter of the size.")] = False,
    run: ModelRun = None,
    name: ModelName = DEFAULT_NAME,
    model: ModelPath = None,
) -> None:
    """Write a model as one ONNX graph, or as a folder for the Hugging Face hub."""
    written = api.export_model(_model(run, name, model), to=to, format=form.value, int8=int8)
    out.print(f"Exported the model to {written}. Its README.md says how to use it.")


def _model(run: Path | None, name: str, model: Path | None) -> Path:
    if model and not run:
        return model
    if run and not model:
        return Run.existing(run).model(name)
    raise CaproError("Say which model to use: either --run DIR (and --name MODEL), or --model DIR.")
