"""Cleaning and training as Prefect flows with plain parameters, for `prefect deploy` and `.serve()`."""

from pathlib import Path
from typing import Any

# Prefect may load this file as a script, so it imports capro by name.
import capro
from capro.flows.prefect_flow import flow, show_classes


@flow(name="capro-clean", persist_result=False)
def clean(
    run: str,
    data: str | list[str] | None = None,
    classes: str | None = None,
    val: str | None = None,
    trusted: str | None = None,
    corrections: str | None = None,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
) -> list[str]:
    """Clean a scrape into a run folder. Each stale stage is a task."""
    ran = capro.clean(
        data,
        run=run,
        classes=classes,
        val=val,
        trusted=trusted,
        corrections=corrections,
        config=config,
        settings=settings,
    )
    show_classes(Path(run).expanduser())
    return ran


@flow(name="capro-train", persist_result=False)
def train(
    run: str,
    name: str = "default",
    val: str | None = None,
    config: str | None = None,
    settings: dict[str, Any] | None = None,
) -> str:
    """Train a classifier on a cleaned run, and return its folder."""
    return str(capro.fit(run, name=name, val=val, config=config, settings=settings))
