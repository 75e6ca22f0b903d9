"""Own photos, other classes, label errors, comparing, and an audit of what is new."""

import re
import shutil

import pandas as pd
import pytest

import capro
from capro.pipeline.run import Run
from helpers import HOMONYMS, clean_vectors, invoke, manifest, said, vector_rows

PARTS = {"dog": "a breed of dog, a puppy", "fighter": "a fighter with gloves in the ring"}


def labels(run):
    return manifest(run)["labels"].str[0]


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (lambda run: capro.rename(run, "Boxer", "hound"), ["crane", "hound", "iris"]),
        (lambda run: capro.merge(run, ["boxer", "iris"], "pets"), ["crane", "pets"]),
        (lambda run: capro.split(run, "boxer", PARTS), ["crane", "dog", "fighter", "iris"]),
    ],
)
def test_other_classes_keep_the_answers_are_exported_and_are_undone_exactly(
    homonym_run, tmp_path, change, names
):
    run = homonym_run
    capro.clean(run=run)
    capro.correct(run, said(("dog-130", "drop"), ("dog-131", "keep")))
    before = manifest(run)
    assert list(change(run)) == ["id", "label", "before", "after"]
    after = manifest(run)
    assert pd.read_parquet(run / "classes.parquet")["name"].tolist() == names
    assert after.loc[["dog-130", "dog-131"], "reason"].eq("corrected").all()
    assert after.loc[["dog-130", "dog-131"], "verdict"].tolist() == ["drop", "keep"]
    assert capro.clean(run=run) == ["report"]

    table, data = capro.export_classes(run, to=tmp_path / "next.csv"), Run.at(run).inputs().data
    capro.clean(
        data, run=tmp_path / "next", classes=table, until="verdict", settings={"runtime.prefect": False}
    )
    assert (labels(tmp_path / "next").fillna("") != labels(run).fillna("")).sum() <= 1

    capro.undo(run)
    pd.testing.assert_frame_equal(manifest(run), before)
    capro.redo(run)
    pd.testing.assert_frame_equal(manifest(run), after)


def test_a_split_places_each_image_and_a_bad_one_stores_nothing(homonym_run):
    capro.clean(run=homonym_run)
    for arguments, cause in [
        ({"dog": "a dog", "iris": "a plant"}, "another class"),
        ({"a": "", "b": "b"}, "'a' has none"),
    ]:
        with pytest.raises(capro.CaproError, match=cause):
            capro.split(homonym_run, "boxer", arguments)
    assert not (homonym_run / "corrections.csv").exists()
    capro.split(homonym_run, "boxer", PARTS)
    found = labels(homonym_run).filter(regex="dog|fighter")
    assert (found == found.index.str.split("-").str[0]).mean() >= 0.9


def test_a_merge_keeps_what_its_parts_kept(sighted_run):
    before = labels(sighted_run).replace({"crane": "animal", "mouse": "animal"}).dropna()
    capro.merge(sighted_run, ["crane", "mouse"], into="animal")
    assert (labels(sighted_run)[before.index] == before).mean() > 0.97


def test_trusted_photos_are_never_doubted_and_the_model_takes_their_like(tmp_path):
    def snapshots(count, seed):
        rows = vector_rows([("crane", "blur+bird+blur", count), ("iris", "blur+flower+blur", count)], seed)
        return rows.assign(id=f"own{seed}-" + rows["id"])

    scrape = vector_rows(HOMONYMS)
    own = pd.concat([snapshots(4, 1), scrape.query("id == 'machine-50'").assign(id="mine")])
    found = clean_vectors(tmp_path, scrape, trusted=own)
    assert (
        found.loc[own["id"], "verdict"].eq("keep").all() and found.loc["machine-50", "duplicate_of"] == "mine"
    )
    assert re.search(r"\S+ +9 +9 +0 +0 +0", invoke("clean", "--run", tmp_path / "run"))
    model, unseen = capro.fit(tmp_path / "run"), snapshots(20, 2)
    assert (capro.predict(unseen, model=model)["labels"].str[0] == unseen["label"]).mean() >= 0.9
    assert next(iter(capro.load_model(model).card.cross_validation)) == "trusted_top1"


def test_suggestions_name_the_swapped_labels_and_go_back_to_correct(tmp_path):
    rows, run = vector_rows([*HOMONYMS, ("iris", "dog", 4)]), tmp_path / "run"
    rows.loc[rows.index[-4:], "caption"] = ""  # or their captions would relabel them
    clean_vectors(tmp_path, rows)
    capro.fit(run)
    found, swapped = capro.suggestions(run), set(rows["id"][-4:])
    assert set(found["id"][:4]) == swapped and found["score"].is_monotonic_decreasing
    assert found.iloc[0][["label", "suggested", "action"]].tolist() == ["iris", "boxer", "relabel"]
    invoke("suggestions", "--run", run, "--to", form := tmp_path / "form.csv")
    assert "or rather <b>boxer</b>" in (tmp_path / "form.csv.html").read_text()
    assert "Verdicts changed: 4." in invoke("correct", form, "--run", run, "--list")
    assert labels(run)[list(swapped)].eq("boxer").all() and swapped.isdisjoint(capro.suggestions(run)["id"])


def test_forms_show_their_pictures_in_a_notebook(run):
    assert capro.questions(run, 3)._repr_html_().count("data:image/webp") == 3


def test_two_runs_and_two_models_are_compared(homonym_run, tmp_path):
    old = shutil.copytree(homonym_run, tmp_path / "old")
    capro.correct(homonym_run, said(*((f"dog-{n}", "relabel", "iris") for n in range(130, 190))))
    moved = capro.compare(old, homonym_run)
    assert list(moved)[:4] == ["id", "label", "before", "after"] and set(moved["reason"]) == {"corrected"}
    good, bad = capro.fit(old), capro.fit(homonym_run)
    found = capro.compare(good, bad, vector_rows([("boxer", "dog", 12), ("crane", "bird", 9)], seed=1))
    assert found.set_index("label").loc["boxer", ["images", "recall_a", "recall_b"]].tolist() == [12, 1, 0]
    assert len(found.attrs["only_a"]) == 12 and found.attrs["p_value"] == pytest.approx(2 / 2**12)
    capro.undo(homonym_run)
    assert "The difference is more than chance" in invoke("train", "--run", homonym_run)
    with pytest.raises(capro.CaproError, match="two runs, or two models"):
        capro.compare(old, good)


def test_an_audit_is_topped_up_with_what_is_new(tmp_path):
    rows, run = vector_rows([*HOMONYMS, ("iris", "flower", 120)]), tmp_path / "run"
    clean_vectors(tmp_path, rows[:-120])
    with pytest.raises(capro.CaproError, match="Only a finished audit"):
        capro.audit(run, new=True)
    capro.estimate(run, capro.audit(run, 60).assign(action="keep"))
    clean_vectors(tmp_path, rows)
    assert "between 0.5" in invoke("status", "--run", run) and "capro audit --new" in invoke(
        "clean", "--run", run
    )
    form = capro.audit(run, 40, new=True)
    assert set(form["id"]) <= set(rows["id"][-120:])
    found = capro.estimate(run, form.assign(action=["drop"] * 4 + ["keep"] * 36))
    assert 0.85 < found["precision_low"] < found["precision"] == pytest.approx((170 + 108) / 286, abs=0.01)
