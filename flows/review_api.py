"""The part of the Python API through which a person fixes and measures a cleaned run.

As in `api`, imports stand inside the functions.
"""

import logging
from typing import TYPE_CHECKING

from .api import Settings
from .given import Given, PathLike

if TYPE_CHECKING:
    import pandas as pd

    from ..pipeline.run import Run
    from .answers import Effect

log = logging.getLogger(__name__)


def questions(
    run: PathLike, n: int = 20, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """The `id` and `label` of the `n` images whose answers would teach most."""
    from . import answers

    judged = _judged(run, config, settings)
    return answers.questions(judged, judged.read, n).to_pandas()


def correct(
    run: PathLike, corrections: Given, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """Take answers (`id`, `action`, `label`), and return each verdict that changed."""
    from . import answers

    judged = _judged(run, config, settings)
    return _changes(answers.take(judged, answers.Batch.read(judged, corrections)))


def undo(
    run: PathLike, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """Take back the last answers that were given together, and return each verdict that changed."""
    from . import answers

    return _changes(answers.take_back(_judged(run, config, settings)))


def audit(
    run: PathLike,
    n: int = 100,
    seed: int = 0,
    *,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """The `id` and `label` of a random sample of the kept labels, which the run remembers."""
    import pandas as pd

    from . import auditing
    from .config import opened

    return pd.DataFrame(auditing.draw(opened(run, config, settings), n, seed).sample, columns=["id", "label"])


def estimate(
    run: PathLike, answers: Given, *, config: PathLike | None = None, settings: Settings | None = None
) -> dict[str, float]:
    """The precision and its 95% interval, from the answers to an audit. No verdict changes."""
    from . import auditing
    from .answers import Batch, with_own_ids
    from .config import opened

    existing = opened(run, config, settings, uses=["data.encoding"])
    batch = Batch.read(existing, answers)
    answered = auditing.answered(existing, with_own_ids(existing, batch.answers), batch.origin)
    auditing.conclude(existing, answered)
    if missing := answered.right.count(None):
        log.warning(f"{missing:,} labels of the audit have no answer, which widens the interval.")
    if not answered.is_current(existing):
        log.warning("The verdicts have changed since this audit was drawn, so the estimate is out of date.")
    return answered.estimate()._asdict()


def review(
    run: PathLike,
    port: int | None = None,
    *,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> None:
    """Serve the review app on loopback until it is interrupted."""
    from .config import opened
    from .review.server import serve

    serve(opened(run, config, settings), port)


def _judged(folder: PathLike, config: PathLike | None, settings: Settings | None) -> "Run":
    from .answers import judged_pipeline
    from .config import opened

    run = opened(folder, config, settings, uses=["data.encoding"])
    judged_pipeline(run)
    return run


def _changes(effect: "Effect") -> "pd.DataFrame":
    from .answers import WAITING

    if not effect.is_applied:
        log.warning(WAITING)
    return effect.changes.to_pandas()
