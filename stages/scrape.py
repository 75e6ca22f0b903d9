"""The user's files, read and checked once for a job, before anything slow starts."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data import language
from ..data.classes import definitions, draft
from ..data.classes.specs import ClassSpec, read_classes
from ..data.errors import CaproError, did_you_mean, some
from ..data.listing import Listing, read_listing
from ..data.listing.multi_label import is_multi_label
from ..data.readers.columns import MINE
from ..data.settings import DataSettings
from ..pipeline import artifacts
from ..pipeline.encoders.hub import find_model
from ..pipeline.files import digest, digest_lines, fingerprint
from ..pipeline.inputs import CLASSES
from ..pipeline.stage import Job
from . import senses
from .encode_captions import CaptionSettings
from .encode_images import ImageSettings
from .numerics.vectors import evenly, groups
from .sources import data_sources, validation_source

_CAPTIONS_OF_A_CLASS, _CAPTIONS_FOR_LANGUAGE = 200, 1000
_CLASS_NAMES = "the list of classes"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scrape:
    listing: Listing
    labels: pa.ChunkedArray
    """Each row's labels that are classes."""
    validation: Listing | None
    classes: list[ClassSpec]
    multi_label: bool
    caption_language: str | None
    """The captions' language, if it is not English."""


def read(job: Job) -> Scrape:
    if "scrape" not in job.memo:
        fingerprints(job)  # first, so that a file edited from here on is stale next time
        job.memo["scrape"] = _read(job)
    return job.memo["scrape"]


def forget(job: Job) -> None:
    job.memo.pop("scrape", None)


def fingerprints(job: Job) -> dict[str, Any]:
    """Of the user's files and their places, each under a phrase for `capro status`."""
    if "fingerprints" not in job.memo:
        paths = job.inputs.by_name()
        paths[_CLASS_NAMES] = paths.pop(CLASSES)
        found = {name: path and _fingerprint(job, name, path) for name, path in paths.items()}
        job.memo["fingerprints"] = found | {
            "the place of the data": digest_lines(map(str, job.inputs.places))
        }
    return dict(job.memo["fingerprints"])


def _fingerprint(job: Job, name: str, path: Path) -> str | None:
    if path.exists():
        return _digest_of_names(job, path) if name == _CLASS_NAMES else fingerprint(path)
    # What was read of a side table that is gone still serves, until the data must be read again.
    record = job.run.record("ingest")
    if record and path not in job.inputs.places and path in job.run.inputs().by_name().values():
        return record.inputs.get(name)
    raise CaproError(f"{path} does not exist. Check the path.")


def _digest_of_names(job: Job, file: Path) -> str:
    """Of all that decides which rows a class gets. Its definition and its `unlike` do not."""
    classes = read_classes(file, job.settings(DataSettings).encoding)
    return digest(
        [(spec.name, spec.synset, spec.queries, bool(spec.definition or spec.all_but)) for spec in classes]
    )


def _read(job: Job) -> Scrape:
    inputs, settings = job.inputs, job.settings(DataSettings)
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
    origin = str(inputs.classes or inputs.data)
    captions = _some_captions(found.rows["caption"], _CAPTIONS_FOR_LANGUAGE)
    caption_language = language.of_captions(captions, found.labels())
    given = listed or found.classes()
    resolved = definitions.resolve(given, origin, caption_language)
    _ask_if_unclear(job, found, given, origin)
    classes = [replace(spec, all_but=own.all_but) for spec, own in zip(resolved, given, strict=True)]
    if caption_language:  # Fail now, and not after the images are encoded, if its model cannot be found.
        find_model(job.settings(CaptionSettings).model_for(caption_language))
    _check_labels(found, classes, inputs.data, is_mined=settings.unlabelled == "mine")
    labels, multi_label, source = found.labels_among(classes), settings.multi_label, validation_source(job)
    if multi_label is None:
        multi_label = is_multi_label(np.array(pc.list_value_length(labels)), inputs.data)
    validation = read_listing(source) if source else None
    return Scrape(found, labels, validation, classes, multi_label, caption_language)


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
