"""Which of its name's senses a class's pictures show, for the draft of a classes table."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from ...data.classes import wordnet
from ...data.classes.draft import Pictured, Seen
from ...data.classes.wordnet import Sense
from ...data.errors import CaproError
from ...data.images.locations import LOCATION_COLUMNS, BadImage, Location, content_hash, locations_of
from ...pipeline.run import Run
from ...pipeline.stage import Job
from ..judge.params import PARAMS
from ..shared.vectors import evenly
from ..sight.settings import SightSettings
from ..sight.viewer import Viewer

_MOST_IMAGES, _MOST_OF_A_CLASS, _FEWEST_OF_A_CLASS = 2000, 16, 4

log = logging.getLogger(__name__)


def shown(job: Job, rows: pa.Table, members: Mapping[str, np.ndarray]) -> Pictured:
    """What the pictures say of each sense of each name. `members` has its places in `rows`.

    It leaves out a name whose pictures were not looked at.
    """
    from ..judge.prompts import THINGS

    settings = job.settings(SightSettings)
    pictures = _sample(rows, members) if settings.is_on and members else {}
    if not pictures:
        return {}
    texts = {name: list(map(_text, wordnet.senses(name))) for name in pictures}
    try:
        with _cache(job.run) as cache:
            viewer = Viewer(settings, cache, job.runtime)
            images = viewer.images(pa.concat_tables(pictures.values()))
            viewer.texts([*THINGS, *(text for own in texts.values() for text in own)])  # in full batches
            things = viewer.texts(THINGS)
            meanings = {name: viewer.texts(own) for name, own in texts.items()}
    except CaproError as error:
        log.warning(f"The senses are ranked without the pictures. {error}")
        return {}
    ends = np.cumsum([len(own) for own in pictures.values()])
    return {
        name: dict(zip(wordnet.senses(name), _seen(own, meanings[name], things), strict=True))
        for name, own in zip(pictures, np.split(images, ends[:-1]), strict=True)
        if own.any()
    }


def _text(sense: Sense) -> str:
    """Without the name, which all the senses share, and which would drown what tells them apart."""
    return f"a photo of {sense.definition.lower()}"


def _seen(images: np.ndarray, meanings: np.ndarray, things: np.ndarray) -> list[Seen]:
    """Each image divides a vote among the meanings. One is shown if it rivals the everyday things on some."""
    images = images[images.any(axis=1)]
    logits = images @ meanings.T
    votes = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares = (votes / votes.sum(axis=1, keepdims=True)).mean(axis=0)
    margins = np.quantile(logits - (images @ things.T).max(axis=1, keepdims=True), 1 - PARAMS.seed_share, 0)
    return list(map(Seen, shares.tolist(), (margins > -PARAMS.close).tolist()))


def _sample(rows: pa.Table, members: Mapping[str, np.ndarray]) -> dict[str, pa.Table]:
    """Some images of each class, as `Viewer` takes them. Of very many classes, only the first have any."""
    names = sorted(members)[: _MOST_IMAGES // _FEWEST_OF_A_CLASS]
    count = min(_MOST_IMAGES // len(names), _MOST_OF_A_CLASS)
    located, found = rows.select(["image", *LOCATION_COLUMNS]).combine_chunks(), {}
    for name in names:
        own = located.take(members[name])
        own = own.filter(own["file"].is_valid()).sort_by("image")
        own = own.take(evenly(len(own), count))
        own = own.append_column("content", pa.array(map(_content, locations_of(own)), pa.string()))
        found[name] = own.filter(own["content"].is_valid())
    return {name: own for name, own in found.items() if len(own)}


def _content(location: Location) -> str | None:
    try:
        return content_hash(location.read())
    except BadImage:
        return None


@contextmanager
def _cache(run: Run) -> Iterator[Path]:
    """A folder that holds a cache, and is not yet a run, would be refused as one."""
    if run.exists():
        yield run.cache("sight")
    else:
        with TemporaryDirectory(prefix=".sight-", dir=run.path) as folder:
            yield Path(folder)
