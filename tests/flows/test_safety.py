"""With default settings nothing of the user's is lost, and no result is silently wrong."""

import json
import shutil
import zipfile

import pandas as pd
import pytest

import capro
from capro.pipeline.run import Run
from helpers import (
    CLASSES,
    HOMONYMS,
    QUICK,
    clean_vectors,
    encoded,
    manifest,
    picture,
    put,
    vector_rows,
    write_classes,
    write_table,
)

BRIEF = {"train.epochs": 1}


def project(folder, seed=0):
    """A table of pictures and its classes, under the names that every project has."""
    rows = [(f"images/{number}.png", ["crane", "iris"][number % 2]) for number in range(12)]
    for number, (name, _) in enumerate(rows):
        put(folder / name, encoded(picture(100 * seed + number), "PNG"))
    return write_table(folder / "scrape.csv", ["image", "label"], rows), write_classes(folder)


def clean_project(folder, **options):
    data, classes = project(folder)
    capro.clean(data, classes=classes, run=folder / "run", settings=QUICK, until="verdict", **options)
    return folder / "run"


def said(file, *rows):
    return write_table(file, ["id", "action"], rows)


def verdict(run, name):
    return manifest(run)["verdict"][name]


def test_a_cleaning_deletes_only_what_it_wrote(tmp_path):
    data, classes = project(tmp_path / "scrape")
    with zipfile.ZipFile(archive := tmp_path / "scrape.zip", "w") as packed:
        for file in [data, *data.parent.glob("images/*")]:
            packed.write(file, file.relative_to(data.parent))
    run = tmp_path / "run"
    names = ["unpacked/mine/notes.txt", "given/a.txt", "splits/a.txt", "demo/scrape.csv", ".video.partial"]
    mine = [put(run / name, "mine") for name in names]
    capro.clean(archive, classes=classes, run=run, settings=QUICK, until="verdict")
    shard = next(run.glob("cache/encode-images/*/*.parquet"))
    names = ["stages/mine/a.txt", "stages/verdict/v1/a.txt", "cache/ingest/a.parquet"]
    mine += [put(path, "mine") for path in [*(run / name for name in names), shard.with_name("a.parquet")]]
    for stage in ("ingest", "encode-images", "mine", "verdict"):
        capro.run_stage(stage, run=run, force=True)
    assert [file.read_text() for file in mine] == ["mine"] * len(mine)


@pytest.mark.parametrize("name", [path.name for path in Run.at("run").reserved()])
def test_a_folder_that_holds_a_name_of_the_run_is_refused(tmp_path, name):
    put(tmp_path / name, '{"format": 1}')
    with pytest.raises(capro.CaproError, match=r"is not a run|is not capro's"):
        capro.clean(run=tmp_path)
    assert (tmp_path / name).read_text() == '{"format": 1}'


def test_files_that_the_user_put_into_a_run_are_not_replaced(homonym_run):
    put(homonym_run / "models/default/report.html", "mine")
    with pytest.raises(capro.CaproError, match="is no model of capro's"):
        capro.fit(homonym_run)
    with pytest.raises(capro.CaproError, match="writes its own"):
        capro.clean(homonym_run / "manifest.parquet", run=homonym_run)
    pd.DataFrame({"word": ["mine"]}).to_parquet(homonym_run / "keywords.parquet")
    with pytest.raises(capro.CaproError, match="writes its own"):
        capro.clean(run=homonym_run)


def test_an_export_spares_hidden_files_that_are_not_its_own(run, tmp_path):
    mine = put(tmp_path / "out/.download.partial/a.txt", "mine")
    with pytest.raises(capro.CaproError, match="is not empty"):
        capro.export(run, to=tmp_path / "out", format="csv")
    assert mine.exists()


@pytest.mark.parametrize("give", [capro.correct, lambda run, file: capro.clean(run=run, corrections=file)])
def test_a_file_that_was_taken_never_overrules_a_later_answer(homonym_run, tmp_path, give):
    file = said(tmp_path / "f.csv", ("bird-0", "drop"))
    give(homonym_run, file)
    assert verdict(homonym_run, "bird-0") == "drop"
    capro.correct(homonym_run, pd.DataFrame({"id": ["bird-0"], "action": "keep"}))
    give(homonym_run, file)
    give(homonym_run, file := file.rename(tmp_path / "renamed.csv"))
    give(homonym_run, said(file, ("bird-0", "drop"), ("bird-1", "drop")))
    assert [verdict(homonym_run, name) for name in ("bird-0", "bird-1")] == ["keep", "drop"]
    for action in ("keep", "drop"):  # An edit is a new word, also where it goes back to an earlier one.
        give(homonym_run, said(file, ("bird-0", "drop"), ("bird-1", action)))
        assert verdict(homonym_run, "bird-1") == action


def test_an_undone_file_stays_undone_in_a_cleaning_until_it_is_given_on_purpose(homonym_run, tmp_path):
    file = said(tmp_path / "f.csv", ("bird-0", "drop"))
    capro.clean(run=homonym_run, corrections=file)
    capro.undo(homonym_run)
    capro.clean(run=homonym_run, corrections=file)
    assert verdict(homonym_run, "bird-0") == "keep"
    capro.correct(homonym_run, file)
    assert verdict(homonym_run, "bird-0") == "drop"


def test_a_cleaning_checks_its_corrections_as_correct_does(tmp_path):
    rows, file = vector_rows(HOMONYMS), tmp_path / "f.csv"
    with pytest.raises(capro.CaproError, match="no row with the id 'bird-999'"):
        clean_vectors(tmp_path, rows[1:], corrections=said(file, ("bird-1", "drop"), ("bird-999", "drop")))
    assert not (tmp_path / "run/corrections.csv").exists()
    grown = clean_vectors(tmp_path, rows, corrections=said(file, ("bird-1", "drop"), ("bird-0", "drop")))
    assert list(grown.query("reason == 'corrected'").index) == ["bird-0", "bird-1"]
    with pytest.raises(capro.CaproError, match="no 'action' column"):
        capro.correct(tmp_path / "run", pd.DataFrame({"id": ["bird-2"], "verdict": "drop"}))


def test_a_run_never_takes_the_files_of_another_project(tmp_path):
    before = manifest(run := clean_project(tmp_path / "first"))
    other, _ = project(tmp_path / "second", seed=1)  # the same table, of other pictures
    moved = run.rename(tmp_path / "second/run")
    with pytest.raises(capro.CaproError, match=r"was moved.*\nGive the one that you mean as DATA"):
        capro.clean(run=moved)
    assert manifest(moved).equals(before) and capro.export(moved, to=tmp_path / "out", format="csv")
    capro.clean(other, run=moved, until="verdict")
    assert manifest(moved)["image"].str.startswith(str(other.parent)).all()


def test_a_project_that_was_moved_whole_needs_no_cleaning(tmp_path):
    clean_project(tmp_path / "here")
    run = shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy) / "run"
    shutil.rmtree(tmp_path / "here")
    assert capro.export(run, to=tmp_path / "out", format="csv") and capro.fit(run, settings=BRIEF)
    write_classes(run.parent, {"crane": CLASSES["crane"]})
    with pytest.raises(capro.CaproError, match="the classes table changed"):
        capro.fit(run)


CHANGES = {
    "the classes table changed": lambda folder: write_classes(folder, {"crane": CLASSES["crane"]}),
    "the data changed": lambda folder: put(folder / "scrape.csv", "image,label\nimages/0.png,crane\n"),
    "an image changed": lambda folder: put(folder / "images/0.png", encoded(picture(99), "PNG")),
    "an image is gone": lambda folder: (folder / "images/0.png").unlink(),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_training_and_exporting_stop_for_the_same_changes(tmp_path, cause):
    run = clean_project(tmp_path)
    CHANGES[cause](tmp_path)
    for use in (capro.fit, lambda run: capro.export(run, to=tmp_path / "out", format="csv")):
        with pytest.raises(capro.CaproError, match=f"{cause}.*\nRun: capro clean"):
            use(run)


def test_a_run_whose_inputs_are_out_of_reach_still_trains(tmp_path):
    run = clean_project(tmp_path / "project").rename(tmp_path / "run")
    shutil.rmtree(tmp_path / "project")
    assert capro.load_model(capro.fit(run, settings=BRIEF)).classes == list(CLASSES)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.backbone": "timm/resnet50.a1_in1k"}, "needs train.mode=finetune"),
        ({"train.method": "vanilla", "train.gamma": 0.9}, "needs train.method=capro"),
        ({"match.top_k": 3}, "Only a cleaning can change match.top_k"),
    ],
)
def test_a_setting_that_training_would_ignore_is_refused(homonym_run, settings, message):
    with pytest.raises(capro.CaproError, match=message):
        capro.fit(homonym_run, settings=settings)


def test_other_commands_refuse_what_they_would_ignore_and_a_card_names_only_what_acted(homonym_run):
    with pytest.raises(capro.CaproError, match=r"sight\.size would have no effect"):
        capro.clean(run=homonym_run, settings={"sight.model": "none", "sight.size": 224})
    capro.fit(homonym_run, settings={"train.gamma": 0.9, **BRIEF})
    model = capro.fit(homonym_run, settings={"train.method": "vanilla"})
    assert "gamma" not in json.loads((model / "model.json").read_text())["chosen"]
    with pytest.raises(capro.CaproError, match=r"Only a training can change train\.unknown_share"):
        capro.predict(vector_rows(HOMONYMS), model=model, settings={"train.unknown_share": 0.5})


def test_an_answer_may_name_an_image_as_the_report_does(tmp_path):
    rows = vector_rows(HOMONYMS)
    rows["id"] = [f"https://me:word@example.org/{name}?sig=1" for name in rows["id"]]
    clean_vectors(tmp_path, rows)
    changed = capro.correct(
        tmp_path / "run", said(tmp_path / "f.csv", ("https://example.org/bird-0", "drop"))
    )
    assert rows["id"][0] in set(changed["id"])


def test_one_image_under_two_keywords_leaves_the_run_with_one_label_an_image(tmp_path):
    rows = vector_rows(HOMONYMS)
    rows.loc[130, "label"] = "boxer|iris"
    assert list(clean_vectors(tmp_path, rows)["labels"]["dog-130"]) == ["boxer"]
    model = capro.fit(tmp_path / "run", settings=BRIEF)
    assert "top1" in capro.evaluate(rows, model=model, include_seen=True)
    rows.loc[130:150, "label"] = "boxer|iris"
    with pytest.raises(capro.CaproError, match=r"data\.multi_label=true"):
        clean_vectors(tmp_path, rows)


def test_a_model_sees_no_row_of_the_test_split(tmp_path):
    rows = vector_rows(HOMONYMS)
    rows["split"] = ["test" if number % 3 == 0 else "train" for number in range(len(rows))]
    clean_vectors(tmp_path, rows)
    learned = pd.read_parquet(capro.fit(tmp_path / "run", settings=BRIEF) / "labels.parquet")
    assert set(learned["id"]) == set(rows.query("split == 'train'")["id"])
