"""Classes that take several levels of folders."""

import pandas as pd
import pytest

import capro
from helpers import QUICK, encoded, picture, put, write_table

PLANTS = ["apple/healthy", "apple/scab", "tomato/healthy", "tomato/late_blight"]


def scrape(folder, paths):
    for seed, path in enumerate(paths):
        put(folder / "data" / path / f"{seed}.jpg", encoded(picture(seed)))
    return folder / "data"


@pytest.mark.parametrize("above", ["", "train/", "images/train/"])
@pytest.mark.parametrize(
    "names",
    [
        PLANTS,
        ["Apple___healthy", "Apple - Scab", "tomato healthy", "Tomato\\Late blight"],
        ["healthy apple", "scab", "healthy tomato", "late blight"],
    ],
)
def test_the_names_of_a_table_decide_the_level(tmp_path, above, names):
    data = scrape(tmp_path, [above + path for path in PLANTS])
    found = capro.inspect(data, classes=write_table(tmp_path / "c.csv", ["name"], [[x] for x in names]))
    assert found.classes == dict.fromkeys(names, 1) and found.other_reading is None
    upper = write_table(tmp_path / "c.csv", ["name"], [["apple"], ["tomato"]])
    assert capro.inspect(data, classes=upper).classes == {"apple": 2, "tomato": 2}


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        (["a/airfield", "a/alley", "b/bakery"], ["airfield", "alley", "bakery"]),
        (["heron/clip1", "heron/clip2", "gull/clip1"], ["gull", "heron"]),
        (["heron/2024-05", "heron/June", "gull/May", "gull/june"], ["gull", "heron"]),
        (["heron/images", "gull/images"], ["gull", "heron"]),
        (["heron/train", "heron/test", "gull/train"], ["gull", "heron"]),
    ],
)
def test_letters_clips_and_dates_are_no_classes(tmp_path, paths, classes):
    found = capro.inspect(scrape(tmp_path, paths))
    assert list(found.classes) == classes and found.other_reading is None


def test_without_a_table_both_readings_are_shown_and_the_draft_settles_it(tmp_path):
    data, run, other = (
        scrape(tmp_path, PLANTS),
        tmp_path / "run",
        "If the classes are apple, tomato, name those",
    )
    assert list(capro.inspect(data).classes) == PLANTS and other in str(capro.inspect(data))
    with pytest.raises(capro.CaproError, match=other):
        capro.clean(data, run=run, settings=QUICK)
    capro.clean(data, run=run, classes=run / "classes-draft.csv", until="ingest", settings=QUICK)
    assert pd.read_parquet(run / "stages/ingest/rows.parquet")["labels"].str[0].tolist() == PLANTS
