"""How well an image fits the words of its class."""

import numpy as np

from ..class_stats import ClassStats
from ..inputs import Features


def extract(stats: ClassStats) -> Features:
    most, genus, count = stats.params.decisive, stats.wording.genus, len(stats.fit)
    # Does the name add anything? Another firm's logo fits "the logo of the company" as well as with it.
    by_name = stats.fit - stats.logits([genus])[:, 0] if genus else np.full(count, np.nan)
    return {
        "class": stats.gap(stats.vectors @ stats.texts.mean(stats.wording.meanings)).clip(-most, most),
        "definition": stats.gap(stats.defined).clip(-most, most),
        "name_and_definition": stats.gap(stats.full).clip(-most, most),
        "over_things": stats.over_things.clip(-most, 0),
        "over_things_gap": stats.gap(stats.over_things).clip(-most, most),
        "over_genus": by_name.clip(-most, most),
        "over_genus_gap": stats.gap(by_name).clip(-most, most),
        "has_no_genus": np.full(count, genus is None),
        **_over_cousins(stats),
    }


def _over_cousins(stats: ClassStats) -> Features:
    if not stats.wording.cousins:
        return {}
    logits, most = stats.logits(stats.wording.beside_cousins), stats.params.decisive
    return {"over_cousins_gap": stats.gap(logits[:, 0] - logits[:, 1:].max(axis=1)).clip(-most, 0)}


def class_signs(stats: ClassStats) -> dict[str, float]:
    """How well the model knows the class. Where it reads a name off the picture, fits are high and uneven."""
    genus, most = stats.wording.genus, stats.params.decisive
    by_name = stats.of_seeds(stats.fit - stats.logits([genus])[:, 0]) if genus else np.nan
    return {
        "name_unknown": float(np.clip(stats.params.close - by_name, 0, most)),
        "over_things": float(np.clip(stats.of_seeds(stats.over_things), -most, most)),
        "fit_spread": float(stats.fit[stats.sample].std()),
    }
