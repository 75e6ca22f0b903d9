"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...pipeline.settings import parse_flags

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, a folder or one image.")]
RunFolder = Annotated[Path, typer.Option("--run", metavar="DIR", help="The run folder.")]
ModelRun = Annotated[Path | None, typer.Option("--run", metavar="DIR", help="The run folder.")]
ModelName = Annotated[str, typer.Option("--name", metavar="MODEL", help="The model's name in the run.")]
ModelPath = Annotated[Path | None, typer.Option("--model", metavar="DIR", help="A model's folder.")]
Classes = Annotated[Path | None, typer.Option("--classes", metavar="FILE", help="What each class means.")]
Val = Annotated[Path | None, typer.Option("--val", metavar="DATA", help="Labelled images to measure on.")]
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings.")]
Flags = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="One setting; may be repeated.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def given(config: Path | None, flags: list[str] | None) -> dict[str, Any]:
    """`--config` and `--set`, as the API's functions take them."""
    return {"config": config, "settings": parse_flags(flags or [])}
