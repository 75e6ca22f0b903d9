"""Pictures that are too small, oddly shaped, blurred, dark or blank."""

from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from ...data.settings import AtMost, Section

COLUMNS = ["width", "height", "sharpness", "brightness", "contrast"]


class QualitySettings(Section):
    section = "quality"

    min_side: Annotated[int | None, AtMost(100_000)] = Field(None, ge=1)
    """Drop a picture whose shorter side has fewer pixels. Under 64 is usually poor."""
    max_aspect: Annotated[float | None, AtMost(100_000)] = Field(None, ge=1)
    """Drop one that is this many times as long as it is wide. Over 3 is usually poor."""
    min_sharpness: float | None = Field(None, ge=0, le=1)
    """Drop one that is less sharp. Under 0.1 is usually poor."""
    min_brightness: float | None = Field(None, ge=0, le=1)
    """Drop one whose brightest hundredth is darker. Under 0.25 is usually poor."""
    min_contrast: float = Field(0.03, ge=0, le=1)
    """Drop one whose colours all lie closer together, as blank. With 0 none is."""


USUAL = QualitySettings(min_side=64, max_aspect=3, min_sharpness=0.1, min_brightness=0.25)
"""What the app's filters and the closing table go by."""
SETTING_OF = {
    "blank": "min_contrast",
    "low_resolution": "min_side",
    "odd_shape": "max_aspect",
    "dark": "min_brightness",
    "blurred": "min_sharpness",
}


def flaws(rows: pa.Table, limits: QualitySettings) -> dict[str, np.ndarray]:
    """For each reason, the rows that have it. A row that was not measured has none."""
    width, height, sharpness, brightness, contrast = (np.array(rows[name], np.float64) for name in COLUMNS)
    short, long = np.minimum(width, height), np.maximum(width, height)
    return {
        "blank": contrast < limits.min_contrast,
        "low_resolution": short < (limits.min_side or 0),
        "odd_shape": long > short * (limits.max_aspect or np.inf),
        "dark": brightness < (limits.min_brightness or 0),
        "blurred": sharpness < (limits.min_sharpness or 0),
    }
