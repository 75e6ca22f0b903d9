"""The one image decoder, shared by cleaning, training and prediction."""

import io
import os
import threading
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from .locations import BadImage, Location

MAX_PIXELS = 250_000_000
"""Above a 200-megapixel phone camera."""
MAX_DECODED_PIXELS = 100_000_000
"""Those that are held in memory. A JPEG is shrunk while it is decoded, and so may have more."""
MIN_SIDE = 8
_LARGE = 25_000_000
_ONE_LARGE_AT_A_TIME = threading.Lock()
_NO_IMAGE = (".txt", ".json", ".cls", ".caption", ".csv", ".md", ".xml", ".npy", ".html", ".log")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"

# Pillow's own guard covers pictures nested in a container. Its default refuses real photos.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# Its default of 1 MB refuses real colour profiles and editors' notes.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Decoded(NamedTuple):
    image: Image.Image
    """Upright 8-bit RGB, perhaps at reduced size."""
    width: int
    height: int


@cache
def formats() -> list[str]:
    """All that Pillow reads but EPS, which is a program that it would hand to Ghostscript."""
    from pillow_heif import register_heif_opener

    Image.init()
    register_heif_opener()
    return [name for name in Image.OPEN if name != "EPS"]


@cache
def image_suffixes() -> frozenset[str]:
    not_pictures = {"BUFR", "GRIB", "HDF5", "MPEG"}
    readable = set(formats()) - not_pictures | {"MPO"}
    return frozenset(suffix for suffix, name in Image.registered_extensions().items() if name in readable)


def is_image(location: Location) -> bool:
    """By its suffix or, since names from URLs end in anything, by its first bytes."""
    suffix = os.path.splitext(location.member or location.file)[1].lower()  # noqa: PTH122 (asked of every file)
    if suffix in image_suffixes() or suffix in _NO_IMAGE:
        return suffix not in _NO_IMAGE
    try:
        start = location.start(32)
    except BadImage:
        return False
    common = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "HEIF", "TIFF", "BMP")
    return any(accepts(start) is True for _, accepts in map(Image.OPEN.__getitem__, common) if accepts)


def load(location: Location, at_least: int | None = None) -> Image.Image:
    return decode(location.read(), at_least).image


def decode(data: bytes, at_least: int | None = None, most_pixels: int = MAX_DECODED_PIXELS) -> Decoded:
    """Decode the first frame. A large JPEG is shrunk on the way, to no less than `at_least` a side."""
    try:
        image = Image.open(io.BytesIO(data), formats=formats())
        long, short = max(image.size), min(image.size)
        if long * short > MAX_PIXELS:
            raise BadImage("too_large")
        if short < MIN_SIDE:
            raise BadImage("too_small")
        if at_least:
            image.draft(None, (at_least, at_least))
        if image.width * image.height > most_pixels:
            raise BadImage("too_large")
        with _ONE_LARGE_AT_A_TIME if image.width * image.height > _LARGE else nullcontext():
            found = _upright(image, at_least)
    except BadImage:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadImage("too_large") from None
    except MemoryError:
        raise
    except Exception:  # Pillow's plugins raise nearly every built-in type on damaged input.
        if _lacks_only_its_end(data):
            return decode(data + _JPEG_END, at_least, most_pixels)
        raise BadImage("unreadable") from None
    return Decoded(found, *((long, short) if found.width >= found.height else (short, long)))


def upright(image: Image.Image, at_least: int | None = None) -> Image.Image:
    """What `decode` makes of a picture that is open already."""
    if min(image.size) < MIN_SIDE:
        raise BadImage("too_small")
    try:
        return _upright(image, at_least)
    except (OSError, SyntaxError, ValueError):
        raise BadImage("unreadable") from None


def is_turned(image: Image.Image) -> bool:
    """Whether `decode` rotates or mirrors it."""
    return _orientation(image) in _UPRIGHT


def _upright(image: Image.Image, at_least: int | None) -> Image.Image:
    image.load()
    turn, colours = _UPRIGHT.get(_orientation(image)), _to_rgb(image)
    if at_least and image.width * image.height > _LARGE:
        colours = colours.reduce(max(1, min(image.size) // (4 * at_least)))
    return colours if turn is None else colours.transpose(turn)


def _lacks_only_its_end(data: bytes) -> bool:
    """A decoder fills in a cut JPEG from whatever follows. In a whole one, that changes no pixel."""
    if not data.startswith(_JPEG_START) or data.endswith(_JPEG_END):
        return False
    try:
        one, other = (Image.open(io.BytesIO(data + filler + _JPEG_END)) for filler in (b"", b"\x5a\xc3" * 64))
        return one.width * one.height <= MAX_DECODED_PIXELS and one.tobytes() == other.tobytes()
    except (OSError, SyntaxError, ValueError):
        return False


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata does not spoil the pixels.
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if not image.has_transparency_data:
        return image.convert("RGB")
    clear = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(clear, mask=clear)
    return white


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale deep grey from the smallest usual range that holds it, or else from its own."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    low, high = min(float(values.min()), 0), float(values.max())
    usual = (1, 255, 65535) if image.mode == "F" else (255, 65535)
    if low == 0:
        high = next((top for top in usual if high <= top), high)
    grey = np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
