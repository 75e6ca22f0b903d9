"""The layouts that DATA may have. `survey` chooses a reader, which yields a `Sample` for each input row."""

from .base import Reading, Sample, Source
from .survey import survey

__all__ = ["Reading", "Sample", "Source", "survey"]
