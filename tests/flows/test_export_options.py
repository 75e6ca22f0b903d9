"""Choosing what is exported and how it is named, and exports that other tools used to misread."""

import shutil
from unittest.mock import Mock

import datasets
import numpy as np
import pandas as pd
import pytest
from torchvision.datasets import ImageFolder

import capro
from capro.data.writers.names import safe_names
from helpers import manifest, said


@pytest.fixture
def run(moved_run):
    return moved_run


def exported(run, to, **options):
    capro.export(run, to=to, format="imagefolder", **options)
    files = sorted(to.glob("**/metadata.jsonl"))
    return pd.concat(pd.read_json(file, lines=True).assign(split=file.parent.name) for file in files)


def with_columns(run, **columns):
    table = run / "scrape/scrape.csv"
    rows = pd.read_csv(table)
    rows.assign(**{name: make(np.arange(len(rows))) for name, make in columns.items()}).to_parquet(
        file := table.with_suffix(".parquet")
    )
    capro.clean(file, run=run, until="verdict")


def test_a_cap_takes_the_best_and_a_path_always_holds_the_same_picture(run, tmp_path):
    whole, few = exported(run, tmp_path / "all"), exported(run, tmp_path / "few", max_per_class=3)
    assert set(few["label"].value_counts()) == {3} and few["score"].mean() >= whole["score"].mean()
    assert len(few.merge(whole, on=["id", "file_name"])) == len(few)
    even = exported(run, tmp_path / "even", balance=True)["label"].value_counts()
    assert set(even) == {whole["label"].value_counts().min()}


def test_links_keep_the_files_own_names(run, tmp_path):
    for row in exported(run, tmp_path / "out", link=True, keep_names=True).itertuples():
        link = tmp_path / "out" / row.file_name
        assert link.is_symlink() and link.name == link.resolve().name == row.id.rpartition("/")[2]


def test_a_group_stays_in_one_split_and_odd_columns_load(run, tmp_path):
    gap = manifest(run)["score"].where(manifest(run)["verdict"] == "keep").argmax()
    with_columns(
        run,
        shoot=lambda n: n // 3,
        weight=lambda n: np.where(n == 4, 1.5, np.nan),
        raw_file_name=lambda n: np.where(n == 4, "a.raw", None),
        taken=lambda n: np.where(n == gap, None, "2024-05-06"),
        seen=lambda n: np.where(n == gap, "2024-05-06T07:08:09Z", None),
        about=lambda n: np.where(n == gap, "spring", "2024-05-06"),
        day=lambda n: pd.to_datetime(np.where(n == gap, None, "2024-05-06")),
    )
    rows = exported(run, tmp_path / "out", split="60,20,20", group_by="Shoot")
    assert rows.groupby("shoot")["split"].nunique().max() == 1 and rows["split"].nunique() == 3
    loaded = datasets.load_dataset(
        "imagefolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "c")
    )
    assert sum(map(len, loaded.values())) == len(rows)
    assert rows["taken"].isna().sum() == 1 and "timestamp" in loaded["test"].features["taken"].dtype
    with pytest.raises(capro.CaproError, match="Did you mean 'shoot'"):
        exported(run, tmp_path / "other", split="80,20", group_by="shot")


def test_torchvision_numbers_a_class_alike_in_every_split(run, tmp_path):
    cranes = [id_ for id_, labels in manifest(run)["labels"].items() if "crane" in labels]
    capro.correct(run, said(*((id_, "drop") for id_ in cranes[1:])), spread=False)
    exported(run, tmp_path / "out", split="60,20,20")
    train, test = (ImageFolder(tmp_path / "out" / name).class_to_idx for name in ("train", "test"))
    assert test.items() < train.items()


def test_a_failed_export_onto_a_mounted_folder_leaves_nothing(run, tmp_path, monkeypatch):
    (to := tmp_path / "mounted").mkdir()
    move = shutil.move

    def move_only_once(*places):
        monkeypatch.setattr(shutil, "move", Mock(side_effect=OSError("The mount is gone.")))
        move(*places)

    monkeypatch.setattr("os.path.ismount", lambda path: True)
    monkeypatch.setattr(shutil, "move", move_only_once)
    with pytest.raises(OSError, match="is gone"):
        capro.export(run, to=to, format="imagefolder")
    assert not list(to.iterdir())


def test_the_card_credits_wordnet_where_it_quotes_it(run, tmp_path):
    classes = pd.read_csv(run / "scrape/classes.csv")[["name"]].assign(definition="a thing")
    quoted = classes.assign(definition=None, synset="crane.n.05")
    for name, table in (("own", classes), ("quoted", pd.concat([quoted[:1], classes[1:]]))):
        capro.clean(run=run, classes=table, until="verdict")
        capro.export(run, to=tmp_path / name, format="csv", max_per_class=1)
        assert ("Princeton University" in (tmp_path / name / "README.md").read_text()) == (name == "quoted")


def test_names_keep_their_marks_and_open_on_windows():
    names = ["कुत्ता", "COM1", "nul.txt", "a/b", "A:b", "console"]
    assert safe_names(names) == ["कुत्ता", "COM1_", "nul_.txt", "a_b", "A_b-2", "console"]
