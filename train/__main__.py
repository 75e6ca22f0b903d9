"""The trainer alone, for a machine with no Prefect or Dask, and for `torchrun -m capro.train`."""

import argparse
from pathlib import Path

from ..pipeline.display.console import command_line, log
from ..pipeline.run import Run
from ..pipeline.settings import choose, parse_flags
from . import DEFAULT_NAME
from .loop.launch import train_model


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m capro.train", description="Train a classifier on a cleaned run."
    )
    parser.add_argument("--run", required=True, metavar="DIR", help="the run folder")
    parser.add_argument("--name", default=DEFAULT_NAME, metavar="MODEL", help="the model's name in the run")
    parser.add_argument("--val", type=Path, metavar="DATA", help="labelled images to measure on")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="one setting")
    arguments = parser.parse_args()
    with command_line():
        for flag in parse_flags(arguments.set):
            if not flag.startswith(("train.", "runtime.")):
                log.warning(
                    f"--set {flag} is ignored: the trainer takes only train.* and runtime.* settings."
                )
        chosen = choose(arguments.config, parse_flags(arguments.set))
        folder = train_model(Run.existing(arguments.run), arguments.name, arguments.val, chosen)
        log.info(f"Model: {folder.path}")


if __name__ == "__main__":
    main()
