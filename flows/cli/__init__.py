"""The command line. It parses and prints; the Python API does the work."""

from collections.abc import Callable
from typing import Annotated

import typer

from ...pipeline.display.console import INTERRUPTED, command_line, out
from . import cleaning, models, reviewing

app = typer.Typer(
    help="Turn a keyword scrape of images into a clean data set and a classifier, without labelling.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Clean": [
        cleaning.inspect,
        cleaning.clean,
        cleaning.status,
        cleaning.show,
        cleaning.stage,
        cleaning.ui,
        cleaning.senses,
        cleaning.settings,
    ],
    "Fix and measure": [
        reviewing.review,
        reviewing.questions,
        reviewing.correct,
        reviewing.describe,
        reviewing.suggestions,
        reviewing.rename,
        reviewing.merge,
        reviewing.split,
        reviewing.export_classes,
        reviewing.undo,
        reviewing.redo,
        reviewing.audit,
        reviewing.estimate,
    ],
    "Train and ship": [
        models.train,
        models.predict,
        models.evaluate,
        models.compare,
        cleaning.export,
        models.export_model,
    ],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        out.print(f"capro {version('capro')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    pass


def main() -> None:
    with command_line():
        try:
            app()
        except SystemExit as end:
            raise (KeyboardInterrupt if end.code == INTERRUPTED else end) from None  # Typer hides a Ctrl-C.
