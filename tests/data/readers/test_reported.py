"""Inputs of the kinds that people report to similar tools."""

import base64
import json

import pandas as pd
import pytest

import capro
from helpers import CLASSES, encoded, picture, put, write_classes

LABELS = ["crane", "iris", "boxer"] * 2
PHOTOS = [encoded(picture(n)) for n in range(6)]


def flat(folder, name="{n}.jpg"):
    for n, photo in enumerate(PHOTOS):
        put(folder / name.format(n=n, label=LABELS[n]), photo)


def inline(data):
    cells = [f"data:image/jpeg;base64,{base64.b64encode(photo).decode()}" for photo in PHOTOS]
    put(data / "rows.csv", pd.DataFrame({"url": cells, "label": LABELS}).to_csv(index=False))


def lists_of_urls(data):
    for label, suffix in zip(CLASSES, ("csv", "txt", "TXT"), strict=True):
        put(
            data / f"{label}.{suffix}",
            f"https://a.example/w_3,h_2/{label}\r\n\r\nhttps://a.example/{label}?a=1,2&b\n",
        )


def paths_and_numbers(data):
    flat(data / "my images")
    put(
        data / "list.txt",
        "".join(f"my images/{n}.jpg {list(CLASSES).index(x)}\n" for n, x in enumerate(LABELS)),
    )


def scrapy(data):
    flat(data / "full"), flat(data / "thumbs/small")
    items = [
        {"keyword": x, "images": [{"path": f"full/{n}.jpg"}, {"path": f"full/{n + 3}.jpg"}]}
        for n, x in enumerate(LABELS[:3])
    ]
    put(data / "items.json", json.dumps(items))


def kaggle(data):
    flat(data / "train_images"), flat(data / "test_images")
    for name in ("train", "sample_submission"):
        pd.DataFrame({"image_id": range(6), "label": LABELS}).to_csv(data / f"{name}.csv", index=False)


def names_of_files(data):
    flat(data, "{label}.{n}.jpg")


def two_depths(data):
    for n, photo in enumerate(PHOTOS):
        put(data / ("site/Search", "other")[n % 2] / LABELS[n] / f"{n}.jpg", photo)


def label_studio(data):
    flat(data)
    choices = [json.dumps({"choices": [label]}) for label in LABELS]
    pd.DataFrame({"image": [f"{n}.jpg" for n in range(6)], "label": choices}).to_csv(
        data / "a.csv", index=False
    )


def two_formats(data):
    flat(data)
    rows = pd.DataFrame({"image": [f"{n}.jpg" for n in range(6)], "label": LABELS})
    rows.to_csv(data / "rows.csv", index=False), rows.to_parquet(data / "rows.parquet")


@pytest.mark.parametrize(
    "write",
    [
        inline,
        lists_of_urls,
        paths_and_numbers,
        scrapy,
        kaggle,
        names_of_files,
        two_depths,
        label_studio,
        two_formats,
    ],
)
def test_each_gives_every_class_its_two_rows(write, tmp_path):
    write(tmp_path / "data")
    found = capro.inspect(tmp_path / "data", classes=write_classes(tmp_path))
    assert found.classes == dict.fromkeys(CLASSES, 2) and found.rows == 6
    assert found.sample["id"].map(len).max() < 60


@pytest.mark.parametrize("name", ["multimedia.txt", "data-00000.arrow", "labels.json"])
def test_a_file_that_no_reader_takes_is_named(name, tmp_path):
    put(tmp_path / "data" / name, "{}")
    with pytest.raises(capro.CaproError, match=f"not read: {name}"):
        capro.inspect(tmp_path / "data")


def test_a_folder_may_be_a_synset_with_a_name_and_a_title_may_be_nested(tmp_path):
    flat(tmp_path / "data/n02108089-boxer", "1.jpg")
    sidecar = {"user": {"description": "about me"}, "photo": {"title": {"_content": "x"}, "caption": "a dog"}}
    put(tmp_path / "data/n02108089-boxer/1.json", json.dumps(sidecar))
    capro.clean(tmp_path / "data", run=tmp_path / "run", until="ingest", settings={"runtime.prefect": False})
    stored = {
        name: pd.read_parquet(file) for name, file in capro.show("ingest", run=tmp_path / "run").items()
    }
    assert (stored["classes"]["synset"][0], stored["rows"]["caption"][0]) == ("n02108089", "x. a dog")
