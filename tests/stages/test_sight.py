"""The words that sight is given, and the real model on the drawn demo set."""

import json
import shutil

import pandas as pd
import pytest
import transformers

import capro
from capro.data.classes.specs import ClassSpec
from capro.data.classes.vocabulary import FORMS
from capro.pipeline.run import Run
from capro.stages.sight import prompts
from helpers import manifest

RIGHT = "bird|rodent|palm_tree|sailboat"


def subject(name, synset=None, definition=None):
    return prompts.Subject.of(ClassSpec(name, synset, definition), encode=None)


def names(rivals):
    return {rival.name for rival in rivals}


def without_captions(run):
    table = run / "demo/scrape.csv"
    pd.read_csv(table).drop(columns="caption").to_csv(table, index=False)


def test_rivals_are_neither_synonyms_nor_kinds_nor_ancestors_of_the_class():
    poodle = subject("poodle", "n02113335")
    kin = names(prompts.kin(poodle, 250))
    assert {"a beagle", "a pug"} < kin and not kin & {"a poodle", "a toy poodle", "a dog"}
    assert len(prompts.kin(poodle, 8)) == 8
    assert names(prompts.things([])) - names(prompts.things([poodle])) == {"a dog"}


def test_a_class_goes_by_the_word_that_says_what_it_is():
    assert subject("n02012849", "n02012849").texts == ["a photo of a crane"]
    assert subject("crane", definition="a bird").noun == "bird"
    assert subject("Zorbs", definition="a blue toy").texts == [
        "a photo of Zorbs",
        "a photo of Zorbs: a blue toy",
    ]
    assert any(
        "lifts and moves" in name for name in names(prompts.other_senses(subject("crane", "n02012849")))
    )


@pytest.mark.parametrize(
    ("described", "wanted"),
    [
        (("pizza", "n07873807"), {"a cooked dish"}),
        (("zorb", None, "the fresh, uncooked root"), set()),
        (("zorb", None, "a root, not cooked or in a jar"), set()),
        (("zorb", None, "old maps of it"), {"a map"}),
        (("zorb", None, "clip art of it"), {"a drawing", "a cartoon", "a painting", "a logo"}),
    ],
)
def test_a_form_is_no_rival_where_the_class_asks_for_it(described, wanted):
    assert {form.name for form in FORMS if prompts.asks_for(subject(*described), form)} == wanted


def test_without_captions_it_finds_the_meant_sense_and_says_what_the_others_are(sighted_run):
    without_captions(sighted_run)
    assert "sight" not in capro.clean(run=sighted_run, until="verdict")
    found = manifest(sighted_run)
    assert ((found["verdict"] == "keep") == found.index.str.contains(RIGHT)).mean() > 0.97
    assert found.loc["images/tower_crane-0.jpg", "explanation"].startswith("looks like another crane: lifts")
    assert pd.read_parquet(sighted_run / "classes.parquet")["doubts"].map(len).sum() == 0


def test_an_unlike_works_without_captions_and_an_empty_class_does_not_stop_training(sighted_run):
    without_captions(sighted_run)
    capro.clean(run=sighted_run, until="verdict", settings={"classes.unlike": "cartoon boat with a sail"})
    classes = pd.read_parquet(sighted_run / "classes.parquet").set_index("name")
    assert classes["kept"]["sailboat"] == 0 and classes["kept"]["crane"] > 13
    assert "nothing_fits" in classes["doubts"]["sailboat"]
    assert manifest(sighted_run).loc["images/sailboat-0.jpg", "reason"] == "look_alike"
    model = capro.fit(sighted_run, settings={"train.epochs": 4})
    predicted = capro.predict(sighted_run / "demo/val.csv", model=model)
    assert {label for labels in predicted["labels"] for label in labels} == {"crane", "mouse", "palm"}


def test_a_budget_bounds_what_is_seen_and_several_labels_are_served(sighted_run):
    without_captions(sighted_run)
    capro.clean(run=sighted_run, until="verdict", settings={"sight.images": 80, "data.multi_label": True})
    assert Run.at(sighted_run).record("sight").counts == {"images": 120, "seen": 80, "encoded": 0}
    found = manifest(sighted_run)
    assert ((found["labels"].map(len) > 0) == found.index.str.contains(RIGHT)).mean() > 0.95
    assert found["explanation"][found["reason"] == "other_subject"].str.startswith("looks like a").all()


def test_a_clip_folder_is_taken_and_one_that_knows_nothing_abstains(run, tmp_path, caplog):
    folder, tower = tmp_path / "clip", {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    tower["num_hidden_layers"] = 1
    letters = [f"{letter}{end}" for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = {
        token: number for number, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])
    }
    transformers.set_seed(0)
    config = transformers.CLIPConfig(
        text_config=tower | {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53},
        vision_config=tower | {"image_size": 32, "patch_size": 16},
    )
    transformers.CLIPModel(config).save_pretrained(folder)
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    transformers.CLIPProcessor(pictures, transformers.CLIPTokenizer(vocabulary, [])).save_pretrained(folder)

    before = manifest(run)["verdict"]
    capro.clean(run=run, until="verdict", settings={"sight.model": folder, "sight.size": 48})
    assert "Sight abstains on crane, mouse, palm, sailboat" in caplog.text
    assert manifest(run)["verdict"].equals(before)

    shutil.rmtree(run / "cache/sight")
    (folder / "config.json").write_text(json.dumps({"model_type": "no such"}))
    with pytest.raises(capro.CaproError, match="cannot compare images with texts"):
        capro.clean(run=run)
