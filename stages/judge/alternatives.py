"""A class with several alternatives, as a merge makes, is measured as that many classes."""

from dataclasses import replace

import numpy as np

from ..shared.copies import first_by
from ..shared.sorting import nearest_classes
from .extractor import FeatureTable
from .inputs import JudgeInputs, Pairs
from .prompts import Texts


def apart(inputs: JudgeInputs) -> tuple[JudgeInputs, np.ndarray]:
    """With a further class for each further alternative, and for each class the one that it is part of."""
    pairs, sight = inputs.pairs, inputs.sight
    whole = list(range(pairs.classes))
    if not sight or not any(wording.alternatives for wording in sight.texts.wordings):
        return inputs, np.array(whole)
    wordings = [(x.alternatives or [x])[0] for x in sight.texts.wordings]
    for number, wording in enumerate(sight.texts.wordings):
        wordings += wording.alternatives[1:]
        whole += [number] * len(wording.alternatives[1:])
    texts, owner, label = Texts(wordings, sight.texts.encode), np.array(whole), pairs.label.copy()
    for merged in np.unique(owner[pairs.classes :]):
        parts, images = np.flatnonzero(owner == merged), pairs.image[at := pairs.members[merged]]
        examples = [images[:0]] * len(parts)
        label[at] = parts[
            nearest_classes(sight.vectors, images, sight.vectors[images], texts.classes[parts], examples)
        ]
    all_but = {
        rest: np.flatnonzero(np.isin(owner, others)).tolist() for rest, others in inputs.all_but.items()
    }
    divided = Pairs(pairs.image, label, len(owner))
    return replace(inputs, pairs=divided, sight=replace(sight, texts=texts), all_but=all_but), owner


def together(table: FeatureTable, owner: np.ndarray) -> FeatureTable:
    """Under the whole classes. Of two pairs that become one, the label that the image came with stays."""
    pairs = Pairs(table.pairs.image, owner[table.pairs.label], owner.max() + 1)
    same = np.unique(pairs.image * pairs.classes + pairs.label, return_inverse=True)[1]
    stays = first_by(same, -np.arange(len(pairs))) == np.arange(len(pairs))
    return FeatureTable(
        pairs[stays], {name: x[stays] for name, x in table.columns.items()}, table.multi_label
    )
