"""Scrapes in untidy shapes. Each holds the same twelve pictures, and must give all their labels."""

import gzip
import io
import json
import tarfile
import unicodedata
import zipfile

import pandas as pd
import pytest

import capro
from capro.data.images.locations import locations_of
from capro.data.listing import read_listing
from capro.data.readers import Source
from capro.data.settings import DataSettings
from helpers import command, encoded, picture, put, write_classes

NAMES = ("crane", "steam train", "train")
ROWS = pd.DataFrame(
    {"label": [NAMES[n % 3] for n in range(12)], "caption": [f"words {n}" for n in range(12)]}
)
ROWS["image"] = [f"{label}/{n}.jpg" for n, label in enumerate(ROWS["label"])]
JPEGS = [encoded(picture(seed, (24, 24))) for seed in range(16)]
FILES = dict(zip(ROWS["image"], JPEGS, strict=False))
STRANGERS = {f"{name}/other.jpg": data for name, data in zip(NAMES, JPEGS[12:], strict=False)}


def under(folder, files=FILES):
    return {f"{folder}/{name}": data for name, data in files.items()}


def csv(rows=ROWS, **options):
    return rows.to_csv(index=False, **options)


def flat(rows=ROWS):
    """The images in a folder whose name is no class, and rows that name them."""
    files = {f"pics/{n}.jpg": data for n, data in enumerate(JPEGS[:12])}
    return files, rows.assign(image=list(files))


def tar(files, mode="w"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            member, data = tarfile.TarInfo(name), data if isinstance(data, bytes) else data.encode()
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def workbook(rows):
    rows.to_excel(saved := io.BytesIO(), index=False, startrow=2)
    return saved.getvalue()


def of_class(name):
    return ROWS[ROWS["label"] == name]


def sidecars(suffix, content):
    return FILES | {row.image.replace(".jpg", suffix): content(row) for row in ROWS.itertuples()}


def samples(key):
    """WebDataset's members, with all the metadata before all the images."""
    metadata = {
        f"{key(n).split('.')[0]}.json": json.dumps({"label": label}) for n, label in enumerate(ROWS["label"])
    }
    return metadata | {f"{key(n)}.jpg": data for n, data in enumerate(JPEGS[:12])}


FLAT, LISTED = flat()
BY_CLASS = {
    f"{name}/metadata.csv": csv(
        of_class(name).assign(image=lambda r: r["image"].str.split("/").str[1])[["image", "caption"]]
    )
    for name in NAMES
}
ONE_HOT = pd.get_dummies(LISTED, columns=["label"], prefix="", prefix_sep="", dtype=int)
FOLDERS = {
    "an empty table": FILES | {"errors.csv": ""},
    "a log of one image": FILES | {"log.csv": csv(ROWS[:1])},
    "an earlier export": FILES
    | under("cleaned", STRANGERS)
    | {"cleaned/metadata.csv": "image,label\ncrane/other.jpg,crane"},
    "an export with its card": FILES
    | {"out/images/0/0.jpg": JPEGS[13], "out/README.md": "# A data set cleaned by capro"},
    "a wrapper": under("scrape 2024"),
    "odd suffixes": {
        name.replace(".jpg", [".php", "", ".jpg?w=3", ".jpg_large"][n % 4]): d
        for n, (name, d) in enumerate(FILES.items())
    },
    "metadata without labels": FILES | {"metadata.csv": csv(ROWS[["image", "caption"]])},
    "captions in a table": FILES | {"captions.csv": csv(ROWS[["image", "caption"]])},
    "metadata for each class": FILES | BY_CLASS,
    "one class without metadata": FILES | dict(list(BY_CLASS.items())[1:]),
    "a table for each class": FLAT | {f"{name}.csv": csv(LISTED[LISTED["label"] == name]) for name in NAMES},
    "tables named by class": FLAT
    | {f"{name}.csv": csv(LISTED[LISTED["label"] == name][["image"]]) for name in NAMES},
    "one-hot labels": under("train", FLAT | {"_classes.csv": csv(ONE_HOT)}),
    "a zip for each class": {
        f"{name}.zip": zipped({k: v for k, v in FILES.items() if k.startswith(name)}) for name in NAMES
    },
    "a small zip beside": FILES | {"old.zip": zipped(STRANGERS)},
}
for train, test in [
    ("Training", "Testing"),
    ("seg_train", "seg_test"),
    ("train2017", "val2017"),
    ("trainset", "valid"),
]:
    FOLDERS[f"{train} and a preview"] = under(train) | under(test, STRANGERS) | {"preview.jpg": JPEGS[15]}
SINGLE_FILES = {
    "data.csv.gz": gzip.compress(csv(LISTED).encode()),
    "data.json": LISTED.to_json(orient="records", indent=1),
    "wrapped.json": json.dumps({"version": 1, "rows": LISTED.to_dict("records")}),
    "lines.json": LISTED.to_json(orient="records", lines=True),
    "data.xlsx": workbook(LISTED),
    "lists.csv": csv(LISTED.assign(label=[[label] for label in LISTED["label"]])),
    "no-suffix.csv": csv(LISTED.assign(image=LISTED["image"].str.removesuffix(".jpg"))),
    "upper-case.csv": csv(LISTED.assign(image=LISTED["image"].str.upper())),
    "windows.csv": csv(LISTED.assign(image="D:\\my\\scrape\\" + LISTED["image"].str.replace("/", "\\"))),
    "folders.tar": tar(under("./scrape")),
    "splits.tar": tar(under("train") | under("test", STRANGERS)),
    "unsorted.tar": tar(samples(str)),
    "several.tar": tar(samples(lambda n: f"{n % 3}.{n}")),
    "layers.tar": tar({"0.depth.png": JPEGS[13]} | samples(str)),
    "table.tar": tar(FLAT | {"list.csv": csv(LISTED)}),
    "folders.zip": zipped(under("scrape") | {"__MACOSX/scrape/crane/._0.jpg": b"x", "../../up.txt": b"x"}),
    "table.zip": zipped(under("scrape", FLAT | {"list.csv": csv(LISTED)})),
    "shard.tar.gz": tar(samples(str), "w:gz"),
}


def write(folder, files):
    for name, data in files.items():
        put(folder / name, data)
    return folder


def listing(path, known=(), **settings):
    return read_listing(Source(path, DataSettings(**settings), known=frozenset(known)))


def labels_by_picture(found):
    pictures = [JPEGS.index(location.read()) for location in locations_of(found.rows)]
    return sorted(zip(pictures, found.rows["web_labels"].to_pylist(), strict=True))


RIGHT = [(n, [label]) for n, label in enumerate(ROWS["label"])]
KNOWN = pytest.mark.parametrize("known", [(), NAMES], ids=["bare", "with classes"])


@KNOWN
@pytest.mark.parametrize("shape", FOLDERS)
def test_a_folder_gives_every_label_and_counts_every_other_image(tmp_path, shape, known):
    found = listing(write(tmp_path, FOLDERS[shape]), known)
    assert labels_by_picture(found) == RIGHT
    left_out = {name for names in found.accounts[0].left_out.values() for name in names}
    strangers = [name for name, data in FOLDERS[shape].items() if data in JPEGS[12:]]
    assert all(name in left_out or name.split("/")[0] in left_out for name in strangers)


@KNOWN
@pytest.mark.parametrize("name", SINGLE_FILES)
def test_a_file_gives_every_label(tmp_path, name, known):
    write(tmp_path / "data", FLAT | {name: SINGLE_FILES[name]})
    assert labels_by_picture(listing(tmp_path / "data" / name, known)) == RIGHT
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


@pytest.mark.parametrize("suffix", [".txt", ".jpg.txt", ".caption", ".json", ".jpg.json", ".info.json"])
def test_a_sidecar_gives_its_caption_and_its_other_fields(tmp_path, suffix):
    is_json = suffix.endswith("json")
    files = sidecars(
        suffix, lambda row: json.dumps({"title": row.caption, "By": "Ann"}) if is_json else row.caption
    )
    found = listing(write(tmp_path, files))
    assert sorted(found.rows["caption"].to_pylist()) == sorted(ROWS["caption"])
    assert found.own[0].as_py() == ({"By": "Ann"} if is_json else {}) | {"folder": "crane"}


def test_two_close_readings_are_both_named_with_the_setting_that_picks_one(tmp_path):
    write(tmp_path, FILES | {"picked.csv": csv(ROWS[:8])})
    with pytest.raises(
        capro.CaproError, match=r"layout=folders reads 12 .*\n.*layout=table reads 8 images from picked.csv"
    ):
        listing(tmp_path)
    assert len(listing(tmp_path, layout="folders").rows) == 12
    assert len(listing(tmp_path, layout="table").accounts[0].left_out["no row that is read names it"]) == 4


def test_a_split_column_is_obeyed_and_a_split_that_is_not_there_is_refused(tmp_path):
    write(
        tmp_path,
        FLAT | {"a.csv": csv(LISTED.assign(Split=["Train", "train", "val"] * 4)), "b.csv": csv(LISTED)},
    )
    assert [
        len(listing(tmp_path / "a.csv", split=split).rows) for split in ("train", "validation", None)
    ] == [8, 4, 8]
    for name, message in {"a.csv": "has no 'test'", "b.csv": "has no splits"}.items():
        with pytest.raises(capro.CaproError, match=message):
            listing(tmp_path / name, split="test")


@pytest.mark.parametrize(
    "written",
    [
        "['crane', 'steam train']",
        '["crane","steam train"]',
        "['crane' 'steam train']",
        "crane steam train",
        "Crane; steam_train",
        "{crane,steam train}",
    ],
)
def test_joined_labels_are_several(tmp_path, written):
    write(tmp_path, FLAT | {"t.csv": csv(LISTED[:1].assign(label=written))})
    found = capro.inspect(tmp_path / "t.csv", classes=pd.DataFrame({"name": NAMES}))
    assert found.classes == {"crane": 1, "steam train": 1, "train": 0}


def test_a_name_finds_its_file_in_either_unicode_form_but_not_among_two(tmp_path):
    files = {unicodedata.normalize("NFD", "café/é.jpg"): JPEGS[0], "x.jpg": JPEGS[1], "x.png": JPEGS[2]}
    write(tmp_path, files | {"t.csv": "image,label\ncafé/é.jpg,a\nx,a\n"})
    assert capro.inspect(tmp_path / "t.csv").left_out["name"].tolist() == ["x"]


def test_a_named_encoding_leaves_a_utf_8_table_alone(tmp_path):
    write(
        tmp_path, FLAT | {"t.csv": "image,label\npics/0.jpg,café\n".encode("cp1252"), "c.csv": "name\ncafé\n"}
    )
    settings = {"data.encoding": "windows-1252"}
    assert capro.inspect(tmp_path / "t.csv", classes=tmp_path / "c.csv", settings=settings).classes == {
        "café": 1
    }


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("capro.data.readers.archives._LEAST_ROOM", 0)
    with pytest.raises(capro.CaproError, match="over 50 times its size"):
        listing(put(tmp_path / "a.tgz", tar({"crane/a.bmp": bytes(10**6)}, "w:gz")))


def test_inspect_prints_what_is_read_and_why_the_rest_is_not(tmp_path):
    files = under("train", FILES | {"crane/cut.jpg": JPEGS[0][:200], "heron/a.jpg": JPEGS[15]}) | under(
        "test", STRANGERS
    )
    classes = write_classes(tmp_path, dict.fromkeys(NAMES, "a thing"))
    shown = command("inspect", write(tmp_path / "data", files), "--classes", classes).stdout
    for words in (
        "layout: folders",
        "it reads train",
        "12 of 14",
        "steam train (4)",
        "Left out 3, because it is in another split",
    ):
        assert words in shown
    assert "(unreadable): train/crane/cut.jpg" in shown and "(unknown_label): train/heron/a.jpg" in shown
