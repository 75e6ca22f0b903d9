"""Tables in memory, the user's own columns, several keywords, unlabelled rows, and a scrape that grows."""

import datasets
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import capro
from helpers import CLASSES, HOMONYMS, QUICK, clean_vectors, command, manifest, vector_rows, write_table

CLASS_FRAME = pd.DataFrame({"name": list(CLASSES), "definition": list(CLASSES.values())})


@pytest.mark.parametrize(
    "convert", [lambda frame: frame.set_index("id"), pa.Table.from_pandas, datasets.Dataset.from_pandas]
)
def test_a_table_in_memory_is_taken_wherever_a_path_is(_homonym_run, tmp_path, convert):
    rows, run = vector_rows(HOMONYMS), tmp_path / "run"
    options = {"run": run, "classes": pa.Table.from_pandas(CLASS_FRAME), "until": "verdict"}
    capro.clean(convert(rows), settings={"runtime.prefect": False}, **options)
    assert manifest(run)["verdict"].equals(manifest(_homonym_run)["verdict"])
    assert capro.clean(convert(rows), **options) == capro.clean(run=run, until="verdict") == []
    held_out = convert(vector_rows([("crane", "bird", 5), ("iris", "flower", 5)], seed=1))
    model = capro.fit(run, val=held_out, settings={"train.epochs": 3})
    assert capro.evaluate(held_out, model=model)["top1"] == 1
    assert len(capro.predict(held_out, model=model)) == 10


def test_a_frame_may_hold_relative_paths_or_pictures_and_a_dataset_its_class_names(_cleaned, monkeypatch):
    monkeypatch.chdir(_cleaned / "scrape")
    paths = ["images/bird-0.jpg", "images/hand-0.jpg"]
    for images in (paths, list(map(Image.open, paths))):
        assert capro.inspect(pd.DataFrame({"image": images, "label": ["a", 7]})).classes == {"7": 1, "a": 1}
    kinds = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=["a", "b"])})
    data = datasets.Dataset.from_dict({"image": paths, "label": [0, 1]}, kinds).select([1])
    assert capro.inspect(data).classes == {"a": 0, "b": 1}
    with pytest.raises(capro.CaproError, match="not a table"):
        capro.inspect({"image": paths})


def test_own_columns_reach_the_manifest_and_every_export(run, tmp_path):
    rows = pd.read_csv(run / "scrape/scrape.csv").assign(
        **{"Licence v1.0": "=CC-BY", "score": range(121), "tags2": None}
    )
    rows.to_parquet(run / "scrape/own.parquet")
    capro.clean(run / "scrape/own.parquet", run=run, until="verdict")
    found = manifest(run)
    assert list(found["source_score"]) == list(range(121)) and found["score"].max() <= 1
    for form, loader in {
        "imagefolder": "imagefolder",
        "parquet": "parquet",
        "webdataset": "webdataset",
        "csv": None,
    }.items():
        capro.export(run, to=tmp_path / form, format=form)
        if loader:
            row = datasets.load_dataset(loader, data_dir=str(tmp_path / form), cache_dir=tmp_path / "hf")[
                "train"
            ][0]
            row = row.get("json", row)
        else:
            row = pd.read_csv(tmp_path / "csv/data.csv").iloc[0]
        assert (
            row["Licence v1.0"].endswith("=CC-BY") and row["source_score"] == found["source_score"][row["id"]]
        )


def test_a_split_column_keeps_the_test_rows_out_of_the_run(tmp_path):
    rows = vector_rows(HOMONYMS)
    rows["split"] = ["test" if number % 5 == 0 else "train" for number in range(len(rows))]
    assert list(clean_vectors(tmp_path, rows).index) == list(rows.query("split == 'train'")["id"])


def test_an_export_and_a_form_inside_the_scrape_leave_the_run_up_to_date(run):
    scrape = run / "scrape"
    capro.clean(scrape, run=run, until="verdict")
    capro.export(run, to=scrape / "exports/v1", format="imagefolder", split="0.8,0.1,0.1")
    command("audit", "--run", run, "--to", scrape / "form.csv")
    assert (scrape / "form.csv").exists() and capro.clean(run=run, until="verdict") == []


def test_several_keywords_make_one_class_and_each_has_its_yield(tmp_path):
    groups = [("Grus", "bird", 40), ("crane", "bird", 10), *HOMONYMS[1:]]
    classes = CLASS_FRAME.assign(queries=["grus|whooper", "", ""])
    capro.clean(vector_rows(groups), run=tmp_path, classes=classes, settings={"runtime.prefect": False})
    found = pd.read_parquet(tmp_path / "keywords.parquet").query("`class` == 'crane'").set_index("keyword")
    assert found["images"].to_dict() == {"grus": 40, "crane": 90}
    assert found["yield"]["grus"] > 0.9 and found["yield"]["crane"] < 0.15
    assert 'id="keywords"' in (tmp_path / "report.html").read_text()


def test_unlabelled_rows_are_sorted_into_the_classes_or_dropped(tmp_path):
    rows = vector_rows(HOMONYMS)
    with pytest.raises(capro.CaproError, match=r"data\.unlabelled=mine"):
        clean_vectors(tmp_path, rows.drop(columns="label"))
    rows.loc[1::2, ["label", "caption"]] = ""
    found = clean_vectors(tmp_path, rows, settings={"data.unlabelled": "mine"})[1::2]
    subjects = found.index.str.split("-").str[0]
    wanted = subjects.map(
        {"bird": ["crane"], "dog": ["boxer"], "flower": ["iris"], "machine": [], "fighter": []}
    )
    assert sum(
        list(ours) == theirs for ours, theirs in zip(found["labels"], wanted, strict=True)
    ) > 0.95 * len(found)
    assert set(found.query("verdict == 'relabel'")["reason"]) == {"mined"}


def test_sight_sorts_a_pool_with_no_labels_or_captions(sighted_run):
    pool = sighted_run / "demo/pool.csv"
    pd.read_csv(sighted_run / "demo/scrape.csv")[["image"]].to_csv(pool, index=False)
    capro.clean(
        pool,
        run=sighted_run,
        classes=pool.with_name("classes.csv"),
        settings={"data.unlabelled": "mine"},
        until="verdict",
    )
    found = manifest(sighted_run)
    wanted = {"bird": "crane", "rodent": "mouse", "palm_tree": "palm", "sailboat": "sailboat"}
    subjects = found.index.str.extract(r"/(\w+)", expand=False)
    assert (found["labels"].map("".join) == subjects.map(wanted).fillna("")).mean() > 0.9


def test_a_new_batch_is_one_more_place_and_the_changes_are_listed(run, tmp_path, caplog):
    capro.correct(run, pd.DataFrame({"id": ["images/bird-1.jpg"], "action": ["drop"]}))
    first, before = run / "scrape/scrape.csv", manifest(run)
    first.write_text("".join(line for line in first.read_text().splitlines(True) if "hand-0." not in line))
    (tmp_path / "images").mkdir()
    (tmp_path / "images/bird-0.jpg").write_bytes((run / "scrape/images/sailboat-0.jpg").read_bytes()[:500])
    batch = write_table(tmp_path / "june.csv", ["image", "label"], [("images/bird-0.jpg", "crane")])
    settings = {"verdict.keep_above": 0.99, "data.max_failures": 1}
    capro.clean([first, batch], run=run, settings=settings, until="dedupe")
    with caplog.at_level("INFO", "capro"):
        capro.clean(run=run, until="verdict")
    changes, after = pd.read_parquet(run / "changes.parquet").set_index("id"), manifest(run)
    both = before.index.intersection(after.index)
    flipped = dict.fromkeys(both[before["verdict"][both] != after["verdict"][both]], "flipped")
    assert changes["change"].to_dict() == {
        "june.csv/images/bird-0.jpg": "added",
        "images/hand-0.jpg": "gone",
        **flipped,
    }
    assert flipped and f"1 rows added, 1 gone, {len(flipped)} verdicts flipped" in caplog.text
    assert after["reason"]["images/bird-1.jpg"] == "corrected"


def test_one_picture_throughout_is_called_that(_cleaned, tmp_path):
    rows = pd.DataFrame({"image": str(_cleaned / "scrape/images/bird-0.jpg"), "label": list(CLASSES) * 4})
    with pytest.raises(capro.CaproError, match="every file is the same picture"):
        capro.clean(rows, run=tmp_path, classes=CLASS_FRAME, settings=QUICK)
