"""`capro train` for a machine with no Prefect or Dask, and for `torchrun -m capro.train`."""

import argparse
from pathlib import Path

import capro

from ..pipeline.display.console import command_line, log
from ..pipeline.settings import parse_flags
from . import DEFAULT_NAME


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m capro.train", description="Train a classifier on a cleaned run."
    )
    parser.add_argument("--run", required=True, metavar="DIR", help="the run folder")
    parser.add_argument("--name", default=DEFAULT_NAME, metavar="MODEL", help="the model's name in the run")
    parser.add_argument("--val", type=Path, metavar="DATA", help="labelled images to measure on")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="one setting")
    given = parser.parse_args()
    with command_line():
        settings = parse_flags(given.set)
        folder = capro.fit(given.run, name=given.name, val=given.val, config=given.config, settings=settings)
        log.info(f"Model: {folder}")


if __name__ == "__main__":
    main()
