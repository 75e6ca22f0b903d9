"""The stage `list`: read and check the user's files. It runs before anything of the run is changed."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data import language
from ...data.classes import definitions, draft, wordnet
from ...data.classes.regrouping import regrouped
from ...data.classes.specs import ClassSpec, label_key, read_classes
from ...data.errors import CaproError, did_you_mean, some
from ...data.listing import SCHEMA, Listing, read_listing
from ...data.listing.multi_label import is_multi_label
from ...data.readers.columns import MINE
from ...data.settings import DataSettings
from ...data.tables import text_of
from ...pipeline import artifacts, tables
from ...pipeline.encoders.hub import find_model
from ...pipeline.files import digest, digest_lines, fingerprint, stamp
from ...pipeline.inputs import CLASSES
from ...pipeline.stage import Context, Counts, Job, Stage
from ..encode_captions import LANGUAGE, CaptionSettings
from ..encode_images import ImageSettings
from ..ingest import probing
from ..shared.sources import data_sources, regrouping_digest, validation_source
from ..shared.vectors import evenly, groups
from . import senses

_CAPTIONS_OF_A_CLASS, _CAPTIONS_FOR_LANGUAGE = 200, 1000
_CLASS_NAMES = "the list of classes"

log = logging.getLogger(__name__)


def _compute(context: Context) -> Counts:
    job, inputs, settings = context.job, context.job.inputs, context.settings(DataSettings)
    for flag, path in {"--classes": inputs.classes, "--val": inputs.val}.items():
        if path and not path.exists():
            raise CaproError(
                f"{path} is gone, and is needed now. Give another with {flag}, or go without: {flag} none"
            )
    listed = read_classes(inputs.classes, settings.encoding) if inputs.classes else None
    found = read_listing(*data_sources(job))
    for account in found.accounts:
        account.announce()
    _check(job, found)
    captions = _some_captions(found.rows["caption"], _CAPTIONS_FOR_LANGUAGE)
    caption_language = language.of_captions(captions, found.labels())
    classes = _classes(
        job, found, regrouped(listed or _own_classes(found, job), job.regroupings(job.run)), caption_language
    )
    if caption_language:  # Fail now, and not after the images are encoded, if its model cannot be found.
        find_model(job.settings(CaptionSettings).model_for(caption_language))
    _check_labels(found, classes, inputs.data, is_mined=settings.unlabelled == "mine")
    labels, multi_label = found.labels_among(classes), settings.multi_label
    if multi_label is None:
        multi_label = is_multi_label(np.array(pc.list_value_length(labels)), inputs.data)
    source = validation_source(job)
    validation = read_listing(source).rows if source else SCHEMA.empty_table()
    for rows, path in ((found.rows, inputs.data), (validation, inputs.val)):
        probing.stop_if_most_fail(rows, settings.max_failures, path or Path())

    columns = dict(zip(SCHEMA.names, found.rows.columns, strict=True))
    place = np.repeat(np.arange(len(found.accounts)), [account.rows for account in found.accounts])
    columns |= {
        "web_labels": found.labels_among(classes, keep_unknown=True, with_parts=True),
        "labels": found.labels_among(classes, with_parts=True),
        "keywords": columns["web_labels"],
        "place": pa.array(_names_of(inputs.places)).take(place),
        "is_trusted": place > len(inputs.more),
        "own": found.own,
    }
    context.write(tables.LISTED, columns)
    context.write(tables.LISTED_VALIDATION, validation)
    rows = [asdict(spec) | {"multi_label": multi_label} for spec in classes]
    context.write(tables.LISTED_CLASSES, pa.Table.from_pylist(rows, tables.CLASSES.schema))
    return {
        "rows": len(labels),
        "classes": len(classes),
        "images": pc.count(pc.coalesce(found.rows["file"], found.rows["url"])).as_py(),
        **({LANGUAGE: caption_language} if caption_language else {}),
    }


def _own_classes(found: Listing, job: Job) -> list[ClassSpec]:
    """Without a classes table. New images may come under a name that a person has given since."""
    given = {
        label_key(x) for change in job.regroupings(job.run) for x in change.targets if x not in change.sources
    }
    former = {label_key(x) for change in job.regroupings(job.run) for x in change.sources}
    classes = found.classes()
    is_regrouped = any(label_key(spec.name) in former for spec in classes)
    classes = [x for x in classes if not (is_regrouped and label_key(x.name) in given - former)]
    return [replace(x, synset=_only_sense(x)) if label_key(x.name) in former else x for x in classes]


def _only_sense(spec: ClassSpec) -> str | None:
    senses = wordnet.senses(spec.name)
    return spec.synset or (senses[0].id if len(senses) == 1 else None)


def _names_of(places: list[Path]) -> list[str]:
    names = [text_of(place.name) for place in places]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _fingerprints(job: Job) -> dict[str, Any]:
    """Of the user's files and their places, each under a phrase for `capro status`."""
    paths = job.inputs.by_name()
    paths[_CLASS_NAMES] = paths.pop(CLASSES)
    found = {name: path and _fingerprint(job, name, path) for name, path in paths.items()}
    return found | {
        "the place of the data": digest_lines(map(str, job.inputs.places)),
        **regrouping_digest(job),
    }


def _fingerprint(job: Job, name: str, path: Path) -> str | None:
    if path.exists():
        return _digest_of_names(job, path) if name == _CLASS_NAMES else fingerprint(path)
    # What was read of a side table that is gone still serves, until the data must be read again.
    record = job.run.record(STAGE.name)
    if record and path not in job.inputs.places and path in job.run.inputs().by_name().values():
        return record.inputs.get(name)
    raise CaproError(f"{path} does not exist. Check the path.")


def _digest_of_names(job: Job, file: Path) -> str:
    """Of all that decides which rows a class gets. Its definition and its `unlike` do not."""
    classes = read_classes(file, job.settings(DataSettings).encoding)
    return digest(
        [(spec.name, spec.synset, spec.queries, bool(spec.definition or spec.all_but)) for spec in classes]
    )


def _classes(
    job: Job, found: Listing, given: list[ClassSpec], caption_language: str | None
) -> list[ClassSpec]:
    """With their synsets. Which of them are for all the rest is worked out after a person's edits."""
    origin = str(job.inputs.classes or job.inputs.data)
    resolved = definitions.resolve(given, origin, caption_language)
    _ask_if_unclear(job, found, given, origin)
    return [replace(spec, all_but=own.all_but) for spec, own in zip(resolved, given, strict=True)]


def _check(job: Job, found: Listing) -> None:
    inputs = job.inputs
    if not found.labels() and job.settings(DataSettings).unlabelled != "mine":
        raise CaproError(
            f"{inputs.data}: no image has a label. Add a 'label' column, or class folders{MINE}."
            + found.accounts[0].hint
        )
    if not (found.labels() or found.declared or inputs.classes):
        raise CaproError(f"{inputs.data} has no labels, so name the classes to sort it into: --classes FILE.")
    if (
        found.brings("image_vector")
        and found.brings("file")
        and job.settings(ImageSettings) != ImageSettings()
    ):
        raise CaproError(
            f"{inputs.data} brings an image_embedding, so the settings of [images] cannot act.\n"
            "Remove the column, or take them back, as in --set images.model=default."
        )
    if found.brings("text_vector") and "model" not in job.settings(CaptionSettings).model_fields_set:
        raise CaproError(
            f"{inputs.data} brings a text_embedding, and the definitions must be encoded alike.\n"
            "Name the model that made it: --set captions.model=NAME."
        )


def _check_labels(found: Listing, classes: list[ClassSpec], data: Path, is_mined: bool) -> None:
    known = found.class_names(classes)
    if unknown := [label for label in found.labels() if label not in known]:
        cause = f"{some(unknown)}.{did_you_mean(unknown[0], [spec.name for spec in classes])}"
        if not known and not is_mined:
            raise CaproError(f"{data}: none of the labels is in the classes table: {cause}")
        log.warning(f"Labels that are not in the classes table are dropped: {cause}")


def _ask_if_unclear(job: Job, found: Listing, classes: list[ClassSpec], origin: str) -> None:
    """A bare noun takes its sense only if it has one, and its pictures show that."""
    bare, other_reading = set(definitions.bare_nouns(classes)), found.other_reading()
    if not (bare or other_reading):
        return
    rows, labels = artifacts.flatten(found.labels_among(classes))
    numbers = np.array(pc.index_in(labels, pa.array([spec.name for spec in classes])), np.int64)
    places = zip(classes, groups(numbers, len(classes)), strict=True)
    members = {spec.name: rows[at] for spec, at in places if spec.name in bare}
    written = found.rows["caption"].cast(pa.large_string()).combine_chunks()
    captions = {name: _some_captions(written.take(at), _CAPTIONS_OF_A_CLASS) for name, at in members.items()}
    pictured = senses.shown(job, found.rows, members)
    draft.write_if_unclear(classes, captions, pictured, other_reading, origin, job.run.path)


def _some_captions(captions: pa.Array | pa.ChunkedArray, limit: int) -> list[str]:
    """The same ones, whatever the order of the rows."""
    order = pc.sort_indices(captions)  # with nulls last
    return [captions[at].as_py() for at in order.take(evenly(pc.count(captions).as_py(), limit)).to_pylist()]


def _touched_image(job: Job) -> str | None:
    """Quicker than reading it, and a cleaning opens only that image again."""
    if job.run.fault(tables.FILES) or job.run.fault(tables.VALIDATION_ROWS):
        return None
    val = job.inputs.val
    is_val_gone = val and not val.exists()
    spared = set(job.run.read(tables.VALIDATION_ROWS, ["file"])["file"].to_pylist() if is_val_gone else ())
    for part in job.run.read_parts(tables.FILES, tables.FILES.columns):
        for file, before in zip(part["file"].to_pylist(), part["stamp"].to_pylist(), strict=True):
            if stamp(file) != before and file not in spared:
                return f"an image changed: {file}"
    return None


STAGE = Stage("list", _compute, settings=[DataSettings], outside=_fingerprints, outdated=_touched_image)
