"""The words that sight is given, and the real model on the drawn demo set."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import transformers

import capro
from capro.data.classes import wordnet
from capro.data.classes.specs import ClassSpec
from capro.data.classes.vocabulary import THINGS
from capro.pipeline import tables
from capro.pipeline.run import Run
from capro.pipeline.runtime import RuntimeSettings
from capro.stages.judge import SHIPPED_WEIGHTS
from capro.stages.judge.combiner import Weights
from capro.stages.judge.inputs import Pairs
from capro.stages.judge.sight import Sight
from capro.stages.judge.subjects import photo_of, subjects_of
from capro.stages.judge.witnesses import rivals
from capro.stages.sight.settings import SightSettings
from capro.stages.sight.viewer import Viewer
from helpers import manifest, put

RIGHT = "bird|rodent|palm_tree|sailboat"


def subject(name, synset=None, definition=None):
    return subjects_of([ClassSpec(name, synset, definition)], encode=None)[0]


def without_captions(run):
    table = run / "demo/scrape.csv"
    pd.read_csv(table).drop(columns="caption").to_csv(table, index=False)


def test_rivals_are_neither_synonyms_nor_kinds_nor_ancestors_of_the_class():
    poodle = subject("poodle", "n02113335")
    kin = set(rivals.kin(poodle, 250))
    assert {"beagle", "pug"} < kin and not kin & {"poodle", "toy poodle", "dog"}
    assert len(rivals.kin(poodle, 8)) == 8
    assert rivals.kin(replace(poodle, noun="tree", sense=wordnet.sense("tree.n.01")), 250) == []
    assert [thing for thing in THINGS if poodle.is_related(thing)] == ["dog.n.01"]


@pytest.mark.parametrize(("fit_of_kin", "encoded"), [(0, 24), (5, 100)])
def test_further_cousins_are_encoded_only_if_the_nearest_have_to_do_with_the_images(fit_of_kin, encoded):
    poodle = subject("poodle", "n02113335")
    fits = dict.fromkeys(map(photo_of, rivals.kin(poodle, 100)), fit_of_kin) | {photo_of("poodle"): 10}

    def encode(texts):
        return np.array([[fits.get(text, 0)] for text in texts], np.float32)

    sight = Sight([poodle], encode, np.ones((4, 1)), np.arange(4), most_kin=100)
    survey = SimpleNamespace(pairs=Pairs(np.arange(4), np.zeros(4, int), 1), best=np.ones(4, bool))
    assert len(rivals._kin_texts(survey, sight)[0]) == encoded


def test_a_class_goes_by_the_word_that_says_what_it_is():
    assert set(subject("n02012849", "n02012849").texts) == {"a photo of a crane"}
    assert subject("crane", "n02012849", "a bird").noun == "bird"
    assert subject("Zorbs", definition="a blue toy").texts == [
        "a photo of Zorbs",
        "a photo of Zorbs: a blue toy",
    ]
    assert any("lifts and moves" in gloss for gloss in rivals.other_senses(subject("crane", "n02012849")))


@pytest.mark.parametrize("synset", [None, "fern.n.01"])
def test_a_plant_is_no_factory(synset):
    assert "living organism" in subject("fern", synset, "a plant").sense.definition


def test_a_game_is_no_grass_and_no_insect(_first_contact, tmp_path):
    specs = [ClassSpec(name, None, f"people playing {name}") for name in ("chess", "cricket")]
    found = subjects_of(specs, Viewer(SightSettings(), tmp_path, RuntimeSettings()).texts)
    assert [subject.sense.name for subject in found] == ["chess.n.02", "cricket.n.02"]


def test_an_edit_of_a_word_list_makes_the_judge_stale(run, tmp_path, monkeypatch):
    edited = put(tmp_path / "vocabulary.py", "THINGS = []")
    monkeypatch.setattr("capro.data.classes.vocabulary.__file__", str(edited))
    assert capro.clean(run=run, until="evidence") == ["evidence"]


def test_weights_of_ones_own_are_used_and_a_wrong_file_is_refused(sighted_run, tmp_path):
    run, weights = sighted_run, Weights.read(SHIPPED_WEIGHTS)
    weights.weights["subject"]["bias"] = -30
    weights.write(file := tmp_path / "weights.json")
    capro.clean(run=run, until="verdict", settings={"evidence.weights": str(file)})
    assert "keep" not in set(manifest(run)["verdict"])
    file.write_text("{}")
    with pytest.raises(capro.CaproError, match="holds no weights"):
        capro.clean(run=run)


def test_the_order_of_rows_and_classes_changes_no_verdict(sighted_run):
    before = manifest(sighted_run)
    for seed in range(2):
        for table in (sighted_run / "demo/scrape.csv", sighted_run / "demo/classes.csv"):
            pd.read_csv(table).sample(frac=1, random_state=seed).to_csv(table, index=False)
        capro.clean(run=sighted_run, until="verdict")
        after = manifest(sighted_run).loc[before.index]
        distinct = before["duplicate_of"].isna() & after["duplicate_of"].isna()
        assert distinct.mean() > 0.9 and after["verdict"][distinct].equals(before["verdict"][distinct])
        assert (after["score"] - before["score"])[distinct].abs().max() < 0.01


def test_the_medium_is_inferred_and_can_be_set(sighted_run):
    assert Run.at(sighted_run).record("evidence").counts["medium"] == "any"
    capro.clean(run=sighted_run, until="verdict", settings={"sight.medium": "photographs"})
    assert (manifest(sighted_run)["explanation"] == "a drawing, not a photo").mean() > 0.5


def test_without_captions_it_finds_the_meant_sense_and_says_what_the_others_are(sighted_run):
    without_captions(sighted_run)
    assert "sight" not in capro.clean(run=sighted_run, until="verdict")
    found = manifest(sighted_run)
    assert ((found["verdict"] == "keep") == found.index.str.contains(RIGHT)).mean() > 0.97
    assert found.loc["images/tower_crane-0.jpg", "explanation"].startswith("looks like another crane: lifts")
    assert pd.read_parquet(sighted_run / "classes.parquet")["doubts"].map(len).sum() == 0


def test_an_unlike_works_without_captions_and_an_empty_class_does_not_stop_training(sighted_run, caplog):
    without_captions(sighted_run)
    capro.clean(
        run=sighted_run, until="verdict", settings={"classes.unlike": "cartoon boat with a sail|submarine"}
    )
    removed = Run.at(sighted_run).read(tables.UNLIKE_TERMS)["removed"].to_pylist()
    assert removed[0] > 10 and removed[1] == 0 and "removed no image: 'submarine'" in caplog.text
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


def test_sight_and_its_texts_make_a_classifier_of_three_images_a_class(sighted_run):
    found = manifest(sighted_run)
    kept = found[found["verdict"] == "keep"]
    surplus = kept.index[kept.groupby(kept["labels"].str[0]).cumcount() >= 3]
    capro.correct(sighted_run, pd.DataFrame({"id": surplus, "action": "drop"}), spread=False)
    model = capro.fit(sighted_run, settings={"train.epochs": 3})
    card = capro.load_model(model).card
    assert "siglip" in card.encoder and len(card.encoders_compared) == 2 and card.validation["top1"] == 1


def test_another_run_takes_its_texts_from_the_shared_cache(_first_contact, tmp_path, monkeypatch):
    first, second = (Viewer(SightSettings(), tmp_path / name, RuntimeSettings()) for name in "ab")
    expected = first.texts(["a zorb", "a heron"])
    monkeypatch.setattr("capro.stages.sight.viewer.encoder", lambda *_: pytest.fail("it needs no model"))
    assert (second.texts(["A heron", "a zorb"])[::-1] == expected).all()
