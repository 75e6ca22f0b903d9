import functools
import http.server
import json
import os
import subprocess
import threading

import datasets
import pandas as pd
import pytest
import webdataset

from capro.data.classes.specs import ClassSpec
from capro.data.errors import CaproError
from capro.data.images.decoding import decode
from capro.data.images.locations import locations_of
from capro.data.listing import read_listing
from capro.data.readers import Source
from capro.data.settings import DataSettings
from helpers import BIN, encoded, picture, put, write_table

JPEGS = [encoded(picture(seed)) for seed in range(4)]
IMG2DATASET = BIN.parent / "img2dataset" / "bin" / "img2dataset"


def listing(path, held_out=False, **settings):
    return read_listing(Source(path, DataSettings(**settings), held_out))


def read(path, **options):
    """The labels, caption and bytes of each row."""
    rows = listing(path, **options).rows
    return [
        (row["web_labels"], row["caption"], row["problem"] or location.read())
        for row, location in zip(rows.to_pylist(), locations_of(rows), strict=True)
    ]


def test_class_folders(tmp_path):
    for name, data in {
        "train/crane/a.JPG": JPEGS[0],
        "train/crane/a.txt": "a bird\n",
        "train/dog/deep/b.jpg": JPEGS[1],
        "train/dog/deep/b.json": '{"title": "Rex", "tags": ["pet", "lawn"]}',
        "train/dog/good_boy.jpg": JPEGS[2],
        "train/dog/.hidden.jpg": b"",
        "train/.cache/c.jpg": b"",
        "val/dog/d.jpg": JPEGS[3],
    }.items():
        put(tmp_path / name, data)
    (tmp_path / "train/dog/loop").symlink_to(tmp_path)
    assert read(tmp_path) == [
        (["crane"], "a bird", JPEGS[0]),
        (["dog"], "Rex. pet, lawn", JPEGS[1]),
        (["dog"], "good_boy", JPEGS[2]),
    ]
    assert read(tmp_path, held_out=True) == read(tmp_path, split="val") == [(["dog"], "d", JPEGS[3])]
    assert read(tmp_path / "val/dog/d.jpg", held_out=True) == [([], "d", JPEGS[3])]


def test_a_class_called_train_is_no_split(tmp_path):
    put(tmp_path / "train/a.jpg", JPEGS[0])
    put(tmp_path / "bus/b.jpg", JPEGS[1])
    assert listing(tmp_path).labels() == ["bus", "train"]


def test_a_name_that_is_not_unicode_is_a_dropped_row(tmp_path):
    put(tmp_path / "dog" / os.fsdecode(b"caf\xe9.jpg"), JPEGS[0])
    assert read(tmp_path)[0][2] == "unreadable"


def test_imagenet_folders_match_by_synset(tmp_path):
    for folder in ("n02012849", "n03126707"):
        put(tmp_path / "val" / folder / "x.JPEG", JPEGS[0])
    found = listing(tmp_path, held_out=True).labels_among([ClassSpec("crane", "n02012849")])
    assert found.to_pylist() == [["crane"], []]


def test_hugging_face_imagefolder(tmp_path):
    put(tmp_path / "train/crane/a.jpg", JPEGS[0])
    put(tmp_path / "train/metadata.jsonl", json.dumps({"file_name": "crane/a.jpg", "text": "a bird"}))
    put(tmp_path / "test/b.jpg", JPEGS[1])
    put(tmp_path / "test/metadata.csv", "file_name,label\nb.jpg,dog\n")
    assert read(tmp_path) == [(["crane"], "a bird", JPEGS[0])]
    assert read(tmp_path, held_out=True) == [(["dog"], None, JPEGS[1])]


def test_what_datasets_writes(tmp_path):
    kinds = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "crane"])}
    images = [{"bytes": JPEGS[0], "path": None}, {"bytes": JPEGS[1], "path": "b.jpg"}, None]
    data = datasets.Dataset.from_dict({"image": images, "label": [1, -1, 0]}, datasets.Features(kinds))
    (tmp_path / "data").mkdir()
    data.to_parquet(tmp_path / "data/train-00000-of-00001.parquet", batch_size=1)
    data.select([0]).to_parquet(tmp_path / "data/test-00000-of-00001.parquet")
    found = read(tmp_path)
    assert found[:2] == [(["crane"], None, JPEGS[0]), ([], None, JPEGS[1])]
    assert found[2][2] == "missing_file"
    assert [spec.name for spec in listing(tmp_path).classes()] == ["dog", "crane"]


@pytest.fixture
def tar(tmp_path):
    with webdataset.TarWriter(str(tmp_path / "00.tar")) as writer:
        writer.write({"__key__": "../../up", "jpg": JPEGS[0], "cls": 3, "txt": "three"})
        writer.write({"__key__": "b", "seg.png": JPEGS[1], "json": {"label": "dog", "caption": "Rex"}})
        writer.write({"__key__": "c", "jpg": JPEGS[2], "cls": 3, "txt": "lost"})
    return tmp_path / "00.tar"


def test_what_webdataset_writes(tar):
    assert read(tar.parent)[:2] == [(["3"], "three", JPEGS[0]), (["dog"], "Rex", JPEGS[1])]
    table = write_table(tar.with_name("t.csv"), ["image", "label"], [("00.tar#c.jpg", "x")])
    assert read(table) == [(["x"], None, JPEGS[2])]


def test_bare_numbers_count_the_classes_and_that_is_said(tmp_path, caplog):
    found = listing(put(tmp_path / "t.csv", "image,label\na,1\nb,0\nc,-1\n"))
    assert found.labels_among([ClassSpec("dog"), ClassSpec("cat")]).to_pylist() == [["cat"], ["dog"], []]
    assert "0 is 'dog'" in caplog.text


@pytest.mark.parametrize("numbers", ["12", "123", "013"])
def test_numbers_that_may_count_from_one_are_refused(tmp_path, numbers):
    found = listing(write_table(tmp_path / "t.csv", ["image", "label"], zip("abc", numbers, strict=False)))
    with pytest.raises(CaproError, match="'label' column of the classes table"):
        found.labels_among([ClassSpec("dog"), ClassSpec("cat"), ClassSpec("fox")])
    coded = [ClassSpec("dog", queries=("1",)), ClassSpec("cat")]
    assert ["dog"] in found.labels_among(coded).to_pylist()


def test_a_column_called_captions_is_the_caption(tmp_path):
    table = put(tmp_path / "t.csv", "image,label,Captions\na,dog,Rex\n")
    assert listing(table).rows["caption"].to_pylist() == ["Rex"]


def test_the_table_is_found_on_any_sheet_but_not_on_two(tmp_path):
    def workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
            for name, columns in sheets.items():
                pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "t.xlsx"

    rows = {"image": ["a.jpg"], "label": ["dog"]}
    assert listing(workbook(empty={}, counts={"label": ["cat"], "n": [1]}, rows=rows)).labels() == ["dog"]
    with pytest.raises(CaproError, match="several sheets: may, june"):
        listing(workbook(may=rows, june=rows))


def test_a_validation_table_beside_the_scrape_is_not_taken_for_it(tmp_path):
    put(tmp_path / "scrape.csv", "image,label\na,scraped\n")
    put(tmp_path / "val.csv", "image,label\nb,checked\n")
    assert [listing(tmp_path, held_out).labels() for held_out in (False, True)] == [["scraped"], ["checked"]]


def test_a_cut_tar_gives_its_whole_samples_and_says_so(tar, caplog):
    whole = read(tar)
    os.truncate(tar, tar.read_bytes().index(JPEGS[2]) + 100)
    assert read(tar)[:2] == whole[:2]
    assert "cut short" in caplog.text


@pytest.mark.skipif(not IMG2DATASET.exists(), reason="`make test` installs img2dataset")
@pytest.mark.parametrize("form", ["files", "webdataset", "parquet"])
def test_what_img2dataset_writes(tmp_path, form):
    for number, data in enumerate(JPEGS[:3]):
        put(tmp_path / "site" / f"{number}.jpg", data)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rows = [(f"http://127.0.0.1:{server.server_port}/{n}.jpg", f"number {n}", "dog") for n in range(4)]
        options = {
            "url_list": write_table(tmp_path / "urls.csv", ["url", "caption", "keyword"], rows),
            "input_format": "csv",
            "caption_col": "caption",
            "save_additional_columns": '["keyword"]',
            "output_folder": tmp_path / "out",
            "output_format": form,
            "image_size": 32,
            "number_sample_per_shard": 2,
            "thread_count": 2,
        }
        arguments = [f"--{name}={value}" for name, value in options.items()]
        quiet = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1"}
        subprocess.run([IMG2DATASET, *arguments], check=True, capture_output=True, env=quiet, timeout=120)
        server.shutdown()
    found = read(tmp_path / "out")
    assert [row[:2] for row in found] == [(["dog"], f"number {n}") for n in range(4)]
    assert [decode(row[2]).width for row in found[:3]] == [32] * 3
    assert found[3][2] == "not_downloaded"


def test_webvision(tmp_path):
    for name, data in {
        "info/synsets.txt": "n01440764 tench, Tinca tinca\nn02012849 crane\nn03126707 crane\n",
        "info/train_filelist_google.txt": "google/q0001/-a.jpg 0\ngoogle/q0001/b.jpg 1\n",
        "info/train_filelist_flickr.txt": "flickr/q0002/c.jpg 2\n",
        "info/val_filelist.txt": "val000001.jpg 2\n",
        "google/q0001.json": '[{"id": "-a", "title": "Tench", "tags": "fish"}]',
        "flickr/q0002.json": '[{"id": "c", "tags": ["site", "steel"]}]',
        "images/google/q0001/-a.jpg": JPEGS[0],
        "images/google/q0001/b.jpg": JPEGS[1],
        "images/flickr/q0002/c.jpg": JPEGS[2],
        "val_images_256/val000001.jpg": JPEGS[3],
    }.items():
        put(tmp_path / name, data)
    root = str(tmp_path / "images")
    assert read(tmp_path, image_root=root) == [
        (["tench"], "Tench. fish", JPEGS[0]),
        (["crane n02012849"], None, JPEGS[1]),
        (["crane n03126707"], "site, steel", JPEGS[2]),
    ]
    assert len(read(tmp_path, image_root=root, split="google")) == 2
    assert read(tmp_path, held_out=True) == [(["crane n03126707"], None, JPEGS[3])]
    ours = [ClassSpec("bird", "n02012849"), ClassSpec("tench", "n00001740")]
    assert listing(tmp_path).labels_among(ours).to_pylist() == [[], ["bird"], []]


def test_nus_wide(tmp_path):
    for name, data in {
        "Concepts81.txt": "sky\r\ndog\r\n",
        "ImageList/Imagelist.txt": "a\\1.jpg\r\na\\2.jpg\r\nb\\3.jpg\r\n",
        "ImageList/TrainImagelist.txt": "a\\1.jpg\r\nb\\3.jpg\r\n",
        "ImageList/TestImagelist.txt": "a\\2.jpg\r\n",
        "NUS_WID_Tags/All_Tags.txt": b"7      sky dog caf\xe9\n7      sky\n9      \n",
        "NUS_WID_Tags/AllTags81.txt": "1 1 \n1 0 \n0 0 \n",
        "Groundtruth/AllLabels/Labels_sky.txt": "1\n0\n0\n",
        "Groundtruth/AllLabels/Labels_dog.txt": "0\n1\n0\n",
        **{f"Flickr/{name}.jpg": data for name, data in zip(["a/1", "a/2", "b/3"], JPEGS, strict=False)},
    }.items():
        put(tmp_path / name, data)
    assert read(tmp_path) == [(["sky", "dog"], "sky, dog, caf\ufffd", JPEGS[0]), ([], None, JPEGS[2])]
    assert read(tmp_path, held_out=True) == [(["dog"], "sky", JPEGS[1])]
