import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import webdataset
from PIL import ExifTags, Image
from torchvision.datasets import ImageFolder

import capro
from capro.data.images.decoding import decode, formats
from capro.data.images.locations import locations_of
from capro.data.listing import read_listing
from capro.data.readers import Source
from helpers import encoded, manifest, picture, put

FIFTYONE = os.environ.get("CAPRO_FIFTYONE_PYTHON")


@pytest.fixture
def run(moved_run):
    return moved_run


def kept(run):
    rows = manifest(run).query("verdict in ('keep', 'relabel')")
    return sorted((Path(row["image"]).read_bytes(), "|".join(row["labels"])) for _, row in rows.iterrows())


def by_torchvision(to):
    found = ImageFolder(to)
    return [(Path(path).read_bytes(), found.classes[label]) for path, label in found.samples]


def by_datasets(to):
    found = datasets.load_dataset(str(to), split="train", cache_dir=to.with_name("cache"))
    assert found[0]["image"].size == (160, 160)
    found = found.cast_column("image", datasets.Image(decode=False))
    label = "label" if "label" in found.features else "labels"
    kind = getattr(found.features[label], "feature", found.features[label])
    names = [getattr(kind, "int2str", lambda name: name)(row[label]) for row in found]
    images = [row["image"]["bytes"] or Path(row["image"]["path"]).read_bytes() for row in found]
    return list(zip(images, [name if label == "label" else "|".join(name) for name in names], strict=True))


def by_webdataset(to):
    names = pd.read_csv(to / "classes.csv")["name"]
    samples = webdataset.WebDataset([str(tar) for tar in to.glob("*.tar")], shardshuffle=False)
    return [(sample["jpg"], names[int(sample["cls"])]) for sample in samples]


def by_pandas(to):
    return [((to / row.image).read_bytes(), row.label) for row in pd.read_csv(to / "data.csv").itertuples()]


def by_capro(to):
    rows = read_listing(Source(to)).rows
    return [
        (a.read(), "|".join(b))
        for a, b in zip(locations_of(rows), rows["web_labels"].to_pylist(), strict=True)
    ]


@pytest.mark.parametrize(
    ("form", "readers"),
    [
        ("imagefolder", [by_torchvision, by_datasets]),
        ("parquet", [by_datasets]),
        ("webdataset", [by_webdataset]),
        ("csv", [by_pandas]),
    ],
)
def test_other_tools_read_the_original_bytes(run, tmp_path, monkeypatch, form, readers):
    monkeypatch.setattr("capro.data.writers.collection.SHARD", 30)
    assert capro.export(run, to=tmp_path / "out", format=form) == len(kept(run)) > 60
    for read in [*readers, by_capro]:
        assert sorted(read(tmp_path / "out")) == kept(run)


def test_several_labels_are_exported(run, tmp_path):
    table = run / "scrape/scrape.csv"
    table.write_text(table.read_text().replace('-0.jpg","sailboat"', '-0.jpg","sailboat|palm"'))
    corrections = put(tmp_path / "c.csv", "id,action\nimages/sailboat-0.jpg,keep\n")
    capro.clean(run=run, settings={"data.multi_label": True})
    capro.correct(run, corrections)
    assert "palm|sailboat" in dict(kept(run)).values()
    for form in ("parquet", "imagefolder"):
        capro.export(run, to=tmp_path / form, format=form)
        assert sorted(by_datasets(tmp_path / form)) == kept(run)
    capro.export(run, to=tmp_path / "shards", format="webdataset")
    shards = datasets.load_dataset(str(tmp_path / "shards"), split="train", cache_dir=tmp_path / "cache")
    assert sorted("|".join(row["labels"]) for row in shards["json"]) == sorted(x for _, x in kept(run))


def test_users_text_becomes_no_path_and_no_formula(run, tmp_path):
    for name in ("scrape.csv", "classes.csv"):
        table = run / "scrape" / name
        text = table.read_text().replace('","crane",', '","../../up",').replace('\n"crane",', '\n"../../up",')
        table.write_text(text.replace('","mouse,', '","=1+1 mouse,'))
    capro.clean(run=run)
    capro.export(run, to=tmp_path / "a/b/folders", format="imagefolder")
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["b"] and (
        tmp_path / "a/b/folders/up"
    ).is_dir()
    capro.export(run, to=tmp_path / "table", format="csv")
    text = (tmp_path / "table/data.csv").read_text()
    assert "\"'=1+1" in text and '"=' not in text


def test_nothing_is_written_over_and_a_stale_manifest_is_refused(run, tmp_path):
    mine = put(tmp_path / "out/data.csv", "mine")
    with pytest.raises(capro.CaproError, match="never writes over"):
        capro.export(run, to=mine.parent, format="csv")
    put(run / "scrape/images/bird-0.jpg", "changed")
    with pytest.raises(capro.CaproError, match="out of date"):
        capro.export(run, to=tmp_path / "new", format="csv")
    assert mine.read_text() == "mine" and not (tmp_path / "new").exists()


def by_split(to):
    return {
        row["id"]: (folder.name, row["label"])
        for folder in to.iterdir()
        if folder.is_dir()
        for _, row in pd.read_csv(folder / "data.csv").iterrows()
    }


def test_splits_are_stratified_seeded_and_hold_when_the_scrape_grows(run, tmp_path, caplog):
    def export(name, **options):
        capro.export(run, to=tmp_path / name, format="csv", split="0.6,0.2,0.2", **options)
        return by_split(tmp_path / name)

    table = run / "scrape/scrape.csv"
    whole = table.read_text()
    table.write_text("".join(whole.splitlines(True)[:80]))
    capro.clean(run=run, until="verdict")
    first = export("first")
    assert export("again") == first != export("other", seed=1)

    Image.open(run / "scrape/images/sailboat-0.jpg").resize((100, 100)).save(run / "scrape/small.jpg")
    table.write_text(f"{whole}small.jpg,sailboat,\n")
    capro.clean(run=run, until="verdict", settings={"dedupe.near_copies": False})
    kept_by_hand = pd.DataFrame({"id": ["small.jpg", "images/sailboat-0.jpg"], "action": "keep"})
    capro.correct(run, kept_by_hand)
    grown = export("grown")
    assert all(grown[name] == place for name, place in first.items() if name in grown) and len(grown) > len(
        first
    )
    assert grown["small.jpg"] == grown["images/sailboat-0.jpg"]
    counts = pd.DataFrame(grown.values()).value_counts().unstack()
    assert (counts.loc["train"] - 0.6 * counts.sum()).abs().max() <= 2 and "too few" not in caplog.text

    capro.correct(
        run,
        pd.DataFrame({"id": [n for n, (_, label) in grown.items() if label == "palm"][1:], "action": "drop"}),
    )
    capro.clean(run=run, until="verdict", settings={"verdict.keep_above": 1})
    export("small")
    assert "too few distinct images to be in every split" in caplog.text
    with pytest.raises(capro.CaproError, match="add up to 1"):
        capro.export(run, to=tmp_path / "bad", format="csv", split="0.8,0.3")


@pytest.fixture(scope="module")
def awkward(_cleaned, tmp_path_factory):
    """Classes that sound like splits or formulas, and images that plain Pillow would refuse or misread."""
    run = shutil.copytree(_cleaned, tmp_path_factory.mktemp("awkward") / "run")
    names = {"crane": "steam train", "mouse": "test", "palm": "-ve"}
    scrape, classes = (pd.read_csv(run / "scrape" / name) for name in ("scrape.csv", "classes.csv"))
    formats()  # which lets Pillow write HEIC too
    for number, form in enumerate(["PNG", "HEIF", "GIF"]):
        Image.open(file := run / f"scrape/images/sailboat-{number}.jpg").save(file, form)
    put(file := run / "scrape/images/sailboat-3.jpg", file.read_bytes()[:-2])
    clear, exif = picture(1, (160, 160)).convert("RGBA"), Image.Exif()
    clear.putalpha(picture(2, clear.size).convert("L"))
    put(run / "scrape/images/sailboat-4.jpg", encoded(clear, "PNG"))
    for number, orientation in ((5, 6), (6, 1)):
        exif.update({ExifTags.Base.Orientation: orientation, ExifTags.IFD.GPSInfo: {18: "PRIVATE"}})
        put(run / f"scrape/images/sailboat-{number}.jpg", encoded(picture(number, clear.size), exif=exif))
    scrape["sizes"] = [[[n, 0.5]] for n in range(len(scrape))]
    scrape["by"] = [{"name": "Ann", "tags": ["a"]}] * len(scrape)
    scrape.replace({"label": names}).to_parquet(data := run / "scrape/awkward.parquet")
    capro.clean(data, run=run, classes=classes.replace({"name": names}), until="verdict")
    capro.correct(run, pd.DataFrame({"id": [f"images/sailboat-{n}.jpg" for n in range(7)], "action": "keep"}))
    return run


@pytest.mark.parametrize("split", [None, (0.6, 0.2, 0.2)])
@pytest.mark.parametrize("form", ["imagefolder", "parquet", "webdataset", "csv"])
def test_every_consumer_gets_every_image_with_its_label(awkward, tmp_path, form, split):
    to, expected = tmp_path / "out", sorted(label for _, label in kept(awkward))
    capro.export(awkward, to=to, format=form, split=split)
    parts = [to / name for name in ("train", "validation", "test")] if split else [to]
    assert sorted(label for part in parts for _, label in by_capro(part)) == expected
    assert {Image.open(io.BytesIO(data)).format for part in parts for data, _ in by_capro(part)} == {
        "JPEG",
        "PNG",
    }
    written = [data for part in parts for data, _ in by_capro(part)]
    judged = sorted(decode(data).image.tobytes() for data, _ in kept(awkward))
    assert sorted(Image.open(io.BytesIO(data)).convert("RGB").tobytes() for data in written) == judged
    assert not any(b"PRIVATE" in data for data in written)
    if form == "imagefolder":
        assert sum(len(list(ImageFolder(part))) for part in parts) == len(expected)
    if form != "csv":
        loaded = datasets.load_dataset(str(to), cache_dir=tmp_path / "cache")
        rows = [row for part in loaded.values() for row in part]
        assert list(loaded) == ["train", "validation", "test"][: len(parts)] and len(rows) == len(expected)
        assert all((row.get("image") or row["jpg"] or row["png"]).size == (160, 160) for row in rows)


def by_the_cards_example(to, monkeypatch):
    monkeypatch.chdir(to)
    exec(re.search(r"```python(.*?)```", (to / "README.md").read_text(), re.DOTALL)[1], names := {})
    return list(names["images"])


def test_the_cards_example_numbers_the_classes_as_parquet_does(awkward, tmp_path, monkeypatch):
    for form in ("imagefolder", "parquet"):
        capro.export(awkward, to=tmp_path / form, format=form, split="80,20", link=form == "imagefolder")
    rows = pd.read_parquet(tmp_path / "parquet/train")
    expected = {decode(row.image["bytes"]).image.tobytes(): row.label for row in rows.itertuples()}
    found = by_the_cards_example(tmp_path / "imagefolder", monkeypatch)
    assert {image.tobytes(): label for image, label in found} == expected
    assert [label for _, label in found] != ImageFolder("train").targets
    assert sum(not file.is_symlink() for file in Path().glob("*/*/*")) == 6  # The first is a plain PNG.
    assert "keep their owners' rights" in Path("README.md").read_text()


def test_a_webdataset_member_has_the_suffix_of_its_bytes(awkward, tmp_path, monkeypatch):
    count = capro.export(awkward, to=tmp_path / "out", format="webdataset")
    assert len(by_the_cards_example(tmp_path / "out", monkeypatch)) == count
    samples = list(webdataset.WebDataset("train-00000.tar", shardshuffle=False))
    found = {
        (key, Image.open(io.BytesIO(x[key])).format) for x in samples for key in x.keys() & {"jpg", "png"}
    }
    assert found == {("jpg", "JPEG"), ("png", "PNG")}


@pytest.mark.parametrize(("form", "read"), [("webdataset", by_webdataset), ("parquet", by_datasets)])
def test_shards_have_a_seeded_mixed_order(run, tmp_path, form, read):
    rows = pd.read_csv(run / "scrape/scrape.csv").sort_values("label").head(60)
    rows["image"] = [{"bytes": (run / "scrape" / name).read_bytes()} for name in rows["image"]]
    rows.to_parquet(data := tmp_path / "cells.parquet", row_group_size=5, index=False)
    capro.clean(data, run=run, until="verdict")
    for name, seed in (("first", 0), ("again", 0), ("other", 1)):
        capro.export(run, to=tmp_path / name, format=form, seed=seed)
    first, again, other = (read(tmp_path / name) for name in ("first", "again", "other"))
    assert first == again != other and sorted(first) == sorted(other)
    assert {data for data, _ in first} <= {cell["bytes"] for cell in rows["image"]}
    labels = np.array([label for _, label in first])
    assert (labels[1:] != labels[:-1]).mean() > 0.3


def test_an_export_that_was_killed_is_finished_by_the_same_command(run, tmp_path):
    put(tmp_path / ".out.capro-partial/written/data.csv", "half")
    put(tmp_path / "out/.0123.capro-partial/data.csv", "half")
    assert capro.export(run, to=tmp_path / "out", format="csv") == len(by_pandas(tmp_path / "out"))
    assert not list(tmp_path.glob(".*")) + list(tmp_path.glob("out/.*"))


@pytest.mark.parametrize("multi_label", [False, True])
def test_fiftyone_opens_every_readable_image_with_its_verdict(run, tmp_path, multi_label):
    capro.clean(run=run, until="verdict", settings={"data.multi_label": multi_label})
    capro.export(run, to=tmp_path / "out", format="fiftyone")
    samples = json.loads((tmp_path / "out/samples.json").read_text())["samples"]
    expected = manifest(run).query("reason != 'unreadable'")["verdict"].to_dict()
    assert {sample["source_id"]: sample["verdict"] for sample in samples} == expected
    labels = [x for sample in samples for x in (sample["ground_truth"], sample["web_label"]) if x]
    ids = [label["_id"]["$oid"] for x in labels for label in x.get("classifications", [x])]
    assert len(set(ids)) == len(ids) and len({sample["_rand"] for sample in samples}) == len(samples)
    if not FIFTYONE:
        pytest.skip("CAPRO_FIFTYONE_PYTHON names no Python that has FiftyOne and its database")
    script = (
        "import json, sys, fiftyone as fo\n"
        "found = fo.Dataset.from_dir(sys.argv[1], dataset_type=fo.types.FiftyOneDataset)\n"
        "found.compute_metadata(skip_failures=False)\n"
        "kept = found.match(fo.ViewField('score') > 0.5).first()\n"
        "assert 'Classification' in str(kept.ground_truth) and kept.reason\n"
        "found.tag_labels('seen', 'ground_truth')\n"
        "label = getattr(kept.ground_truth, 'classifications', [kept.ground_truth])[0]\n"
        "assert len(found.select_labels(ids=[label.id])) == 1 and found.count_label_tags()['seen'] > 60\n"
        "assert found.shuffle(seed=1).values('id') != found.shuffle(seed=2).values('id')\n"
        "print(json.dumps({sample.source_id: sample.verdict for sample in found}))"
    )
    environment = os.environ | {"FIFTYONE_DO_NOT_TRACK": "true"}
    done = subprocess.run(
        [FIFTYONE, "-c", script, tmp_path / "out"], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == expected
