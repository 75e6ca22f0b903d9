"""A split is one thing, whether a folder, a file or a column states it."""

import io
import json
import tarfile

import pandas as pd
import pytest

from capro.data import walking
from capro.data.errors import CaproError
from capro.data.listing import read_listing
from capro.data.listing.vectors import brought_vectors
from capro.data.readers import Source, table_rows
from capro.data.readers.base import NO_SPLIT, OTHER_SPLIT
from capro.data.settings import DataSettings
from helpers import encoded, picture, put

JPEG = encoded(picture(0, (24, 24)))
SPLITS = ["train", "test", "train", "val"]


def rows(captions="abcd", **columns):
    """Each row is known by its caption, which is one letter."""
    images = [f"{letter}.jpg" for letter in captions]
    return pd.DataFrame({"image": images, "label": "dog", "caption": list(captions), **columns})


def save(path, frame):
    return put(path, frame.to_csv(index=False))


def listing(path, held_out=False, known=(), **settings):
    return read_listing(Source(path, DataSettings(**settings), held_out, frozenset(known)))


def read(path, **options):
    return "".join(sorted(listing(path, **options).rows["caption"].to_pylist()))


def both(path, **options):
    return read(path, **options), read(path, held_out=True, **options)


def tar(path, files):
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def with_sidecars(frame):
    fields = {row["caption"]: json.dumps(row).encode() for row in frame.to_dict("records")}
    return {f"{key}.{kind}": data for key in fields for kind, data in (("jpg", JPEG), ("json", fields[key]))}


def write_shards(folder, frame):
    for number in range(len(frame)):
        frame[number : number + 1].to_parquet(folder / f"part-{number}.parquet")


def write_sidecars(folder, frame):
    for name, data in with_sidecars(frame).items():
        put(folder / "dog" / name, data)


def write_img2dataset(folder, frame):
    frame.assign(key=frame["caption"], status="success", jpg=JPEG).to_parquet(folder / "00000.parquet")
    put(folder / "00000_stats.json", "{}")


LAYOUTS = {
    "table": lambda folder, frame: save(folder / "t.csv", frame),
    "shards": write_shards,
    "sidecars": write_sidecars,
    "img2dataset": write_img2dataset,
    "webdataset": lambda folder, frame: tar(folder / "00.tar", with_sidecars(frame)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_split_column_gives_what_folders_give(tmp_path, layout, caplog):
    LAYOUTS[layout](tmp_path, rows(split=SPLITS))
    assert both(tmp_path) == ("ac", "d")
    assert both(tmp_path, split="Testing") == ("b", "b")
    account = listing(tmp_path).accounts[0]
    account.announce()
    assert (account.splits, account.split) == (["test", "train", "val"], "train")
    assert {why: len(names) for why, names in account.left_out.items()} == {OTHER_SPLIT: 2}
    assert "WARNING" not in caplog.text
    with pytest.raises(CaproError, match="has no 'extra', only test, train, val"):
        read(tmp_path, split="extra")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        *(
            ({name: SPLITS}, ("ac", "d"))
            for name in ("Subset", "set", "partition", "Data Set", "dataset", "fold", "phase", "stage")
        ),
        ({"split": [" TRAIN ", "Test", "training", "test set"]}, ("ac", "bd")),
        ({"Usage": ["Training", "PublicTest", "Training", "PrivateTest"]}, ("ac", "bd")),
        ({"split": ["train", "test", "", "train"]}, ("ad", "b")),
        ({"split": ["", "test", "", ""]}, ("acd", "b")),
        ({"dataset": "flickr", "stage": SPLITS}, ("ac", "d")),
        ({"is_train": [1, 0, 1, 0]}, ("ac", "bd")),
        ({"isTest": [False, True, False, False]}, ("acd", "b")),
        ({"is_test": ["", "yes", "", ""], "is_val": [0, 0, 0, 1]}, ("ac", "d")),
        ({"is_valid": [False, True, False, False]}, ("acd", "b")),
        ({"is_valid": [True, True, True, False]}, ("abcd", "abcd")),
        ({"set": ["train", "castle", "steam train", ""]}, ("abcd", "abcd")),
        ({"fold": [0, 1, 2, 3]}, ("abcd", "abcd")),
        ({"split": ""}, ("abcd", "abcd")),
    ],
)
def test_the_usual_ways_to_write_it(tmp_path, columns, expected):
    assert both(save(tmp_path / "t.csv", rows(**columns))) == expected


def test_a_blank_cell_beside_training_rows_is_counted(tmp_path):
    table = save(tmp_path / "t.csv", rows(split=["train", "test", "", "train"]))
    assert listing(table).accounts[0].left_out == {OTHER_SPLIT: ["b.jpg"], NO_SPLIT: ["c.jpg"]}


def test_any_value_of_the_column_can_be_asked_for(tmp_path):
    assert read(save(tmp_path / "t.csv", rows(fold=[0, 1, 1, 2])), split="1") == "bc"
    usage = ["Training", "PublicTest", "Training", "PrivateTest"]
    assert read(save(tmp_path / "t.csv", rows(usage=usage)), split="PublicTest") == "b"


def test_flags_for_splits_are_no_labels(tmp_path):
    frame = rows(is_train=[1, 0, 1, 1], is_test=[0, 1, 0, 0]).drop(columns="label")
    found = listing(save(tmp_path / "t.csv", frame), unlabelled="mine")
    assert (len(found.rows), found.labels()) == (3, [])


def test_a_training_table_may_mark_its_own_validation_rows(tmp_path):
    save(tmp_path / "train.csv", rows(split=["train", "val", "", "val"]))
    save(tmp_path / "test.csv", rows("ef", split=["train", "val"]))
    assert both(tmp_path) == ("ac", "bd")
    assert [read(tmp_path, split=split) for split in ("train", "val", "test")] == ["ac", "bd", "ef"]


def test_a_table_follows_the_folders_of_its_images(tmp_path):
    images = ["train/a.jpg", "test/b.jpg", "train/c.jpg", "test/d.jpg"]
    for image in images:
        put(tmp_path / image, JPEG)
    save(tmp_path / "all.csv", rows(image=images))
    assert both(tmp_path) == ("ac", "bd")


def test_an_unsplit_set_is_read_once_and_serves_only_for_training(tmp_path, monkeypatch, caplog):
    table, calls, samples = save(tmp_path / "t.csv", rows(set="castle")), [], table_rows.samples
    monkeypatch.setattr(table_rows, "samples", lambda *given: calls.append(given) or samples(*given))
    listing(table, split="training").accounts[0].announce()
    assert len(calls) == 1 and "WARNING" not in caplog.text
    for split in ("test", "google"):
        with pytest.raises(CaproError, match="has no splits"):
            read(table, split=split)
    with pytest.raises(CaproError, match="has no 'train', only test"):
        read(save(table, rows(split="test")), split="train")


def test_a_column_that_only_a_late_shard_has_is_obeyed(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "BATCH", 2)
    save(tmp_path / "0.csv", rows())
    save(tmp_path / "1.csv", rows("ef", split=["test", ""]))
    assert (read(tmp_path), read(tmp_path, split="test")) == ("abcdf", "e")
    with pytest.raises(CaproError, match="first 4 rows are in no split"):
        read(tmp_path, held_out=True)


def test_brought_vectors_are_those_of_the_rows(tmp_path):
    vectors = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    source = Source(save(tmp_path / "t.csv", rows(split=SPLITS, image_embedding=vectors)), held_out=True)
    assert len(read_listing(source).rows) == 1
    assert [vector.tolist() for vector in brought_vectors([source], "image")] == [[0, -1]]


HELD_OUT = {
    "class folders": lambda to: [put(to / f"test/{name}.jpg", JPEG) for name in ("dog/x", "cat/y", "cat/z")],
    "a flat folder": lambda to: [put(to / f"Test/{name}.jpg", JPEG) for name in "xyz"],
    "inside a class": lambda to: [put(to / f"dog/test/{name}.jpg", JPEG) for name in "xyz"],
    "a table": lambda to: (
        [put(to / f"dog/{name}.jpg", JPEG) for name in "xyz"],
        save(to / "test.csv", rows("xyz", image=[f"dog/{name}.jpg" for name in "xyz"])),
    ),
    "a tar": lambda to: tar(to / "test-000.tar", with_sidecars(rows("xyz"))),
    "a shard": lambda to: rows("xyz", image=JPEG).to_parquet(to / "test-00000-of-00001.parquet"),
}


@pytest.mark.parametrize("known", [(), ("cat", "dog")])
@pytest.mark.parametrize("shape", HELD_OUT)
def test_a_lone_test_set_beside_class_folders_is_held_out(tmp_path, shape, known):
    put(tmp_path / "cat/a.jpg", JPEG)
    put(tmp_path / "dog/b.jpg", JPEG)
    HELD_OUT[shape](tmp_path)
    assert both(tmp_path, known=known) == ("ab", "xyz")
    assert read(tmp_path, known=known, split="test") == "xyz"
    found = listing(tmp_path, known=known)
    assert found.labels() == ["cat", "dog"] and list(found.accounts[0].left_out) == [OTHER_SPLIT]
    assert set(listing(tmp_path, True, known).labels()) <= {"cat", "dog"}


def test_a_class_may_be_called_test(tmp_path):
    put(tmp_path / "mask/a.jpg", JPEG)
    put(tmp_path / "test/b.jpg", JPEG)
    assert listing(tmp_path, known=("mask", "test")).labels() == ["mask", "test"]
    (tmp_path / "test").rename(tmp_path / "valid")
    assert listing(tmp_path).labels() == ["mask", "valid"]
