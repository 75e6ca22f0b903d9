"""Whether a scrape is multi-label, or only has a few images that two keywords found."""

import numpy as np

from ..errors import CaproError

_STRAY_SHARE = 0.05
"""Up to this share of the labelled rows have several labels in a scrape with one class an image."""
_CLEAR_SHARE = 0.1
_CHANCE = 0.1
"""The level of the binomial test, which keeps a few rows of a small scrape from deciding."""


def is_multi_label(label_counts: np.ndarray, origin: object) -> bool:
    """`label_counts` has the number of known labels of each row. Data that could be either is refused."""
    several, labelled = _tally(label_counts)
    if several <= _STRAY_SHARE * labelled:
        return False
    if has_several_labels(label_counts):
        return True
    raise CaproError(
        f"{origin}: {several:,} of {labelled:,} labelled rows have several labels, which is too few to tell "
        "whether an image may belong to several classes.\n"
        "If it may, --set data.multi_label=true. If those images were only found under several keywords, "
        "--set data.multi_label=false."
    )


def has_several_labels(label_counts: np.ndarray) -> bool:
    """Whether the rows with several labels are plainly too many to be strays."""
    from scipy.special import bdtrc

    several, labelled = _tally(label_counts)
    if not several or several / labelled < _CLEAR_SHARE:
        return False
    return bool(bdtrc(several - 1, labelled, _STRAY_SHARE) <= _CHANCE)


def _tally(label_counts: np.ndarray) -> tuple[int, int]:
    return int(np.count_nonzero(label_counts > 1)), int(np.count_nonzero(label_counts))
