import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from capro.data.images.decoding import decode, formats
from capro.data.images.locations import MAX_BYTES, BadImage, Location
from helpers import encoded, picture, put

formats()  # which lets Pillow write HEIC too
PHOTO = picture(1, (96, 64))
GREY = PHOTO.convert("L")
LEVELS = np.asarray(GREY)
NEEDS_PILLOW_13 = pytest.mark.skipif(int(Image.__version__.split(".")[0]) < 13, reason="unreadable before")


def gap(data, plain):
    return np.abs(np.asarray(decode(data).image, float) - np.asarray(plain.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("image", "form", "plain"),
    [
        *((PHOTO, form, PHOTO) for form in ("BMP", "WEBP", "TIFF", "PPM", "TGA", "JPEG2000", "AVIF", "HEIF")),
        (PHOTO.quantize(), "GIF", PHOTO.quantize()),
        (PHOTO.convert("CMYK"), "JPEG", PHOTO),
        pytest.param(PHOTO.convert("YCbCr"), "TIFF", PHOTO, marks=NEEDS_PILLOW_13),
        (PHOTO.convert("LAB"), "TIFF", PHOTO),
        (GREY.convert("1"), "PNG", GREY.convert("1")),
        (Image.fromarray(LEVELS.astype("<u2") * 257), "PNG", GREY),
        (Image.fromarray((LEVELS.astype("u2") * 257).astype(">u2")), "TIFF", GREY),
        (Image.fromarray(LEVELS.astype(np.int32) * 257), "TIFF", GREY),
        (Image.fromarray(LEVELS.astype(np.int32)), "TIFF", GREY),
        (Image.fromarray(LEVELS.astype(np.float32) / 255), "TIFF", GREY),
    ],
)
def test_every_format_and_mode_decodes_like_its_plain_twin(image, form, plain):
    assert gap(encoded(image, form), plain) < 6


@pytest.mark.parametrize(
    ("mode", "form"),
    [("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("P", "GIF"), ("L", "PNG"), ("I;16", "PNG")],
)
def test_transparency_is_composed_on_white(mode, form):
    options = {} if "A" in mode else {"transparency": 0}
    assert gap(encoded(Image.new(mode, (16, 16)), form, **options), Image.new("L", (16, 16), 255)) == 0


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(form, orientation):
    tagged = PHOTO.copy()
    tagged.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(tagged)
    data = encoded(PHOTO, form, exif=tagged.getexif().tobytes())
    assert gap(data, upright) < 6
    assert decode(data)[1:] == upright.size


@pytest.mark.parametrize("metadata", [{"xmp": b"<x:xmpmeta>\xa8"}, {"exif": b"Exif\0\0broken"}])
def test_damaged_metadata_does_not_spoil_the_pixels(metadata):
    assert gap(encoded(PHOTO, **metadata), PHOTO) < 6


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(progressive):
    assert gap(encoded(PHOTO, progressive=progressive)[:-2], PHOTO) < 6


def test_a_png_may_have_a_long_text_and_a_large_profile():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "edit " * 500_000, zip=True)
    assert gap(encoded(PHOTO, "PNG", pnginfo=notes, icc_profile=bytes(2_000_000)), PHOTO) == 0


def test_a_large_jpeg_decodes_at_reduced_size():
    decoded = decode(encoded(picture(0, (2048, 1024))), at_least=100)
    assert (decoded.image.size, decoded.width, decoded.height) == ((256, 128), 2048, 1024)


def png_claiming(side):
    data = encoded(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        *((encoded(PHOTO, form)[:-200], "unreadable") for form in ("JPEG", "PNG", "GIF", "WEBP", "BMP")),
        (b"<!doctype html>", "unreadable"),
        (b"", "unreadable"),
        (encoded(PHOTO, "EPS"), "unreadable"),
        (encoded(PHOTO)[:-12], "unreadable"),
        (encoded(PHOTO, progressive=True)[:-12], "unreadable"),
        (png_claiming(11_000), "too_large"),
        (png_claiming(17_000), "too_large"),
        (png_claiming(100_000), "too_large"),
        (encoded(Image.new("RGB", (500, 1))), "too_small"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_has_its_reason(data, reason):
    with pytest.raises(BadImage, match=reason):
        decode(data)


def test_odd_files_are_refused_without_being_read(tmp_path):
    os.truncate(put(tmp_path / "huge.jpg", b""), MAX_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.jpg")
    expected = {
        "huge.jpg": "too_large",
        "pipe.jpg": "unreadable",
        ".": "unreadable",
        "no.jpg": "missing_file",
    }
    for name, reason in expected.items():
        with pytest.raises(BadImage, match=reason):
            Location(str(tmp_path / name)).read()
