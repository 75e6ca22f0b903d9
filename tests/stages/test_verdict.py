"""Planted noise, from vectors and captions to the manifest."""

import numpy as np
import pandas as pd
import pytest

import capro
from capro.stages.encode_captions import CaptionSettings
from capro.stages.verdict.manifest import REASONS
from helpers import CLASSES, HOMONYMS, clean_vectors, manifest, vector_rows, write_table

SHOP = {
    "shirt": "shirt: a garment with a collar and buttons",
    "boxer": CLASSES["boxer"],
    "iris": CLASSES["iris"],
}
SHIRT, TEE = "formal collar check oxford", "T-shirt tee print round"


def kept_share(found, subject):
    return (found["verdict"][found.index.str.startswith(subject)] == "keep").mean()


def doubts(run):
    return pd.read_parquet(run / "classes.parquet").set_index("name")["doubts"].map(list).to_dict()


def shop_rows(tees=130):
    groups = [("shirt", SHIRT, 70), ("shirt", TEE, tees), ("boxer", "dog", 80), ("iris", "flower", 80)]
    return vector_rows(groups, near={TEE: SHIRT})


def test_the_definition_beats_a_wrong_majority(homonym_run):
    found = manifest(homonym_run)
    assert min(kept_share(found, subject) for subject in ("bird", "dog", "flower")) >= 0.95
    assert kept_share(found, "machine") == kept_share(found, "fighter") == 0
    assert found[found["anchor_for"].map(len) > 0].index.str.match("bird|dog|flower").all()
    assert set(found["reason"]) <= set(REASONS) and found["score"].between(0, 1).all()
    assert ((found["labels"].map(len) == 1) == found["verdict"].isin(["keep", "relabel"])).all()


@pytest.mark.parametrize(
    "settings",
    [{"enhance.graph": "knn"}, {"match.distance": "reranked"}, {"neighbors.search": "approximate"}],
    ids=str,
)
def test_the_switches_find_the_same_sense(homonym_run, settings):
    capro.clean(run=homonym_run, settings=settings, until="verdict")
    found = manifest(homonym_run)
    assert kept_share(found, "bird") > 0.9 and kept_share(found, "machine") < 0.05


def test_without_faiss_the_neighbours_are_the_same(homonym_run, monkeypatch):
    before = manifest(homonym_run)
    monkeypatch.setattr("capro.stages.shared.search.has_faiss", lambda: False)
    capro.run_stage("neighbors", run=homonym_run, force=True)
    capro.clean(run=homonym_run, until="verdict")
    assert manifest(homonym_run)["verdict"].equals(before["verdict"])


def test_with_no_captions_the_majority_is_trusted_and_that_is_said(tmp_path, caplog):
    found = clean_vectors(tmp_path, vector_rows(HOMONYMS).drop(columns="caption"))
    assert kept_share(found, "machine") > 0.9 > 0.1 > kept_share(found, "bird")
    assert "only the images are used" in caplog.text and "Sight abstains" in caplog.text
    assert doubts(tmp_path / "run") == {name: ["unjudged"] for name in CLASSES}
    assert found["score"].max() <= 0.85


def test_one_stray_caption_does_not_turn_a_class(tmp_path):
    rows = vector_rows([("crane", "bird", 160), ("crane", "machine", 30), *HOMONYMS[2:]]).assign(caption="")
    rows.loc[170, "caption"] = "holiday with Peter"
    found = clean_vectors(tmp_path, rows)
    assert kept_share(found, "bird") > 0.95 and kept_share(found, "machine") == 0


def test_two_names_for_one_thing_are_doubted_and_plain_classes_are_not(tmp_path):
    rows = vector_rows([*HOMONYMS, ("flag", "flower", 60)])
    clean_vectors(tmp_path, rows, CLASSES | {"flag": CLASSES["iris"], "absent": "nothing"})
    found = doubts(tmp_path / "run")
    assert found["crane"] == found["boxer"] == [] and found["absent"] == ["no_images"]
    assert "same_as_other" in found["iris"] and "same_as_other" in found["flag"]


def test_a_wanted_precision_replaces_the_threshold_and_contradictions_are_refused(homonym_run, caplog):
    for settings in ({"verdict.keep_above": 0.1}, {"verdict.keep_above": 0.9, "verdict.precision": 0.9}):
        with pytest.raises(capro.CaproError, match=r"verdict\.keep_above"):
            capro.clean(run=homonym_run, settings=settings)
    assert capro.clean(run=homonym_run, settings={"verdict.keep_above": 0.9}, until="verdict") == ["verdict"]
    capro.clean(run=homonym_run, settings={"verdict.precision": 0.75}, until="verdict")
    assert "takes the place of the run's verdict.keep_above" in caplog.text
    kept = manifest(homonym_run).query("verdict == 'keep'")["score"]
    assert kept.mean() >= 0.75 and len(kept) >= 160


def test_a_rival_does_not_override_the_distance(tmp_path):
    def fits(distance):
        clean_vectors(tmp_path, shop_rows(), SHOP, {"shirt": "T-shirt"}, {"match.distance": distance})
        matches = pd.read_parquet(tmp_path / "run/stages/match/matches.parquet").query("label == 'shirt'")
        assert kept_share(manifest(tmp_path / "run"), TEE) < 0.05
        return matches.set_index("id")["margin"]

    assert (fits("cosine") - fits("reranked")).abs().mean() > 0.01


def test_an_unlike_for_the_whole_run_reaches_every_class_but_its_namesake(tmp_path):
    found = clean_vectors(tmp_path, shop_rows(), SHOP, settings={"classes.unlike": "T-shirt | Iris"})
    assert kept_share(found, SHIRT) > 0.9 and kept_share(found, TEE) < 0.05
    unlike = pd.read_parquet(tmp_path / "run/stages/classes/classes.parquet")["unlike"].map(list)
    assert unlike.tolist() == [["T-shirt", "Iris"], ["T-shirt", "Iris"], ["T-shirt"]]


def test_a_dropped_image_moves_only_if_its_caption_agrees(tmp_path):
    rows = vector_rows([*HOMONYMS, ("crane", "flower", 2)])
    rows.loc[len(rows) - 2 :, "caption"] = ["iris, a plant with showy flowers", ""]
    moved, unsure = (row for _, row in clean_vectors(tmp_path, rows)[-2:].iterrows())
    assert (moved["verdict"], list(moved["labels"])) == ("relabel", ["iris"])
    assert (unsure["verdict"], unsure["reason"], len(unsure["labels"])) == ("review", "like_other_class", 0)


def test_a_person_overrules_a_guess(tmp_path):
    rows = vector_rows([*HOMONYMS, ("crane", "flower", 1)])
    rows.loc[len(rows) - 1, "caption"] = "iris, a plant with showy flowers"
    said = write_table(tmp_path / "c.csv", ["id", "action", "label"], [(rows["id"].iloc[-1], "drop", "iris")])
    assert clean_vectors(tmp_path, rows)["verdict"].iloc[-1] == "relabel"
    assert clean_vectors(tmp_path, rows, corrections=said)["verdict"].iloc[-1] == "drop"


def test_a_rival_removes_a_look_alike_majority_and_an_absent_one_changes_nothing(tmp_path, caplog):
    plain = clean_vectors(tmp_path, shop_rows(), SHOP)
    assert kept_share(plain, TEE) > 0.9
    pd.testing.assert_frame_equal(clean_vectors(tmp_path, shop_rows(), SHOP, {"shirt": "submarine"}), plain)
    assert "has no effect" in caplog.text
    found = clean_vectors(tmp_path, shop_rows(), SHOP, {"shirt": "T-shirt"})
    assert kept_share(found, SHIRT) > 0.9 and kept_share(found, TEE) < 0.05
    assert "look_alike" in set(found["reason"])


def test_a_few_corrections_mend_many_images_and_survive(tmp_path):
    rows = shop_rows()
    clean_vectors(tmp_path, rows, SHOP)
    asked = capro.questions(tmp_path / "run", n=20).query("id != @rows.id[200]")["id"]
    said = [(name, "Drop" if name.startswith(TEE) else "keep", "") for name in asked]
    run, file = tmp_path / "run", write_table(tmp_path / "c.csv", ["id", "action", "label"], said)
    capro.clean(run=run, corrections=file)
    capro.clean(
        run=run,
        corrections=write_table(file, ["id", "action", "label"], [(rows["id"][200], "relabel", "IRIS")]),
    )
    file.unlink()
    capro.clean(run=run, settings={"match.top_k": 40})
    found = manifest(run)
    assert (found["reason"] == "corrected").sum() == len(asked) + 1
    assert list(found["labels"].iloc[200]) == ["iris"] and found["verdict"].iloc[200] == "relabel"
    assert kept_share(found, SHIRT) > 0.8 and kept_share(found, TEE) < 0.2


def test_a_mistyped_correction_is_refused_and_not_remembered(homonym_run, tmp_path):
    file = write_table(tmp_path / "c.csv", ["id", "action", "label"], [("bird-0", "relabel", "boxxer")])
    with pytest.raises(capro.CaproError, match="Did you mean 'boxer'"):
        capro.clean(run=homonym_run, corrections=file)
    assert capro.clean(run=homonym_run) == []


def test_each_label_of_multi_label_data_has_its_own_verdict(multi_label_run):
    labels = pd.read_parquet(multi_label_run / "labels.parquet")
    labels["subject"] = labels["id"].str.split("-").str[0]
    usual = labels.groupby(["subject", "label"])["verdict"].agg(lambda verdicts: verdicts.mode()[0])
    assert usual["bird+flower", "crane"] == usual["bird+flower", "iris"] == usual["dog", "boxer"] == "keep"
    assert usual["dog", "crane"] == "drop"
    assert usual["flower+dog", "iris"] == "keep"


def test_one_class_is_split_only_if_its_captions_follow_the_split(tmp_path, caplog):
    only = {"crane": CLASSES["crane"]}
    found = clean_vectors(tmp_path, vector_rows(HOMONYMS[:2]), only)
    assert kept_share(found, "bird") > 0.9 and kept_share(found, "machine") < 0.1
    assert "verdicts are weaker" in caplog.text
    assert kept_share(clean_vectors(tmp_path, vector_rows([("crane", "bird", 120)]), only), "bird") == 1


@pytest.mark.parametrize("count", [1, 5])
def test_a_tiny_set_with_empty_classes_cleans_and_trains(tmp_path, caplog, count):
    assert (
        list(clean_vectors(tmp_path, vector_rows([("crane", "bird", count)]))["verdict"]) == ["keep"] * count
    )
    assert "No usable image is labelled boxer, iris" in caplog.text
    model = capro.fit(tmp_path / "run", settings={"train.epochs": 4})
    assert "without the classes that kept no image: boxer, iris" in caplog.text
    assert capro.evaluate(tmp_path / "data.parquet", model=model, include_seen=True)["top1"] == 1


def test_text_vectors_replace_the_encoder_and_need_their_model_named(homonym_run, tmp_path):
    rows = vector_rows(HOMONYMS)
    stored = pd.read_parquet(homonym_run / "stages/encode-captions/vectors.parquet").set_index("id")["vector"]
    rows = rows.drop(columns="caption").assign(text_embedding=[stored.get(name) for name in rows["id"]])
    with pytest.raises(capro.CaproError, match=r"captions\.model"):
        clean_vectors(tmp_path, rows)
    named = {"captions.model": CaptionSettings().model}
    assert clean_vectors(tmp_path, rows, settings=named)["verdict"].equals(manifest(homonym_run)["verdict"])
    with pytest.raises(capro.CaproError, match="text_embedding is 3 wide"):
        clean_vectors(tmp_path, rows.assign(text_embedding=[np.ones(3)] * len(rows)), settings=named)


def test_an_ambiguous_name_stops_before_any_stage_with_the_likeliest_sense_first(tmp_path):
    vector_rows([("crane", "bird", 20)]).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(capro.CaproError, match=r"name,synset,definition\ncrane,crane\.n\.05"):
        capro.clean(tmp_path / "data.parquet", run=tmp_path / "run")
    assert not (tmp_path / "run/stages").exists()
