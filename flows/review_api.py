"""The part of the Python API through which a person fixes and measures a cleaned run.

As in `api`, imports stand inside the functions.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.errors import CaproError
from .api import Settings
from .given import Given, PathLike

if TYPE_CHECKING:
    import pandas as pd

    from ..pipeline.run import Run
    from ..stages.feedback.audit import Of
    from ..stages.feedback.changes import Effect
    from ..stages.feedback.session import Session

log = logging.getLogger(__name__)


def questions(
    run: PathLike, n: int = 20, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """The `id` and `label` of the `n` images whose answers would teach most."""
    session = judged_session(run, config, settings)
    return _pictured(session.questions(n, session.run.read).to_pandas(), session.run)


def suggestions(
    run: PathLike, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """Labels that seem wrong, the surest first: `id`, `label`, `suggested`, `score` and `action`."""
    from . import suggesting

    with (session := judged_session(run, config, settings)).settled():
        return _pictured(suggesting.suggestions(session.run), session.run)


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


def describe(
    run: PathLike,
    name: str | None,
    definition: str | None = None,
    unlike: str | Sequence[str] | None = None,
    *,
    medium: str | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """Change what a class means, and return each verdict that changed. A `name` of None means all."""
    session = judged_session(run, config, settings)
    return _changes(session.describe(session.edits(name, definition, unlike, medium)))


def rename(
    run: PathLike, name: str, to: str, *, config: PathLike | None = None, settings: Settings | None = None
) -> "pd.DataFrame":
    """Give a class another name, and return each verdict that changed."""
    return _changes(regroup(judged_session(run, config, settings), [name], {to: None}))


def merge(
    run: PathLike,
    names: Sequence[str],
    into: str,
    *,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """Make one class of several, and return each verdict that changed."""
    if isinstance(names, str) or len(names) < 2:
        raise CaproError("A merge needs a list of at least two classes.")
    return _changes(regroup(judged_session(run, config, settings), names, {into: None}))


def split(
    run: PathLike,
    name: str,
    into: Mapping[str, str],
    *,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """Divide a class among new ones, each with its definition, and return each verdict that changed."""
    if not isinstance(into, Mapping) or len(into) < 2:
        raise CaproError("A split needs at least two new classes, each with its definition.")
    return _changes(regroup(judged_session(run, config, settings), [name], into))


def regroup(session: "Session", sources: Sequence[str], targets: Mapping[str, str | None]) -> "Effect":
    from ..stages.feedback import regroupings

    given = regroupings.checked(session.run, sources, targets)
    if len(targets) > 1:
        session.labels_described(
            given
        )  # It fails, before anything is stored, if nothing can sort the images.
    return session.describe(given)


def export_classes(
    run: PathLike, *, to: PathLike, config: PathLike | None = None, settings: Settings | None = None
) -> Path:
    """Write what the classes now mean into a new file, which serves as the next scrape's classes table."""
    from ..pipeline import tables
    from ..pipeline.files import atomic
    from ..stages.classes import specs_of
    from ..stages.feedback.edits import write_classes

    file, session = Path(to).expanduser(), judged_session(run, config, settings)
    if file.exists():
        raise CaproError(f"{file} exists. Give a new file.")
    with session.settled(), atomic(file) as partial:
        write_classes(partial, specs_of(session.run.read(tables.MEANINGS)))
    return file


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
    new: bool = False,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> "pd.DataFrame":
    """The `id` and `label` of a random sample of the kept or the dropped labels, which the run remembers.

    Without a seed it is the open sample, or else a fresh one. `extend` makes the latest one longer.
    With `new` it is of the labels that came since the last audit, and tops that up.
    """
    import pandas as pd

    from .config import opened, session_on

    session = session_on(opened(run, config, settings))
    sample = session.audit(n, seed, of, extend, new).sample
    return _pictured(
        pd.DataFrame(sample if seed is None else sample[:n], columns=["id", "label"]), session.run
    )


def estimate(
    run: PathLike, answers: Given, *, config: PathLike | None = None, settings: Settings | None = None
) -> dict[str, float]:
    """The precision, and with both kinds of audit the recall, each with its 95% interval.

    The answers decide their own images, and the figures are of the set as it then stands.
    """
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


def _pictured(rows: "pd.DataFrame", run: "Run") -> "pd.DataFrame":
    from .pictured import Pictured

    return Pictured.of(rows, run)


def _changes(effect: "Effect") -> "pd.DataFrame":
    log.log(logging.INFO if effect.is_applied else logging.WARNING, effect.describe())
    return effect.changes.to_pandas()
