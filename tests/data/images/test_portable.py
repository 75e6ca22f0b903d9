import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from capro.data.images.decoding import decode, formats
from capro.data.writers.portable import portable
from helpers import encoded, picture

PHOTO = picture(0, (48, 32))
CLEAR = Image.merge("RGBA", [*PHOTO.split(), picture(1, PHOTO.size).convert("L")])
DEEP = Image.fromarray(np.asarray(PHOTO.convert("L"), np.uint16) * 257)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
exif:GPSLatitude="PRIVATE"><exif:GPSLongitude>PRIVATE</exif:GPSLongitude><dc:rights>CC BY</dc:rights>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def exif(orientation=1, artist="Zoë"):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: artist.encode()})
    tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (1, 2, 3), ExifTags.GPS.GPSMapDatum: "PRIVATE"}
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.BodySerialNumber: "PRIVATE", ExifTags.Base.MakerNote: b"PRIVATE"}
    return tags.tobytes()


def opened(data):
    return Image.open(io.BytesIO(data))


def segment(marker, content):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


@pytest.mark.parametrize(
    ("image", "form", "options", "suffix"),
    [
        (CLEAR, "PNG", {}, "png"),
        (CLEAR, "WEBP", {}, "png"),
        (CLEAR.convert("LA"), "TIFF", {}, "png"),
        (PHOTO.quantize(8), "PNG", {"transparency": 0}, "png"),
        (DEEP, "PNG", {}, "png"),
        (DEEP.convert("F"), "TIFF", {}, "png"),
        (PHOTO, "BMP", {}, "png"),
        (PHOTO, "WEBP", {"save_all": True, "append_images": [CLEAR]}, "png"),
        (PHOTO, "PNG", {"save_all": True, "append_images": [PHOTO.rotate(9)]}, "png"),
        (PHOTO, "MPO", {"save_all": True, "append_images": [PHOTO.rotate(9)]}, "jpg"),
        (PHOTO.convert("CMYK"), "JPEG", {"exif": exif()}, "jpg"),
        (PHOTO, "JPEG", {"exif": exif(), "progressive": True, "restart_marker_blocks": 1}, "jpg"),
        *((PHOTO, "JPEG", {"exif": exif(turn)}, "png") for turn in range(2, 9)),
    ],
)
def test_plain_pillow_sees_what_capro_saw(image, form, options, suffix):
    data, found = portable(original := encoded(image, form, **options))
    assert np.array_equal(opened(data).convert("RGB"), decode(original).image)
    assert (found, opened(data).format) == (suffix, {"jpg": "JPEG", "png": "PNG"}[suffix])
    assert getattr(opened(data), "n_frames", 1) == 1


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_a_plain_file_keeps_its_bytes(form):
    data = encoded(PHOTO, form, icc_profile=PROFILE)
    assert portable(data)[0] == data


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_only_the_profile_and_the_credit_stay(form, orientation):
    formats()  # which lets Pillow write HEIC too
    texts = PngImagePlugin.PngInfo()
    for key, text in {"XML:com.adobe.xmp": XMP.decode(), "Location": "PRIVATE", "Author": "Zoë"}.items():
        texts.add_itxt(key, text)
    options = {"exif": exif(orientation, "Ann"), "xmp": XMP, "icc_profile": PROFILE, "pnginfo": texts}
    original = encoded(PHOTO, form, **options) + b"PRIVATE" * (form in ("JPEG", "PNG", "WEBP"))
    data, suffix = portable(original)
    image = opened(data)
    assert b"PRIVATE" in original and b"PRIVATE" not in data
    assert dict(image.getexif()) == {ExifTags.Base.Artist: "Ann"}
    assert image.info["icc_profile"] == PROFILE and (form == "TIFF" or b"CC BY" in image.info["xmp"])
    assert form != "PNG" or image.info["Author"] == "Zoë"
    assert np.array_equal(image.convert("RGB"), decode(original).image)
    assert suffix == ({"JPEG": "jpg", "WEBP": "webp"}.get(form, "png") if orientation == 1 else "png")


def test_a_jpeg_loses_previews_and_places_and_keeps_its_coded_pixels():
    plain, preview = encoded(PHOTO), encoded(picture(5, (16, 16)))
    records = b"".join(
        b"\x1c\x02" + bytes([number]) + len(text).to_bytes(2) + text
        for number, text in ((80, b"Ann Lee"), (90, b"PRIVATE"), (116, b"(c) Lee"))
    )
    blocks = [
        segment(0xE0, b"JFXX\0\x10" + preview),
        segment(0xE1, exif() + preview),
        segment(0xED, b"Photoshop 3.0\08BIM\x04\x04\0\0" + len(records).to_bytes(4) + records),
        segment(0xFE, b"PRIVATE"),
    ]
    data, _ = portable(plain[:20] + b"".join(blocks) + plain[20:] + preview)
    assert data.endswith(plain[20:]) and data.count(b"\xff\xd8") == 1 and b"PRIVATE" not in data
    assert "Zoë; Ann Lee".encode() in data and opened(data).getexif()[ExifTags.Base.Copyright] == "(c) Lee"
