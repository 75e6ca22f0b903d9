"""Measuring a run's precision: a random sample, a person's word on it, and the estimate."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ..data import corrections
from ..data.corrections import Correction
from ..data.errors import CaproError, some
from ..pipeline import tables
from ..pipeline.files import InUse
from ..pipeline.run import Run
from ..stages.verdict import audits
from ..stages.verdict.audits import Audit
from . import answers, notices


def draw(run: Run, count: int, seed: int) -> Audit:
    if count < 1 or seed < 0:
        raise CaproError("An audit needs a size of at least 1, and a seed that is not negative.")
    with answers.settled(run):
        return audits.draw(run, count, seed)


def answered(run: Run, given: Sequence[Correction], origin: object) -> Audit:
    """The newest audit whose sample holds all these answers, with them filled in."""
    classes = run.read(tables.CLASSES, ["name", "multi_label"])
    actions = defaultdict(list)
    for answer in corrections.with_known_classes(given, classes["name"].to_pylist(), origin):
        actions[answer.id].append((answer.action, answer.label))

    audit = _sample_with(run, list(actions), origin)
    shown = defaultdict(list)
    for id_, label in audit.sample:
        shown[id_].append(label)
    multi_label = classes["multi_label"][0].as_py()
    belongs = {id_: corrections.decide(actions[id_], shown[id_], multi_label) for id_ in shown}
    audit.right = [belongs[id_].get(label) for id_, label in audit.sample]
    return audit


def conclude(run: Run, audit: Audit) -> None:
    audits.conclude(run, audit)
    with suppress(InUse), run.lock(patience=1):  # A cleaning renews the notice itself.
        notices.renew(run)


def _sample_with(run: Run, ids: Sequence[str], origin: object) -> Audit:
    drawn = audits.newest_first(run)
    if not drawn:
        raise CaproError(
            f"No audit has been drawn. Draw one first: capro audit --run {run.path} --to audit.csv"
        )
    strangers = [sorted(set(ids) - {id_ for id_, _ in audit.sample}) for audit in drawn]
    if all(strangers):
        raise CaproError(
            f"{origin}: the audit's sample does not have {some(strangers[0])}. Images that a person chose "
            "cannot measure precision. Give those to `capro correct`, and answer the sample here."
        )
    return drawn[strangers.index([])]
