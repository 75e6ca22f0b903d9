"""A folder below the class, such as a clip's, stays in one split."""

import tarfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import capro
from capro.data.listing import read_listing
from capro.data.readers import Source
from capro.flows.export import splitting, subfolders
from capro.pipeline import tables
from capro.pipeline.run import Run
from helpers import QUICK, encoded, picture, put, write_classes

SHARES = (0.8, 0.1, 0.1)


def groups(paths, group=None, known=None, blank=(), **columns):
    """How many groups these images of the class `cat` form."""
    rows = pd.DataFrame({"id": paths, "file": paths, "member": None, "url": None} | columns, dtype="string")
    images = pa.table({name: pa.array(cells, pa.string()) for name, cells in rows.items()})
    images = images.append_column("keywords", [[["Cat"]] * len(paths)])
    dropped = pa.table(
        {"id": pa.array(blank, pa.string()), "reason": pa.array(["blank"] * len(blank), pa.string())}
    )
    group = np.arange(len(paths)) if group is None else group
    known = np.full(len(paths), -1) if known is None else known
    return len(set(subfolders.joined(images, dropped, group, known, SHARES)))


def frames(folders, each=6):
    return [f"/cat/scrape/cat/{folder}/{number}.jpg" for folder in folders for number in range(each)]


def test_the_highest_level_with_enough_folders_is_kept_whole(caplog):
    assert groups(frames(range(4))) == 4
    assert groups(frames(f"{video}/{shot}" for video in range(5) for shot in "ab")) == 5
    assert groups(frames(f"{site}/{clip}" for site in "ab" for clip in range(5))) == 10
    assert groups([*frames(range(4)), "/cat/scrape/cat/1.jpg", "/cat/scrape/cat/2.jpg"]) == 6
    assert groups(frames(["images"])) == 6
    assert not caplog.text


def test_the_class_may_be_a_folder_in_a_tar_or_its_name_and_a_download_has_no_folder():
    members = [f"{clip}/{frame}.jpg" for clip in range(4) for frame in range(3)]
    assert groups(members, file="/cat.tar", member=members) == 4
    assert groups(members, file="/all.tar", member=[f"cat/{name}" for name in members]) == 4
    assert groups(frames(range(4)), url="https://example.com/1.jpg") == 24


def test_too_few_or_too_uneven_folders_are_divided_with_a_warning(caplog):
    assert groups(frames(["google", "bing", "flickr"])) == 18
    assert "too uneven folders to keep each in one split: cat" in caplog.text
    assert groups(frames(["google"], 100) + frames("abcd", 1)) == 104


def test_copies_do_not_chain_a_class_into_one_split():
    paths, group = frames(range(5)), np.arange(30)
    group[::6] = 0
    assert groups(paths, group) == 26
    assert groups(paths, group, blank=paths[::6]) == 6


def test_rows_from_folders_and_tars_have_their_folder(tmp_path):
    for name in ("cat/clip/1.jpg", "dog/1.jpg", "dog/2.jpg"):
        put(tmp_path / "scrape" / name, encoded(picture(1)))
    put(tmp_path / "scrape/dog/2.json", b'{"folder": "mine"}')
    with tarfile.open(tmp_path / "scrape.tar", "w") as tar:
        for name in ("cat", "dog"):
            tar.add(tmp_path / "scrape" / name, name)
    for name in ("scrape", "scrape.tar"):
        own = read_listing(Source(tmp_path / name)).own
        assert sorted(own.field("folder").to_pylist()) == ["cat/clip", "dog", "mine"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("clips")
    for number in range(40):
        name = f"{['crane', 'iris'][number % 2]}/clip{number // 8}/frame{number}.jpg"
        put(root / "scrape" / name, encoded(picture(number)))
    settings = QUICK | {"verdict.keep_above": 0, "verdict.drop_below": 0}
    capro.clean(
        root / "scrape", run=root / "run", classes=write_classes(root), settings=settings, until="verdict"
    )
    return Run.at(root / "run")


def exported(run, to, **options):
    capro.export(run.path, to=to, format="csv", split=SHARES, **options)
    parts = (pd.read_csv(file).assign(split=file.parent.name) for file in to.glob("*/data.csv"))
    return pd.concat(parts).set_index("id").sort_index()


def test_a_clip_stays_in_one_split_and_training_shares_it(run, tmp_path):
    outside = splitting.outside_training(run, SHARES).to_pylist()
    for name, options in {"default": {}, "named": {"group_by": "folder"}}.items():
        rows = exported(run, tmp_path / name, **options)
        assert set(rows.groupby("folder")["split"].nunique()) == {1}
        assert set(rows.groupby("label")["split"].nunique()) == {3}
    content = run.read(tables.ROWS, ["id", "content"]).to_pandas().set_index("id")["content"]
    assert set(content[exported(run, tmp_path / "again").query("split != 'train'").index]) == set(outside)


def test_a_stored_split_that_divides_clips_stands(run, tmp_path, caplog):
    before = exported(run, tmp_path / "before", seed=1, group_by="id")
    assert before.groupby("folder")["split"].nunique().max() > 1
    splitting._file(run, SHARES, 1, "id").rename(splitting._file(run, SHARES, 1, None))
    assert exported(run, tmp_path / "after", seed=1)["split"].equals(before["split"])
    assert "Another --seed" in caplog.text
