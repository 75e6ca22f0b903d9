"""Renaming, merging and splitting classes. Each is a change to the classes table, which is not rewritten."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from . import wordnet
from .specs import EITHER, ClassSpec


class Regrouping(BaseModel):
    """One class from one is a renaming, one from several a merge, and several from one a split."""

    sources: dict[str, str | None]
    """By name, each with its definition if a person had edited that."""
    targets: dict[str, str | None]
    """By name. Those of a split have definitions."""

    def __str__(self) -> str:
        verb = (
            "split into"
            if len(self.targets) > 1
            else "merged into"
            if len(self.sources) > 1
            else "renamed as"
        )
        return f"{' and '.join(self.sources)} {verb} {' and '.join(self.targets)}"

    def applied_to(self, classes: Sequence[ClassSpec]) -> list[ClassSpec]:
        """It does nothing to a table that has the result already."""
        parts = [spec for spec in classes if spec.name in self.sources]
        if not parts or any(x.name in self.targets and x not in parts for x in classes):
            return list(classes)
        whole = parts[0] if len(parts) == 1 else self._merged(parts)
        queries = tuple(dict.fromkeys(label for part in parts for label in (part.name, *part.queries)))
        made = [self._target(whole, name, queries) for name in self.targets]
        after = (made if spec is parts[0] else [spec] * (spec not in parts) for spec in classes)
        return [replace(spec, all_but=self._names_after(spec.all_but)) for specs in after for spec in specs]

    def _target(self, whole: ClassSpec, name: str, queries: tuple[str, ...]) -> ClassSpec:
        if definition := self.targets[name]:
            is_sense = wordnet.is_synset(definition)
            return replace(
                whole,
                name=name,
                queries=queries,
                synset=definition if is_sense else None,
                definition=None if is_sense else definition,
            )
        # A bare name was all that its class meant, and the new one may mean something else.
        is_bare = not (whole.synset or whole.definition or whole.all_but)
        return replace(
            whole, name=name, queries=queries, definition=whole.name if is_bare else whole.definition
        )

    def _merged(self, parts: Sequence[ClassSpec]) -> ClassSpec:
        def words(spec: ClassSpec) -> str:
            text = self.sources[spec.name] or spec.definition or spec.synset or spec.name
            text = wordnet.sense(text).definition if wordnet.is_synset(text) else text
            return text if EITHER in text else f"{spec.name}: {text.removeprefix(f'{spec.name}: ')}"

        media = {part.medium for part in parts}
        return ClassSpec(
            "",
            definition=EITHER.join(map(words, parts)),
            unlike=tuple(x for x in parts[0].unlike if all(x in part.unlike for part in parts)),
            medium=media.pop() if len(media) == 1 else None,
            all_but=next((part.all_but for part in parts if part.all_but), ()),
        )

    def _names_after(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(x for name in names for x in (self.targets if name in self.sources else [name]))
        )


def regrouped(classes: Sequence[ClassSpec], changes: Sequence[Regrouping]) -> list[ClassSpec]:
    for change in changes:
        classes = change.applied_to(classes)
    return list(classes)
