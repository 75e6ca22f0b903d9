"""The part of the Python API through which a person fixes and measures a cleaned run.

As in `api`, imports stand inside the functions.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from ..data.corrections import Correction
    from ..pipeline.run import Run
    from .answers import Effect

log = logging.getLogger(__name__)


def questions(run: str | Path, n: int = 20) -> "pd.DataFrame":
    """The `id` and `label` of the `n` images whose answers would teach most."""
    from . import answers

    judged = _judged(run)
    return answers.questions(judged, judged.read, n).to_pandas()


def correct(run: str | Path, corrections: "str | Path | pd.DataFrame") -> "pd.DataFrame":
    """Take answers (`id`, `action`, `label`), and return each verdict that changed."""
    from . import answers

    judged = _judged(run)
    given, origin = _read(judged, corrections)
    if not given:
        log.warning(f"{origin}: no row has an action, so nothing was stored.")
    return _changes(answers.give(judged, answers.checked(given, judged.read, origin)))


def undo(run: str | Path) -> "pd.DataFrame":
    """Take back the last answers that were given together, and return each verdict that changed."""
    from . import answers

    return _changes(answers.take_back(_judged(run)))


def audit(run: str | Path, n: int = 100, seed: int = 0) -> "pd.DataFrame":
    """The `id` and `label` of a random sample of the kept labels, which the run remembers."""
    import pandas as pd

    from ..pipeline.run import Run
    from . import auditing

    return pd.DataFrame(auditing.draw(Run.existing(run), n, seed).sample, columns=["id", "label"])


def estimate(run: str | Path, answers: "str | Path | pd.DataFrame") -> dict[str, float]:
    """The precision and its 95% interval, from the answers to an audit. No verdict changes."""
    from ..pipeline.run import Run
    from . import auditing

    existing = Run.existing(run)
    answered = auditing.answered(existing, *_read(existing, answers))
    auditing.conclude(existing, answered)
    if missing := answered.right.count(None):
        log.warning(f"{missing:,} labels of the audit have no answer, which widens the interval.")
    if not answered.is_current(existing):
        log.warning("The verdicts have changed since this audit was drawn, so the estimate is out of date.")
    return answered.estimate()._asdict()


def review(run: str | Path, port: int | None = None) -> None:
    """Serve the review app on loopback until it is interrupted."""
    from ..pipeline.run import Run
    from .review.server import serve

    serve(Run.existing(run), port)


def _judged(folder: str | Path) -> "Run":
    from ..pipeline.run import Run
    from .answers import judged_pipeline

    run = Run.existing(folder)
    judged_pipeline(run)
    return run


def _read(run: "Run", source: "str | Path | pd.DataFrame") -> "tuple[list[Correction], Path]":
    from ..data.corrections import open_corrections, read_corrections
    from ..data.settings import DataSettings
    from ..pipeline.settings import build

    table = open_corrections(source, build(DataSettings, run.settings()).encoding)
    return read_corrections(table), table.path


def _changes(effect: "Effect") -> "pd.DataFrame":
    from .answers import WAITING

    if not effect.is_applied:
        log.warning(WAITING)
    return effect.changes.to_pandas()
