"""The user's thresholds."""

from pydantic import Field

from ...data.errors import CaproError
from ...data.settings import Section


class VerdictSettings(Section):
    section = "verdict"

    precision: float | None = Field(None, gt=0, le=1)
    """Keep as much as is expected to be this precise, over the whole set. It replaces `keep_above`."""
    keep_above: float = Field(0.5, ge=0, le=1)
    """An image with at least this score is kept."""
    drop_below: float = Field(0.2, ge=0, le=1)
    """An image with less is dropped. Those between the two go to `review`."""
    add_labels: bool = True
    """In multi-label data, give an image the labels that its tags have missed."""

    def check(self) -> None:
        """Asked before a cleaning and not on reading, so that a stored run always opens."""
        if self.precision is not None and "keep_above" in self.model_fields_set:
            raise CaproError(
                "verdict.precision and verdict.keep_above both say what to keep. Take one of them back, "
                "as in --set verdict.keep_above=default."
            )
        if self.precision is None and self.keep_above < self.drop_below:
            raise CaproError(
                f"verdict.keep_above ({self.keep_above}) is under verdict.drop_below ({self.drop_below}), so "
                "an image could be both kept and dropped. Raise the first, or lower the second."
            )
