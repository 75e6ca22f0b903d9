"""Is it the thing itself, or a drawing, a poster, a package, a toy or a dish of it?"""

import numpy as np
from scipy.special import expit, logsumexp

from ..class_stats import ClassStats
from ..inputs import Features
from ..prompts import FORMS


def extract(stats: ClassStats) -> Features:
    """The closest form has features of its own, which also serve a form that the weights have not met."""
    most, close = stats.params.decisive, stats.params.close
    own, any_subject = (
        stats.over_own_forms.clip(-most, close),
        stats.gap(stats.over_any_forms).clip(min=-most),
    )
    defined = stats.smoothed((stats.over_own_forms + stats.definition_over_forms).clip(-most, 0))
    by_form = {
        "own": stats.smoothed(own),
        "any": stats.smoothed(any_subject.clip(max=0)),
        "defined": defined,
        "in_class": _foreign_to_class(stats),
    }
    return {
        "closest_own": own.min(axis=1),
        "closest_any": -logsumexp(-any_subject, axis=1),
        "closest_defined": defined.min(axis=1),
        "closest_in_class": by_form["in_class"].min(axis=1),
        **{f"{x}_{form}": each[:, place] for x, each in by_form.items() for place, form in enumerate(FORMS)},
    }


def _foreign_to_class(stats: ClassStats) -> np.ndarray:
    """N x F: how much better the class's images in a form fit once it is named, for the images that have it.

    "A dish made with lasagna" fits no better than "lasagna" does, so a dish is not foreign to that class.
    """
    has_form = expit(-stats.over_any_forms - stats.params.close)
    weights = has_form[stats.sample]
    margin = (weights * stats.over_own_forms[stats.sample]).sum(axis=0) / (weights.sum(axis=0) + 1)
    return has_form * (margin + 1).clip(-stats.params.decisive, 0)


def clearest(stats: ClassStats) -> Features:
    """The form that each image has most clearly in the three ways of asking, and by how many logits."""
    evidence = -(stats.over_own_forms + stats.over_any_forms + stats.definition_over_forms) / 3
    return {"form": evidence.argmax(axis=1), "form_evidence": np.max(evidence, axis=1)}
