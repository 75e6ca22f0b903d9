"""All that the judge is told of a set."""

from dataclasses import dataclass

import numpy as np

from .inputs import Captions, Pairs
from .sight import Sight
from .views import Views


@dataclass(frozen=True)
class Case:
    pairs: Pairs
    captions: Captions
    views: Views
    """Of the image encoder's vectors alone."""
    looks: np.ndarray
    """A short vector for each image, from the image encoder and sight together."""
    sight: Sight | None
    top_k: int
    multi_label: bool = False
