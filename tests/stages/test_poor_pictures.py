"""Poor pictures, which of two copies stays, and trouble that passes."""

import errno
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

import capro
from capro.data.images import alignment
from helpers import QUICK, encoded, picture, put, write_classes


def sharp(seed, size=(160, 128)):
    cells = np.random.default_rng(seed).integers(0, 256, (8, 10, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.NEAREST)


def deduped(tmp_path, pictures, settings=None):
    for name, image in pictures.items():
        put(tmp_path / f"data/crane/{name}.png", encoded(image, "PNG"))
    options = {"classes": write_classes(tmp_path), "until": "dedupe", "settings": QUICK | (settings or {})}
    capro.clean(tmp_path / "data", run=tmp_path / "run", **options)
    dropped = pd.read_parquet(tmp_path / "run/stages/dedupe/dropped.parquet")
    return {Path(row.id).stem: row.reason for row in dropped.itertuples()}


def test_only_blank_pictures_go_by_default_and_each_limit_takes_its_own(tmp_path):
    poor = {
        "blank": Image.new("RGB", (128, 128), "teal"),
        "blurred": sharp(1).filter(ImageFilter.GaussianBlur(5)),
        "dark": ImageEnhance.Brightness(sharp(2)).enhance(0.15),
        "low_resolution": sharp(3, (40, 40)),
        "odd_shape": sharp(4, (500, 100)),
    }
    assert deduped(tmp_path, poor | {"good": sharp(5)}) == {"blank": "blank"}
    limits = {"min_side": 64, "max_aspect": 3, "min_sharpness": 0.1, "min_brightness": 0.25}
    assert deduped(tmp_path, {}, {f"quality.{key}": x for key, x in limits.items()}) == {x: x for x in poor}


def test_the_sharp_and_coloured_copy_stays_and_a_turned_one_is_a_twin(tmp_path):
    pale = ImageEnhance.Color(picture(2)).enhance(0.15)
    pictures = {
        "a-blurred": sharp(1).filter(ImageFilter.GaussianBlur(0.7)),
        "b": sharp(1),
        "c-grey": pale.convert("L"),
        "d": pale,
        "e": sharp(3),
        "f-turned": sharp(3).rotate(90, expand=True),
    }
    assert deduped(tmp_path, pictures) == {"a-blurred": "duplicate", "c-grey": "duplicate"}
    twins = pd.read_parquet(tmp_path / "run/stages/dedupe/twins.parquet")
    assert twins.to_numpy().tolist() == [["crane/e.png", "crane/f-turned.png"]]


def relation(*images):
    return alignment.relation(*map(alignment.Picture.of, images), 16)


def test_a_shared_badge_makes_no_copies_and_stretched_crops_are_twins():
    def badged(corners):
        image = Image.new("RGB", (160, 160), "white")
        ImageDraw.Draw(image).polygon(corners, fill=(232, 232, 232))
        image.paste(sharp(0, (50, 50)), (100, 10))
        return image

    assert not relation(badged([(10, 150), (50, 70), (90, 150)]), badged([(10, 70), (140, 80), (20, 140)]))
    photo = sharp(7, (320, 256)).filter(ImageFilter.GaussianBlur(1))
    crops = (photo.crop(box).resize((128, 128)) for box in [(0, 0, 320, 236), (24, 0, 320, 256)])
    assert relation(*crops) == alignment.Relation.TWINS


def test_an_image_that_could_not_be_read_just_then_is_tried_again(tmp_path, monkeypatch):
    def failing(file, *arguments, opened=Path.open, **options):
        if file.name == "0.png" and arguments[:1] == ("rb",):
            raise OSError(errno.EIO, "Input/output error")
        return opened(file, *arguments, **options)

    def problems():
        deduped(tmp_path, {})
        return pd.read_parquet(tmp_path / "run/stages/ingest/rows.parquet")["problem"].dropna().tolist()

    for n in range(4):
        put(tmp_path / f"data/crane/{n}.png", encoded(picture(n), "PNG"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", failing)
        assert problems() == ["unreadable"]
    assert problems() == []
