"""The command line. It parses and prints; the Python API does the work."""

from collections.abc import Callable

import typer

from ...pipeline.console import INTERRUPTED, command_line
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
        cleaning.senses,
        cleaning.settings,
    ],
    "Fix and measure": [
        reviewing.review,
        reviewing.questions,
        reviewing.correct,
        reviewing.undo,
        reviewing.audit,
        reviewing.estimate,
    ],
    "Train and ship": [models.train, models.predict, models.evaluate, cleaning.export],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)


def main() -> None:
    with command_line():
        try:
            app()
        except SystemExit as end:
            raise (KeyboardInterrupt if end.code == INTERRUPTED else end) from None  # Typer hides a Ctrl-C.
