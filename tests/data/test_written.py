"""What capro wrote into a scrape changes neither its rows nor the files that its fingerprint covers."""

import logging

import pandas as pd
import pyarrow as pa
import pytest

from capro.data.errors import CaproError
from capro.data.listing import read_listing
from capro.data.readers import Source
from capro.data.spreadsheets import write_csv
from capro.data.walking import walk
from capro.data.writers import WRITERS
from capro.data.writers.collection import Collection, Item
from capro.data.written import CARD_TITLE, MODEL_CARD_TITLE
from capro.pipeline.tables import LABELS, MANIFEST
from helpers import encoded, picture, put

NAMES = ["crane", "iris"]
FILES = {f"{NAMES[n % 2]}/é{n}.jpg": encoded(picture(n, (24, 24))) for n in range(6)}
FORM = pd.DataFrame({"id": list(FILES), "label": NAMES * 3, "action": "", "image": list(FILES)})
FILLED = FORM.assign(action=["Keep", " drop", "", "keep", "kep", "keep"], notes="sûr").rename(
    columns=str.title
)


@pytest.fixture
def scrape(tmp_path):
    for name, data in FILES.items():
        put(tmp_path / name, data)
        put((tmp_path / name).with_suffix(".txt"), f"of {name}")
    return tmp_path


def assert_passed_over(scrape, name):
    found = read_listing(Source(scrape))
    assert found.rows["caption"].to_pylist() == [f"of {name}" for name in sorted(FILES)]
    assert len(list(walk(scrape))) == 2 * len(FILES)
    [(why, names)] = found.accounts[0].left_out.items()
    assert "capro wrote it" in why and names == [name]


def export(to, form, splits=(None,), card=CARD_TITLE):
    judgement = {"verdict": "keep", "reason": "anchor", "explanation": "", "web_labels": []}
    for split in splits:
        items = [
            Item(f"{n:08d}", "jpg", data, name, "words", [NAMES[n % 2]], [], 0.5, {}, judgement)
            for n, (name, data) in enumerate(FILES.items())
        ]
        (folder := to / (split or "")).mkdir(parents=True, exist_ok=True)
        folders = dict(zip(NAMES, NAMES, strict=True))
        WRITERS[form](
            Collection(iter(items), len(items), NAMES, False, pa.schema([]), split, folders), folder
        )
    if card:
        put(to / "README.md", card)
    return to


@pytest.mark.parametrize("splits", [[None], ["train", "test"]])
@pytest.mark.parametrize("form", WRITERS)
def test_an_export_is_read_only_if_it_is_named(scrape, form, splits):
    to = export(scrape / "exports/v1", form, splits, card=f"---\nlicense: mit\n---\n{CARD_TITLE}")
    assert_passed_over(scrape, "exports/v1")
    with pytest.raises(CaproError, match=r"exports/v1.\n.*name it itself"):
        read_listing(Source(to.parent))
    if form != "fiftyone":
        assert len(read_listing(Source(to)).rows) == len(FILES)


@pytest.mark.parametrize("form", ["imagefolder", "webdataset", "parquet", "csv"])
def test_an_export_without_a_card_is_known_by_its_files(scrape, form):
    to = export(scrape / "crane/old", form, card=None)
    assert_passed_over(scrape, "crane/old")
    assert len(read_listing(Source(to)).rows) == len(FILES)


@pytest.mark.parametrize(
    "files",
    [
        {"model.json": "{}", "metrics.png": FILES["crane/é0.jpg"]},
        {"README.md": f"---\nlibrary_name: capro\n---\n\n{MODEL_CARD_TITLE}", "model.onnx": ""},
        {"run.json": "{}", "stages/a.jpg": FILES["crane/é0.jpg"]},
    ],
)
def test_models_and_runs_are_passed_over_without_a_warning(scrape, files, caplog):
    for name, data in files.items():
        put(scrape / "out/best" / name, data)
    assert_passed_over(scrape, "out/best")
    with caplog.at_level("INFO", "capro"):
        read_listing(Source(scrape)).accounts[0].announce()
    assert "out/best" in caplog.text and {record.levelno for record in caplog.records} == {logging.INFO}


TABLES = {
    "form.csv": lambda to: write_csv(to, list(FORM), FORM.to_numpy()),
    "excel.csv": lambda to: FILLED.to_csv(to, sep=";", encoding="cp1252"),
    "wide.tsv": lambda to: FILLED.to_csv(to, sep="\t", encoding="utf-16", index=False),
    "crane/form.xlsx": lambda to: FILLED.to_excel(to, startrow=2),
    "fixes.csv": lambda to: FORM[["id"]].assign(action="drop").to_csv(to, index=False),
    "guesses.parquet": pd.DataFrame(columns=["id", "labels", "scores", "known", "problem"]).to_parquet,
    "manifest.parquet": MANIFEST.schema.empty_table().to_pandas().to_parquet,
    "kept.csv": FORM.reindex(columns=MANIFEST.columns).to_csv,
    "labels.parquet": LABELS.schema.empty_table().to_pandas().to_parquet,
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_capro_wrote_or_asked_for_is_passed_over(scrape, name):
    TABLES[name](scrape / name)
    put(scrape / "~$form.xlsx", "open in Excel")
    assert_passed_over(scrape, name)


def test_a_form_is_read_if_it_is_named(scrape):
    TABLES["form.csv"](scrape / "form.csv")
    assert read_listing(Source(scrape / "form.csv")).rows["id"].to_pylist() == list(FILES)


@pytest.mark.parametrize(
    "columns",
    [
        {"action": ["run", "jump"] * 3},
        {"action": ["drop"] * 5 + ["lift"]},
        {"action": [""] * 5 + ["run"]},
        {"caption": "words"},
    ],
)
def test_a_scrape_with_an_action_column_is_read(scrape, columns):
    FORM.assign(**columns).to_csv(scrape / "scrape.csv", index=False)
    found = read_listing(Source(scrape))
    assert found.accounts[0].layout == "table" and "action" in found.own[0].as_py()
