"""The part of the Python API through which a person fixes and measures a cleaned run.

As in `api`, imports stand inside the functions.
"""

import logging
from typing import TYPE_CHECKING

from .api import Settings
from .given import Given, PathLike

if TYPE_CHECKING:
    import pandas as pd

    from ..stages.feedback.audits import Of
    from ..stages.feedback.changes import Effect
    from ..stages.feedback.session import Session

log = logging.getLogger(__name__)


def questions(
    run: PathLike, n: int = 20, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """The `id` and `label` of the `n` images whose answers would teach most."""
    session = judged_session(run, config, settings)
    return session.questions(n, session.run.read).to_pandas()


def correct(
    run: PathLike,
    corrections: Given,
    spread: bool = True,
    *,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """Take answers (`id`, `action`, `label`), and return each verdict that changed.

    Without `spread`, only the images that they name change.
    """
    return _changes(judged_session(run, config, settings).correct(corrections, spread))


def undo(
    run: PathLike, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """Take back the last answers that were given together, and return each verdict that changed."""
    return _changes(judged_session(run, config, settings).undo())


def redo(
    run: PathLike, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """Give again the answers that were last taken back, and return each verdict that changed."""
    return _changes(judged_session(run, config, settings).redo())


def audit(
    run: PathLike,
    n: int = 100,
    seed: int | None = None,
    of: "Of" = "kept",
    *,
    extend: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """The `id` and `label` of a random sample of the kept or the dropped labels, which the run remembers.

    Without a seed it is the open sample, or else a fresh one. `extend` makes the latest one longer.
    """
    import pandas as pd

    from .config import opened, session_on

    drawn = session_on(opened(run, config, settings)).audit(n, seed, of, extend)
    return pd.DataFrame(drawn.sample if seed is None else drawn.sample[:n], columns=["id", "label"])


def estimate(
    run: PathLike, answers: Given, *, config: PathLike | None = None, settings: Settings | None = None
) -> dict[str, float]:
    """The precision, and with both kinds of audit the recall, each with its 95% interval."""
    from .config import opened, session_on

    return session_on(opened(run, config, settings, uses=["data.encoding"])).estimate(answers)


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


def judged_session(run: PathLike, config: PathLike | None, settings: Settings | None) -> "Session":
    from .config import opened, session_on

    session = session_on(opened(run, config, settings, uses=["data.encoding"]))
    session.require_judge()
    return session


def _changes(effect: "Effect") -> "pd.DataFrame":
    log.log(logging.INFO if effect.is_applied else logging.WARNING, effect.describe())
    return effect.changes.to_pandas()
