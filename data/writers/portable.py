"""Images that any reader sees as capro does, and that hold nothing private."""

import io
from contextlib import suppress

from PIL import Image

from ..images.credit import credit_of
from ..images.decoding import MAX_PIXELS, decode, formats, is_turned
from ..images.locations import BadImage
from ..images.stripping import STRIPPERS

_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png", "WEBP": "webp"}
_PILLOWS_PROFILE_LIMIT = 2**20
"""In a PNG, with Pillow's own settings."""
_CHECKED_SIDE = 64


def portable(data: bytes) -> tuple[bytes, str]:
    """The bytes and the suffix of a readable image, with no metadata but its colour profile and its credit.

    If `Image.open(file).convert("RGB")` would differ from `decode`, it is the decoded picture as a PNG.
    """
    image = Image.open(io.BytesIO(data), formats=formats())
    suffix, profile = _SUFFIXES.get(str(image.format)), image.info.get("icc_profile") or b""
    if suffix == "jpg" and not is_turned(image):
        stripped = STRIPPERS[suffix](data, credit_of(image))
        with suppress(BadImage):  # A small decoding is quick, and shows that the coded pixels are whole.
            if stripped == data or _small(stripped) == _small(data):
                return stripped, suffix
    pixels = decode(data, most_pixels=MAX_PIXELS).image
    if suffix == "png":
        image.load()  # Its metadata may follow its pixels.
    credit = credit_of(image)
    if len(profile) > _PILLOWS_PROFILE_LIMIT:
        suffix, profile = None, b""
    if suffix in ("png", "webp") and _opens_as(stripped := STRIPPERS[suffix](data, credit), pixels):
        return stripped, suffix
    return STRIPPERS["png"](_as_png(pixels, image.mode, profile), credit), "png"


def _small(data: bytes) -> bytes:
    return decode(data, _CHECKED_SIDE).image.tobytes()


def _opens_as(data: bytes, pixels: Image.Image) -> bool:
    try:
        image = Image.open(io.BytesIO(data))
        image.info.pop("transparency", None)  # `convert` ignores it, but warns of it.
        return image.size == pixels.size and image.convert("RGB").tobytes() == pixels.tobytes()
    except (OSError, SyntaxError, ValueError):
        return False


def _as_png(pixels: Image.Image, original_mode: str, profile: bytes) -> bytes:
    """A profile stays if it is for the colours that are written, as one for CMYK is not."""
    space, buffer = profile[16:20], io.BytesIO()
    is_grey = space == b"GRAY" and original_mode != "P" and Image.getmodebase(original_mode) == "L"
    pixels.info.clear()
    (pixels.convert("L") if is_grey else pixels).save(
        buffer, "PNG", icc_profile=profile if is_grey or space == b"RGB " else None
    )
    return buffer.getvalue()
