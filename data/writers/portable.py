"""Images that any consumer can open. Most are that already, and keep their bytes."""

import io

from PIL import Image

from ..images.decoding import decode, formats

SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png", "WEBP": "webp", "BMP": "bmp", "TIFF": "tif"}
"""Those that torchvision's ImageFolder takes, which is the most particular."""
_PILLOWS_TEXT_LIMIT = 2**20
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"


def portable(data: bytes) -> tuple[bytes, str]:
    """The bytes and the suffix of a readable image. One that plain Pillow would refuse becomes a PNG."""
    image = Image.open(io.BytesIO(data), formats=formats())
    suffix = SUFFIXES.get(str(image.format))
    if suffix == "jpg":
        is_closed = data.rfind(_JPEG_END) > data.rfind(_JPEG_SCAN)
        return (data if is_closed else data + _JPEG_END), suffix
    notes = (note for note in image.info.values() if isinstance(note, str | bytes))
    if suffix and not (suffix == "png" and max(map(len, notes), default=0) > _PILLOWS_TEXT_LIMIT):
        return data, suffix
    pixels, buffer = decode(data).image, io.BytesIO()
    pixels.info.clear()
    pixels.save(buffer, "PNG")
    return buffer.getvalue(), "png"
