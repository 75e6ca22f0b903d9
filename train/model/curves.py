"""A training's figures by epoch: as a table, as TensorBoard events, and as a picture."""

import io
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ...pipeline import artifacts

History = list[dict[str, Any]]

_LOSSES = ("classification", "auxiliary", "reconstruction", "instance", "prototype", "reference")


def store(folder: Path, history: History) -> None:
    """After each epoch. The events are in one file, which only grows, so TensorBoard can follow it."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    names = dict.fromkeys(name for epoch in history for name in epoch)
    table = pa.table({name: [epoch.get(name) for epoch in history] for name in names})
    artifacts.write_table(folder / "metrics.parquet", table)

    (folder / "tensorboard").mkdir(exist_ok=True)
    writer, seconds = RecordWriter(str(folder / "tensorboard" / "events.out.tfevents.capro")), 0
    for epoch in history:
        seconds += epoch["seconds"]
        for name, value in epoch.items():
            if isinstance(value, float):
                event = Event(step=epoch["epoch"], wall_time=seconds, summary=scalar(name, value))
                writer.write(event.SerializeToString())
    writer.close()


def plots(history: History) -> dict[str, bytes]:
    """A PNG file for each title. Apart, they can stand under each other on a narrow page."""
    panels = {
        "Losses": list(_LOSSES),
        "Share of labels that noise removal changed": ["relabelled", "set_aside"],
        "Validation": [name for name in history[-1] if name.startswith("val_")],
        "Held-out web labels": [name for name in history[-1] if name.startswith("held_out_")],
    }
    return {title: _plot(history, title, names) for title, names in panels.items() if names}


def side_by_side(pictures: Iterable[bytes]) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(Image.open(io.BytesIO(picture))) for picture in pictures]))


def _plot(history: History, title: str, names: list[str]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.2, 3.2))
    figure.subplots_adjust(left=0.16, bottom=0.15, right=0.97, top=0.9)
    axes, epochs = figure.subplots(), [row["epoch"] for row in history]
    for name in names:
        if any(name in row for row in history):
            words = name.removeprefix("val_").removeprefix("held_out_").replace("_", " ")
            axes.plot(epochs, [row.get(name, np.nan) for row in history], marker=".", label=words)
    for before, after in pairwise(history):
        if before["phase"] != after["phase"]:
            axes.axvline(before["epoch"] + 0.5, color="0.75", linestyle=":")
    axes.set_title(title, fontsize=10, loc="left")
    axes.set_xlabel("epoch")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=120)
    return buffer.getvalue()
