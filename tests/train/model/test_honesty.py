"""No figure comes from images that the model learned from, and strangers get no label."""

import pandas as pd
import pytest
from PIL import Image, ImageOps

import capro
from helpers import clean_vectors, encoded, manifest, picture, put, vector_rows

BRIEF = {"train.epochs": 3}


def card_of(model):
    return capro.load_model(model).card


def test_labels_that_cannot_be_learned_are_not_stated_as_learned(tmp_path):
    rows = vector_rows([("crane", "thing", 40), ("boxer", "thing", 40)])
    clean_vectors(tmp_path, rows, corrections=rows[["id"]].assign(action="keep"))
    model = capro.fit(tmp_path / "run", settings=BRIEF)
    stated, fit = card_of(model).cross_validation, capro.evaluate(rows, model=model, include_seen=True)
    assert stated["top1_low"] < 0.5 < stated["top1_high"] < fit["top1"] and fit["seen_in_training"] == 80
    assert list(pd.read_parquet(model / "by_class.parquet")["images"]) == [40, 40, 0]
    assert "cross-validation against the cleaned labels" in (model / "report.html").read_text()


def test_training_images_and_their_copies_are_left_out(run, tmp_path):
    model, images = capro.fit(run, settings=BRIEF), run / "scrape/images"
    learned = [Image.open(images / f"sailboat-{number}.jpg") for number in (1, 2)]
    put(tmp_path / "test/sailboat/same.jpg", (images / "sailboat-0.jpg").read_bytes())
    put(tmp_path / "test/sailboat/smaller.jpg", encoded(learned[0].reduce(2), quality=80))
    put(tmp_path / "test/sailboat/mirrored.jpg", encoded(ImageOps.mirror(learned[1])))
    with pytest.raises(capro.CaproError, match="learned from all its labelled images"):
        capro.evaluate(tmp_path / "test", model=model)
    with pytest.raises(capro.CaproError, match="learned from all its labelled images"):
        capro.fit(run, name="other", val=tmp_path / "test")
    assert "The last evaluation" not in (model / "report.html").read_text()

    put(tmp_path / "test/palm/new.jpg", (images / "sailboat-val1.jpg").read_bytes())
    found = capro.evaluate(tmp_path / "test", model=model)
    assert (found["seen_in_training"], found["images"], found["top1"]) == (3, 1, 0)
    assert "palm/new.jpg" in (model / "report.html").read_text().partition("The last evaluation")[2]


@pytest.mark.parametrize("exported_first", [True, False])
def test_training_and_export_share_a_split(run, tmp_path, exported_first):
    steps = [
        lambda: capro.export(run, to=tmp_path / "out", format="imagefolder", split="0.7,0.1,0.2"),
        lambda: capro.fit(run, settings=BRIEF | {"train.split": "70,10,20"}),
    ]
    for step in steps if exported_first else reversed(steps):
        step()
    found = capro.evaluate(tmp_path / "out/test", model=run / "models/default")
    assert found["seen_in_training"] == 0 and found["images"] >= 8
    with pytest.raises(capro.CaproError, match="learned from all"):
        capro.evaluate(tmp_path / "out/train", model=run / "models/default")


def test_the_validation_set_is_remembered_and_audited_labels_are_counted(homonym_run):
    capro.fit(
        homonym_run, val=vector_rows([("crane", "bird", 9), ("boxer", "flower", 3)], seed=1), settings=BRIEF
    )
    form = capro.audit(homonym_run, n=20)
    capro.estimate(homonym_run, form.assign(action=["drop"] + ["keep"] * 19))
    card = card_of(capro.fit(homonym_run, settings={"train.seed": 1}))
    assert (homonym_run / "models/default.1").exists() and card.validation["top1"] == 0.75
    assert card.cross_validation["audited_recall_low"] < 0.9 <= card.cross_validation["audited_recall"]


def test_a_folder_of_negatives_is_refused_and_both_errors_are_stated(run, tmp_path):
    for seed in range(30):
        put(tmp_path / f"{'negatives' if seed < 20 else 'unseen'}/{seed}.jpg", encoded(picture(seed)))
    settings = BRIEF | {"train.negatives": tmp_path / "negatives"}
    model = capro.fit(run, settings=settings)
    assert not capro.predict(tmp_path / "unseen", model=model)["labels"].map(len).any()
    errors = card_of(model).strangers
    assert errors["negatives_labelled_of"] == 20 and errors["negatives_labelled"] <= 0.05
    assert errors["members_refused_of"] == manifest(run)["labels"].map(len).sum()
    (tmp_path / "negatives/0.jpg").unlink()
    assert card_of(capro.fit(run)).strangers["negatives_labelled_of"] == 19
    with pytest.raises(capro.CaproError, match="no folder"):
        capro.fit(run, settings={"train.negatives": tmp_path / "absent"})


def test_several_labels_get_a_threshold_each_and_a_report_of_what_was_missed(multi_label_run):
    model = capro.fit(multi_label_run, settings=BRIEF)
    assert len(set(capro.load_model(model).threshold)) == 3
    page = (model / "report.html").read_text()
    assert "Missed" in page and "Also given" in page and "confused" not in page
