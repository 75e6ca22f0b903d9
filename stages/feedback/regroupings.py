"""`rename`, `merge` and `split` as actions in the history."""

from collections.abc import Mapping, Sequence

from ...data.classes.regrouping import Regrouping
from ...data.classes.specs import label_key
from ...data.errors import CaproError, did_you_mean
from ...pipeline import tables
from ...pipeline.run import Run
from ..classes import specs_of
from . import edits
from .answer import REGROUP, Answer, ClassNames
from .store import Store


def checked(run: Run, sources: Sequence[str], targets: Mapping[str, str | None]) -> list[Answer]:
    classes = specs_of(run.read(tables.MEANINGS))
    names = ClassNames(spec.name for spec in classes)
    for name in (name for name in sources if names.find(name) is None):
        raise CaproError(f"'{name}' is not one of the classes.{did_you_mean(name, names.all)}")
    found = list(dict.fromkeys(str(names.find(name)) for name in sources))
    taken = {key for spec in classes if spec.name not in found for key in spec.keys}
    wanted = {" ".join(name.split()): text and " ".join(text.split()) for name, text in targets.items()}
    for name, text in wanted.items():
        if not name or "|" in name or not name.isprintable() or len(name) > edits.MOST_LETTERS:
            raise CaproError(f"{name!a} cannot name a class. Use plain text without '|'.")
        if label_key(name) in taken:
            raise CaproError(
                f"'{name}' stands for another class. Choose another name, or merge with that class too."
            )
        if len(wanted) > 1 and not text:
            raise CaproError(f"A split needs a definition for each part, and '{name}' has none.")
        edits.checked(names, found[0], text or "", None)
    if len({label_key(name) for name in wanted}) < len(targets) or found == list(wanted):
        raise CaproError("The new names must differ from each other, and from the old one.")
    edited = {row["label"]: row["definition"] for row in run.read(tables.EDITS).to_pylist()}
    change = Regrouping(sources={name: edited.get(name) for name in found}, targets=wanted)
    return [Answer("", REGROUP, found[0], text=change.model_dump_json())]


def standing(run: Run) -> list[Regrouping]:
    return [Regrouping.model_validate_json(x.text) for x in Store(run).edits() if x.action == REGROUP]
