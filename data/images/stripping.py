"""Taking the metadata out of a JPEG, PNG or WebP file, without compressing it again.

What stays is listed: the first picture, its colour profile and its credit. No list of what is private would
be complete, since makers keep positions, serial numbers and previews in blocks of their own.
"""

import re
import struct
import zlib
from collections.abc import Callable, Iterator

from .credit import Credit

_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
"""Any but those that have no segment, which may stand within a scan."""
_SCAN, _END, _APP0, _APP1, _APP2, _APP14 = 0xDA, 0xD9, 0xE0, 0xE1, 0xE2, 0xEE
_PNG_CHUNKS = b"IHDR PLTE tRNS IDAT iCCP sRGB gAMA cHRM cICP sBIT pHYs bKGD".split()
_WEBP_CHUNKS = (b"VP8X", b"ICCP", b"ALPH", b"VP8 ", b"VP8L")
_HAS_EXIF, _HAS_XMP = 0x08, 0x04


def _jpeg(data: bytes, credit: Credit) -> bytes:
    """A file that lacks its end marker gets one."""
    header: list[bytes] = []
    body = []
    for marker, content, scan in _jpeg_segments(data):
        if marker == _APP0 and content.startswith(b"JFIF\0") and not header:
            header.append(_segment(marker, content[:12] + b"\0\0"))  # with a thumbnail of no size
        elif marker == _APP14 and content.startswith(b"Adobe"):  # It says how the colours are coded.
            body.append(_segment(marker, content[:12]))
        elif marker < _APP0 or (marker == _APP2 and content.startswith(b"ICC_PROFILE\0")):
            body.append(_segment(marker, content) + scan)
    for name, content in ((b"Exif\0\0", credit.exif), (b"http://ns.adobe.com/xap/1.0/\0", credit.xmp)):
        if content:
            header.append(_segment(_APP1, name + content))
    return b"".join([b"\xff\xd8", *header, *body, b"\xff\xd9"])


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each marker of the first picture, its segment, and the coded pixels after it."""
    found = _MARKER.search(data, 2)
    while found and (marker := found[1][0]) != _END:
        start = found.end()
        end = start + max(2, int.from_bytes(data[start : start + 2]))
        found = _MARKER.search(data, end)
        scan = data[end : found.start() if found else None] if marker == _SCAN else b""
        yield marker, data[start + 2 : end], scan


def _segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def _png(data: bytes, credit: Credit) -> bytes:
    chunks, start = [], 8
    while (kind := data[start + 4 : start + 8]) not in (b"IEND", b""):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if kind in _PNG_CHUNKS:
            chunks.append(data[start:end])
        start = end
    texts = {key: text.encode() for key, text in credit.texts.items()} | {"XML:com.adobe.xmp": credit.xmp}
    added = [_png_chunk(b"iTXt", key.encode() + bytes(5) + text) for key, text in texts.items() if text]
    added += [_png_chunk(b"eXIf", credit.exif)] if credit.exif else []
    return b"".join([data[:8], *chunks[:1], *added, *chunks[1:], _png_chunk(b"IEND", b"")])


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _webp(data: bytes, credit: Credit) -> bytes:
    """An animation is left without a picture. Only a file with a VP8X chunk can have metadata."""
    chunks, start = dict[bytes, bytes](), 12
    while start < min(len(data), 8 + int.from_bytes(data[4:8], "little")):
        kind, size = data[start : start + 4], int.from_bytes(data[start + 4 : start + 8], "little")
        if kind in _WEBP_CHUNKS:
            chunks.setdefault(kind, data[start + 8 : start + 8 + size])
        start += 8 + size + size % 2
    if header := chunks.get(b"VP8X"):
        flags = header[0] & ~(_HAS_EXIF | _HAS_XMP)
        flags |= _HAS_EXIF * bool(credit.exif) | _HAS_XMP * bool(credit.xmp)
        chunks |= {b"VP8X": bytes([flags]) + header[1:], b"EXIF": credit.exif, b"XMP ": credit.xmp}
    body = b"".join(_riff_chunk(kind, content) for kind, content in chunks.items() if content)
    return _riff_chunk(b"RIFF", b"WEBP" + body)


def _riff_chunk(kind: bytes, content: bytes) -> bytes:
    return kind + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


STRIPPERS: dict[str, Callable[[bytes, Credit], bytes]] = {"jpg": _jpeg, "png": _png, "webp": _webp}
"""By suffix. Each gives the file with this credit as its only metadata."""
