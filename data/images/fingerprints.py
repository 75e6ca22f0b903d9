"""Cheap summaries of a picture that propose copies, and the comparison that confirms one."""

import numpy as np
from PIL import Image, ImageFilter

DECODE_SIZE = 128
"""The least size at which a picture is decoded for these summaries."""
TOLERANCE = 16
"""The largest `difference` between two pictures that count as copies."""
COLOUR_BYTES = 4 * 4 * 3

_SIDE = 32
_COSINES = np.cos(np.pi * np.outer(np.arange(8), np.arange(_SIDE) + 0.5) / _SIDE)


def perceptual_hash(image: Image.Image) -> int:
    """The signs of the 8 x 8 lowest frequencies of the grey picture, about their median."""
    grey = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=3).convert("L"))
    spectrum = (_COSINES @ grey @ _COSINES.T).ravel()
    # In a symmetric drawing most frequencies are zero, and noise would decide their bits.
    threshold = np.median(spectrum) + 0.05 * np.abs(spectrum[1:]).mean() + 1
    return int.from_bytes(np.packbits(spectrum > threshold).tobytes())


def colours(image: Image.Image) -> bytes:
    """The mean colour of each sixteenth."""
    return image.resize((4, 4), Image.Resampling.BOX).tobytes()


def thumbnail(image: Image.Image) -> Image.Image:
    """All of a picture that `difference` looks at."""
    side = min(DECODE_SIZE, *image.size)
    return image.resize((side, side), Image.Resampling.LANCZOS)


def difference(first: Image.Image, second: Image.Image) -> float:
    """How far two thumbnails differ (0-255) where they differ most, once size and compression are evened out.

    The worst place counts, and not the mean, so that a small print tells two shirts apart.
    """
    smaller = min(first.width, second.width)
    side = max(smaller // 2, min(smaller, 32))  # Resizing and compression spoil the finest detail.
    blur = ImageFilter.GaussianBlur(1)
    one, other = (
        np.asarray(
            image.resize((side, side), Image.Resampling.LANCZOS).filter(blur).convert("YCbCr"), np.float32
        )
        for image in (first, second)
    )
    return float((np.abs(one - other) * [1, 0.5, 0.5]).max())  # JPEG keeps colour at half the resolution
