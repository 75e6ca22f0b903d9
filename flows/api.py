"""The Python API. Each function does what the command of its name does, and raises `CaproError`.

Imports stand inside the functions, so that `import capro` loads nothing that a caller does not use.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..data.errors import CaproError, did_you_mean, some
from ..train import DEFAULT_NAME
from .given import Given, PathLike, as_file, as_places, as_side_file

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from ..data.classes.wordnet import Sense
    from ..pipeline.runner import StageStatus
    from ..pipeline.runtime import RuntimeSettings
    from ..train.model.classifier import Classifier
    from ..train.model.heldout import HeldOut
    from ..train.model.prediction import Evaluation
    from .comparing import Comparison
    from .inspection import Inspection

Settings = Mapping[str, Any]
"""Values under names such as `match.top_k`."""


def clean(
    data: Given | Sequence[Given] | None = None,
    *,
    run: PathLike,
    classes: Given | None = None,
    val: Given | None = None,
    trusted: Given | None = None,
    corrections: Given | None = None,
    until: str | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> list[str]:
    """Clean `data`, one place or several, into the folder `run`, and return the stages that had to run."""
    from .cleaning import update

    return update(
        run,
        [] if data is None else as_places(data, run),
        as_side_file(classes, "classes", run),
        as_side_file(val, "val", run),
        corrections,
        trusted=as_side_file(trusted, "trusted", run),
        target=until,
        config=config,
        settings=settings,
    )


def inspect(
    data: Given | Sequence[Given],
    *,
    classes: Given | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "Inspection":
    """What a cleaning would read of `data`, and what it would leave out."""
    from ..data.settings import DataSettings
    from ..pipeline.settings import build, choose, merge
    from . import inspection
    from .config import sections

    chosen = choose(config, settings)
    sections(chosen)
    table = None if classes is None else as_file(classes, "classes")
    return inspection.inspect(as_places(data), table, build(DataSettings, merge(chosen)))


def run_stage(
    name: str,
    *,
    run: PathLike,
    force: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> list[str]:
    """Run one stage if it is stale or forced, after any stale stage that it reads from."""
    from ..pipeline.run import Run
    from .cleaning import update

    return update(Run.existing(run).path, target=name, force=force, config=config, settings=settings)


def status(
    run: PathLike, *, config: PathLike | None = None, settings: Settings | None = None
) -> "list[StageStatus]":
    """Each stage's `name`, whether it is `fresh` (with any further settings), and if not, `why_stale`."""
    from ..pipeline.settings import choose
    from .config import existing, remembered_pipeline

    return remembered_pipeline(replace(existing(run), overrides=choose(config, settings))).status()


def show(
    name: str, *, run: PathLike, config: PathLike | None = None, settings: Settings | None = None
) -> dict[str, Path]:
    """The Parquet files of a stage, or the one that `manifest`, `labels` or `STAGE/TABLE` names."""
    from ..pipeline import tables
    from .config import opened, remembered_pipeline

    pipeline = remembered_pipeline(opened(run, config, settings))
    published = {table.name: str(table) for table in tables.ALL if table.is_published}
    name = name.removesuffix(".parquet")
    owner, _, wanted = published.get(name, name).partition("/")
    existing, record = pipeline.job.run, pipeline.job.run.record(pipeline.stage(owner).name)
    if record is None:
        raise CaproError(f"The stage '{owner}' has not run. Run: capro stage {owner} --run {run}")
    stored = {t.name: t for t in tables.ALL if t.stage == owner and t.file_name in record.files}
    if wanted and wanted not in stored:
        raise CaproError(
            f"'{owner}' has no table '{wanted}', only {some(list(stored))}.{did_you_mean(wanted, stored)}"
        )
    shown = [stored[wanted]] if wanted else list(stored.values())
    if fault := next(filter(None, map(existing.fault, shown)), None):
        raise CaproError(f"{owner}: {fault}. Run: capro stage {owner} --run {run}")
    return {table.name: existing.file(table) for table in shown}


def fit(
    run: PathLike,
    *,
    name: str = DEFAULT_NAME,
    val: Given | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> Path:
    """Train a model on a cleaned run, as `capro train` does, and return its folder."""
    from ..pipeline.settings import choose
    from ..train.loop.launch import train_model
    from .config import opened, remembered_pipeline
    from .models import guidance

    pipeline = remembered_pipeline(opened(run, config, settings, uses=["train"]))
    validation = None if val is None else as_file(val, "val", None if isinstance(val, PathLike) else run)
    guide = partial(guidance, pipeline.job.run)
    return train_model(pipeline, name, validation, choose(config, settings), guide).path


def load_model(model: PathLike) -> "Classifier":
    """A model folder as a `torch.nn.Module`, with its `transform`, `classes` and `predict`."""
    from ..train.model.classifier import Classifier

    return Classifier(model)


def export_model(
    model: PathLike, *, to: PathLike, format: Literal["onnx", "hub"] = "onnx", int8: bool = False
) -> Path:
    """Write a model into the new folder `to`, for use where capro's run is not, and return that folder."""
    from ..train.model import shipping
    from .models import images_to_check

    folder = Path(model).expanduser()
    return shipping.export(folder, Path(to), format, int8, images_to_check(folder))


def predict(
    data: Given,
    *,
    model: PathLike,
    to: PathLike | None = None,
    gallery: PathLike | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """One row for each input row. With `to` they stream into that file, and return without `scores`."""
    return predictions(data, model, to, gallery, config, settings).to_pandas()


def predictions(
    data: Given,
    model: PathLike,
    to: PathLike | None,
    gallery: PathLike | None,
    config: PathLike | None,
    settings: Settings | None,
) -> "pa.Table":
    """The command's `predict`, which needs no DataFrame."""
    import pyarrow as pa

    from ..train.model import prediction

    file, page = (None if path is None else Path(path).expanduser() for path in (to, gallery))
    if file:
        prediction.check_destination(file)
    classifier, images, runtime = _trial(data, model, config, settings)
    parts = prediction.predict(classifier, images, runtime, page)
    return prediction.write(file, parts, classifier.classes) if file else pa.concat_tables(parts)


def evaluate(
    data: Given,
    *,
    model: PathLike,
    include_seen: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> dict[str, float]:
    """The metrics on labelled data. Images that the model learned from count only with `include_seen`."""
    return evaluation(data, model, include_seen, config, settings).figures


def evaluation(
    data: Given, model: PathLike, include_seen: bool, config: PathLike | None, settings: Settings | None
) -> "Evaluation":
    """The command's `evaluate`, which shows more than the figures."""
    from ..train.model import prediction
    from ..train.model.folder import ModelFolder

    folder = ModelFolder(Path(model).expanduser())
    return prediction.evaluate(folder, *_trial(data, model, config, settings), include_seen)


def compare(
    a: PathLike,
    b: PathLike,
    data: Given | None = None,
    *,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """Of two runs, the verdicts that differ. Of two models, their figures by class."""
    import pandas as pd

    found = comparison(a, b, data, config, settings)
    return found if isinstance(found, pd.DataFrame) else found.by_class()


def comparison(
    a: PathLike, b: PathLike, data: Given | None, config: PathLike | None, settings: Settings | None
) -> "pd.DataFrame | Comparison":
    """The command's `compare`."""
    from ..pipeline.run import Run
    from . import comparing
    from .config import opened, remembered_pipeline

    folders = [Path(folder).expanduser() for folder in (a, b)]
    if not any(are_runs := [Run.at(folder).exists() for folder in folders]):
        if data is None:
            return comparing.out_of_fold(folders)
        return comparing.on_data(folders, *_trial(data, b, config, settings)[1:])
    if not all(are_runs) or data is not None:
        raise CaproError(
            "Give two runs, or two models and perhaps labelled data. A model lies in RUN/models."
        )
    from ..pipeline import tables

    runs = [opened(folder, config, settings) for folder in folders]
    for run in runs:
        remembered_pipeline(run).require([tables.LABELS], by_inputs=False)
    return comparing.of_runs(*runs)


def export(
    run: PathLike,
    *,
    to: PathLike,
    format: Literal["imagefolder", "webdataset", "parquet", "csv", "fiftyone"],
    split: str | Sequence[float] | None = None,
    seed: int = 0,
    group_by: str | None = None,
    max_per_class: int | None = None,
    balance: bool = False,
    link: bool = False,
    keep_names: bool = False,
    keep_urls: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> int:
    """Write the kept and relabelled images into the new folder or URL `to`, and return their number."""
    from .config import opened, remembered_pipeline
    from .export import Options, export_run

    options = Options(format, split, seed, group_by, max_per_class, balance, link, keep_names, keep_urls)
    return export_run(remembered_pipeline(opened(run, config, settings)), os.fspath(to), options)


def senses(word: str) -> "list[Sense]":
    """WordNet's noun senses of a word, each with its `id`, `name`, `lemmas` and `definition`."""
    from ..data.classes import wordnet

    return wordnet.senses(word)


def _trial(
    data: Given, model: PathLike, config: PathLike | None, settings: Settings | None
) -> "tuple[Classifier, HeldOut, RuntimeSettings]":
    from ..data.fetching import FetchSettings
    from ..data.settings import DataSettings
    from ..pipeline.run import Run
    from ..pipeline.runtime import RuntimeSettings
    from ..pipeline.settings import build, choose, merge
    from ..train.model.folder import ModelFolder
    from ..train.model.heldout import HeldOut
    from . import migration
    from .config import refuse_unused

    model = Path(model).expanduser()
    chosen, card = choose(config, settings), ModelFolder(model).finished_card()
    in_force = migration.viewed(Run(model.resolve().parent.parent)).settings() if chosen else {}
    refuse_unused(chosen, in_force | {"train": card.chosen}, uses=["data", "fetch"])
    merged = merge({"data": card.reading}, chosen)
    reading = build(DataSettings, merged).inheriting(card.reading.keys() - chosen.get("data", {}).keys())
    held_out = HeldOut.read(as_file(data, "data"), reading, card.classes, build(FetchSettings, merged))
    return load_model(model), held_out, build(RuntimeSettings, merged)
