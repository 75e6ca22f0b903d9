"""Mirrored, cropped, framed and watermarked copies."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

import capro
from capro.data.images import fitting
from capro.data.images.alignment import Picture, Relation, may_be_related, relation
from capro.pipeline import tables
from capro.pipeline.run import Run
from capro.train.loop.dataset import read_training_set
from capro.train.settings import TrainSettings
from helpers import QUICK, encoded, manifest, picture, put, write_classes


def photo(seed, detail=None):
    """Broad colours from one seed, and fine detail from another."""
    grain = np.random.default_rng(detail or seed).integers(0, 256, (30, 40, 3), dtype=np.uint8)
    return Image.blend(picture(seed, (240, 180)), Image.fromarray(grain).resize((240, 180)), 0.3)


def marked(image):
    image = image.copy()
    ImageDraw.Draw(image).text((40, 120), "stock photo", "white", ImageFont.load_default(30))
    return image


def same(first, second):
    return related(first, second) == Relation.COPIES


def related(first, second):
    return relation(*(Picture.of(Image.open(io.BytesIO(encoded(x)))) for x in (first, second)), 16)


ALTERATIONS = [
    ImageOps.mirror,
    marked,
    lambda image: ImageOps.crop(image, (18, 4, 6, 14)),
    lambda image: ImageOps.expand(image, 20, "black"),
    lambda image: ImageOps.mirror(ImageOps.crop(image, 10)).resize((132, 96)),
]


@pytest.mark.parametrize("alter", ALTERATIONS)
def test_an_altered_copy_is_one_and_another_shot_of_the_scene_is_not(alter):
    assert same(photo(1), alter(photo(1))) and same(alter(photo(1)), photo(1))
    assert not related(photo(1), alter(photo(1, detail=9))) and not related(photo(1), alter(photo(2)))


def test_two_crops_that_each_show_something_of_their_own_are_twins():
    assert related(photo(1).crop((0, 0, 225, 180)), photo(1).crop((15, 0, 240, 180))) == Relation.TWINS


@pytest.mark.parametrize(
    "boxes",
    [
        [(0, 0, 175, 180), (65, 0, 240, 180)],
        [(0, 0, 240, 125), (50, 0, 210, 180)],
        [(0, 0, 190, 145), (50, 35, 240, 180)],
    ],
)
def test_two_stretched_crops_are_twins_however_they_overlap(boxes):
    one, other, another_shot = (
        image.resize((224, 224), box=box)
        for image, box in [(photo(1), boxes[0]), (photo(1), boxes[1]), (photo(1, detail=9), boxes[1])]
    )
    assert related(one, other) == related(ImageOps.mirror(other), one) == Relation.TWINS
    assert may_be_related(*(np.frombuffer(Picture.of(x).sketch(), np.uint8) for x in (one, other))).all()
    assert not related(one, another_shot)


def test_a_small_crop_is_a_twin_and_no_copy():
    assert related(photo(1), photo(1).crop((40, 30, 200, 150))) == Relation.TWINS


def test_another_subject_before_the_same_backdrop_is_no_watermark():
    def staged(seed):
        image = photo(1)
        subject = np.random.default_rng(seed).integers(60, 200, (7, 10), dtype=np.uint8)
        image.paste(Image.fromarray(subject).resize((110, 80)), (65, 50))
        return image

    assert not related(staged(1), staged(2))
    assert same(marked(photo(1)), ImageOps.flip(marked(ImageOps.flip(photo(1)))))


def test_two_products_on_white_that_differ_by_a_print_stay_apart():
    plain, printed = (ImageOps.expand(image, 60, "white") for image in (photo(1), marked(photo(1))))
    assert same(plain, ImageOps.mirror(plain)) and not related(plain, printed)


def test_a_cleaning_drops_altered_copies_of_its_own_and_of_validation_images(run):
    images, table = run / "scrape/images", run / "scrape/scrape.csv"
    photo(1).save(images / "one.jpg")
    photo(2).save(images / "bird-val0.jpg")
    ImageOps.mirror(ImageOps.crop(photo(1), 6)).save(images / "mirrored.jpg")
    ImageOps.mirror(photo(2)).save(images / "leak.jpg")
    table.write_text(
        table.read_text() + "".join(f"images/{name}.jpg,crane,\n" for name in ("one", "mirrored", "leak"))
    )
    capro.clean(run=run, until="verdict")
    assert manifest(run)["duplicate_of"].dropna().to_dict() == {
        "images/mirrored.jpg": "images/one.jpg",
        "images/leak.jpg": "images/bird-val0.jpg",
    }


def test_a_mirror_image_under_another_label_is_judged_apart_and_stays_in_its_split(tmp_path, monkeypatch):
    for number in range(12):
        put(tmp_path / f"scrape/crane/{number}.jpg", encoded(photo(number + 1)))
        put(tmp_path / f"scrape/iris/{number}.jpg", encoded(ImageOps.mirror(photo(number + 1))))
    run, classes = tmp_path / "run", write_classes(tmp_path)
    everything = {"verdict.keep_above": 0, "verdict.drop_below": 0}
    capro.clean(tmp_path / "scrape", run=run, classes=classes, settings=QUICK | everything, until="verdict")
    assert set(manifest(run)["verdict"]) == {"keep"}
    capro.export(run, to=tmp_path / "out", format="csv", split="50,50")
    ids = set(pd.read_csv(tmp_path / "out/train/data.csv")["id"])
    twins = Run.at(run).read(tables.TWINS).to_pandas()
    assert len(twins) > 6 and (twins["id"].isin(ids) == twins["twin"].isin(ids)).all()
    monkeypatch.setattr("capro.train.loop.dataset._USUAL_HELD_OUT", 0.5)
    monkeypatch.setattr("capro.train.loop.dataset._FEWEST_HELD_OUT", 1)
    data = read_training_set(Run.at(run), TrainSettings(mode="finetune"), pa.chunked_array([], pa.string()))
    assert not set(data.ids.filter(data.held_out).to_pylist()) & set(twins.stack()) and not data.may_flip


def test_squares_are_laid_over_each_other_as_pillow_cuts_them():
    whole, box = picture(1, (256, 256)).convert("F"), np.array([0.06, 0.1, 0.9, 0.85])
    part = whole.resize((32, 32), box=tuple(256 * np.append(box[:2], box[:2] + box[2:])))
    fixed = np.array([part, picture(2).convert("F").resize((32, 32))])
    moving = np.array([whole.resize((32, 32))] * 2)
    boxes, fits = fitting.fit(fixed, moving, fitting.search(fixed, moving), 12)
    assert fits.tolist() == [True, False] and boxes[0] == pytest.approx(box, abs=0.01)
