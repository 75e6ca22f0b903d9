"""Who made a picture, and on what terms: the part of its metadata that is passed on."""

from contextlib import suppress
from typing import NamedTuple, cast
from xml.etree import ElementTree

from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

_LONGEST = 30_000
"""Bytes. Two such fields fit into a JPEG segment."""
_EXIF_AND_IPTC = {
    ExifTags.Base.Artist: [(2, 80), (2, 110)],  # By-line and Credit
    ExifTags.Base.Copyright: [(2, 116)],  # Copyright Notice
}
_PNG_KEYWORDS = ("Author", "Copyright")
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_XMP_PROPERTIES = (
    "{http://purl.org/dc/elements/1.1/}creator",
    "{http://purl.org/dc/elements/1.1/}rights",
    "{http://ns.adobe.com/photoshop/1.0/}Credit",
    "{http://ns.adobe.com/xap/1.0/rights/}",
    "{http://creativecommons.org/ns#}",
)


class Credit(NamedTuple):
    exif: bytes
    """A TIFF structure with Artist and Copyright, or nothing."""
    xmp: bytes
    texts: dict[str, str]
    """By PNG keyword."""


def credit_of(image: Image.Image) -> Credit:
    """Damaged metadata gives no credit, and Pillow raises nearly every built-in type on it."""
    exif = xmp = b""
    with suppress(Exception):
        exif = _exif(image)
    with suppress(Exception):
        xmp = _xmp(image.info.get("xmp") or b"")
    texts = {key: str(image.info[key])[:_LONGEST] for key in _PNG_KEYWORDS if image.info.get(key)}
    return Credit(exif, xmp, texts)


def _exif(image: Image.Image) -> bytes:
    """IPTC's credit joins EXIF's, since only a JPEG could hold it."""
    found, kept, iptc = image.getexif(), Image.Exif(), {}
    with suppress(Exception):
        iptc = IptcImagePlugin.getiptcinfo(cast(ImageFile.ImageFile, image)) or {}
    for tag, records in _EXIF_AND_IPTC.items():
        own = found.get(tag, "")
        names = [own.encode("latin-1") if isinstance(own, str) else own]  # Pillow reads any bytes as Latin-1.
        for value in (iptc.get(record) or [] for record in records):
            names += value if isinstance(value, list) else [value]
        if text := b"; ".join(dict.fromkeys(filter(None, (name.strip(b" \0") for name in names)))):
            kept[tag] = text[:_LONGEST]
    return kept.tobytes().removeprefix(b"Exif\0\0") if len(kept) else b""


def _xmp(packet: bytes) -> bytes:
    if not packet or b"<!DOCTYPE" in packet:
        return b""
    root = ElementTree.Element("{adobe:ns:meta/}xmpmeta")
    kept = ElementTree.SubElement(ElementTree.SubElement(root, f"{_RDF}RDF"), f"{_RDF}Description")
    for statements in ElementTree.fromstring(packet.strip(b"\0 \n")).iter(f"{_RDF}RDF"):
        for description in statements:
            kept.extend([element for element in description if element.tag.startswith(_XMP_PROPERTIES)])
            kept.attrib |= {name: x for name, x in description.items() if name.startswith(_XMP_PROPERTIES)}
    if not len(kept) and not kept.attrib:
        return b""
    kept.set(f"{_RDF}about", "")
    written = ElementTree.tostring(root, encoding="utf-8")
    return written if len(written) <= 2 * _LONGEST else b""
