"""The words that sight is given, and the real model on the drawn demo set."""

import json
import shutil

import pandas as pd
import pytest
import transformers
from scipy.special import expit

import capro
from capro.data.classes.specs import ClassSpec
from capro.pipeline import tables
from capro.pipeline.run import Run
from capro.pipeline.runtime import RuntimeSettings
from capro.stages.judge import SHIPPED_WEIGHTS
from capro.stages.judge.model import Weights
from capro.stages.judge.prompts import Wording
from capro.stages.sight.settings import SightSettings
from capro.stages.sight.viewer import Viewer
from helpers import manifest, put

RIGHT = "bird|rodent|palm_tree|sailboat"


def without_captions(run):
    table = run / "demo/scrape.csv"
    pd.read_csv(table).drop(columns="caption").to_csv(table, index=False)


@pytest.mark.parametrize(
    ("spec", "full", "genus"),
    [
        (ClassSpec("n02012849", "n02012849"), "crane, a kind of wading bird", "a kind of wading bird"),
        (ClassSpec("crane", "n02012849", "a bird"), "crane, a bird", None),
        (ClassSpec("C++_logo", None, "the C++ logo, in blue"), "the C++ logo, in blue", "the , in blue"),
        (ClassSpec("ant", None, "a plant"), "ant, a plant", None),
        (ClassSpec("Zorbs"), "Zorbs", None),
    ],
)
def test_the_wording_of_a_class(spec, full, genus):
    assert (Wording.of(spec).full, Wording.of(spec).genus) == (full, genus)


def test_an_edit_of_the_prompts_makes_the_features_stale(run, tmp_path, monkeypatch):
    monkeypatch.setattr("capro.stages.judge.PROMPTS", put(tmp_path / "prompts.toml", "things = ''"))
    assert capro.clean(run=run, until="evidence") == ["features"]


def test_one_pass_gives_the_vectors_of_every_image(_first_contact):
    run = Run.at(_first_contact[0])
    assert run.record("sight").counts == {"seen": 0} and not run.cache("encode-images").exists()
    assert run.record("features").counts["by_sight"] == run.record("features").counts["pairs"]


def test_the_stored_parts_of_the_families_add_up_to_the_log_odds(_first_contact):
    pairs = Run.at(_first_contact[0]).read(tables.PAIRS).to_pandas()
    odds = pairs.filter(like="_odds").sum(axis=1) + Weights.read(SHIPPED_WEIGHTS).with_sight.label.bias
    assert (odds < 0).sum() > 10 and (pairs["score"] - expit(odds))[odds < 0].abs().max() < 1e-4


def test_weights_of_ones_own_are_used_and_a_wrong_file_is_refused(sighted_run, tmp_path):
    run, weights = sighted_run, Weights.read(SHIPPED_WEIGHTS)
    weights.with_sight.label.bias = -30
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


def test_the_medium_is_inferred_and_can_be_set_for_one_class_or_for_all(sighted_run):
    def media():
        return pd.read_parquet(sighted_run / "classes.parquet").set_index("name")["medium"].to_dict()

    assert set(media().values()) == {"drawings"}
    changed = capro.describe(sighted_run, "crane", medium="Photos")
    assert set(changed.dropna()["label"]) == {"crane"} and media()["crane"] == "photographs"
    capro.clean(run=sighted_run, until="verdict", settings={"sight.medium": "photographs"})
    assert (manifest(sighted_run)["explanation"] == "a drawing, not a photo").mean() > 0.5


def test_without_captions_it_finds_the_meant_sense(sighted_run):
    without_captions(sighted_run)
    assert "encode-images" not in capro.clean(run=sighted_run, until="verdict")
    found = manifest(sighted_run)
    assert ((found["verdict"] == "keep") == found.index.str.contains(RIGHT)).mean() > 0.97


@pytest.mark.slow
def test_an_unlike_works_without_captions_and_an_empty_class_does_not_stop_training(sighted_run, caplog):
    without_captions(sighted_run)
    capro.clean(run=sighted_run, until="verdict", settings={"classes.unlike": "a bird|piano"})
    removed = Run.at(sighted_run).read(tables.UNLIKE_TERMS)["removed"].to_pylist()
    assert removed[0] > 10 and removed[1] == 0 and "removed no image: 'piano'" in caplog.text
    assert manifest(sighted_run).loc["images/bird-0.jpg", "reason"] == "look_alike"
    capro.clean(run=sighted_run, until="verdict", settings={"classes.unlike": "default"})
    capro.describe(sighted_run, "sailboat", unlike="photos only")
    assert "removes most of sailboat" in caplog.text
    classes = pd.read_parquet(sighted_run / "classes.parquet").set_index("name")
    assert classes["kept"]["sailboat"] == 0 and classes["kept"]["crane"] > 13
    assert "nothing_fits" in classes["doubts"]["sailboat"]
    model = capro.fit(sighted_run, settings={"train.epochs": 4})
    predicted = capro.predict(sighted_run / "demo/val.csv", model=model)
    assert {label for labels in predicted["labels"] for label in labels} == {"crane", "mouse", "palm"}


def test_several_labels_are_served(sighted_run):
    without_captions(sighted_run)
    capro.clean(run=sighted_run, until="verdict", settings={"data.multi_label": True})
    found = manifest(sighted_run)
    assert ((found["labels"].map(len) > 0) == found.index.str.contains(RIGHT)).mean() > 0.95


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


@pytest.mark.slow
def test_sight_and_its_texts_make_a_classifier_of_three_images_a_class(sighted_run):
    found = manifest(sighted_run)
    kept = found[found["verdict"] == "keep"]
    surplus = kept.index[kept.groupby(kept["labels"].str[0]).cumcount() >= 3]
    capro.correct(sighted_run, pd.DataFrame({"id": surplus, "action": "drop"}), spread=False)
    model = capro.fit(sighted_run, settings={"train.epochs": 3})
    card = capro.load_model(model).card
    assert "siglip" in card.encoder and not card.encoders_compared and card.validation["top1"] == 1


def test_another_run_takes_its_texts_from_the_shared_cache(_first_contact, tmp_path, monkeypatch):
    first, second = (Viewer(SightSettings(), tmp_path / name, RuntimeSettings()) for name in "ab")
    expected = first.texts(["a zorb", "a heron"])
    monkeypatch.setattr("capro.stages.sight.viewer.encoder", lambda *_: pytest.fail("it needs no model"))
    assert (second.texts(["A heron", "a zorb"])[::-1] == expected).all()
