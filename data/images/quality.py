"""How sharp, bright and varied a picture is. Each is measured at one size, so a large file gains nothing."""

import numpy as np
from PIL import Image, ImageOps

MEASURES = ("sharpness", "brightness", "contrast")
_SIDE = 128


def measure(image: Image.Image) -> dict[str, float]:
    """Each from 0 to 1."""
    if min(image.size) > _SIDE:
        image = ImageOps.cover(image, (_SIDE, _SIDE), Image.Resampling.BILINEAR)
    darkest, brightest = np.array(image.getextrema()).T
    grey = np.asarray(image.convert("L"), np.int16)
    across, down = (np.abs(np.diff(grey, 2, axis)).ravel() for axis in (1, 0))
    # A sharp subject before a soft ground is sharp, so the strongest edges count. A shake blurs one way.
    edges = min(_top(across, 0.005), _top(down, 0.005))
    highlights = _top(grey.ravel(), 0.01)
    return {
        "sharpness": min(edges / max(int(grey.max() - grey.min()), 8), 1),
        "brightness": highlights / 255,
        "contrast": int((brightest - darkest).max()) / 255,
    }


def _top(values: np.ndarray, share: float) -> float:
    """The level that this share of the small whole numbers reaches."""
    return float(np.searchsorted(np.bincount(values).cumsum(), (1 - share) * len(values)))
