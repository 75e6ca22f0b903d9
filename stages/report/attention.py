"""Why a class deserves a look."""

from typing import Any

from ..verdict.rules import CLEAR_SPLIT

_FEW_ANCHORS = 10
_LITTLE_TEXT = 0.3
_MANY_UNSURE = 0.15


def concerns(row: dict[str, Any]) -> list[tuple[str, str]]:
    """A heading and a sentence for each, from a class's counts."""
    images, found = row["images"], []
    if not images:
        return [("no images", "No usable image has this label.")]
    if row["anchors"] < _FEW_ANCHORS:
        found.append(("few anchors", f"Its verdicts rest on {row['anchors']} of {images:,} images."))
    if row["captions"] < _LITTLE_TEXT * images:
        found.append(("little text", f"Only {row['captions']:,} of {images:,} images have a caption."))
    if row["drop"] > images / 2:
        share = row["drop"] / images
        found.append(
            ("wrong sense in the majority", f"{share:.0%} were dropped: check that the anchors are right.")
        )
    if row["separation"] is None or row["separation"] < CLEAR_SPLIT:
        found.append(("no clear split", "Its anchors cannot be told well from other images."))
    elif row["review"] > _MANY_UNSURE * images:
        found.append(("no clear split", f"{row['review']:,} images lie between keep and drop."))
    return found
