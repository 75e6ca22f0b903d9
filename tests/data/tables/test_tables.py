import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capro import CaproError
from capro.data.captions import MAX_CAPTION, plain_text
from capro.data.listing import read_listing
from capro.data.readers import Source
from capro.data.settings import DataSettings
from capro.data.spreadsheets import as_text, from_text
from helpers import put

CLEAN = 'id,image,label,caption\n007,a/x.jpg,null,"café, bird; marsh"\n010,a/y.jpg,crane|NA,\n'
ROWS = [("007", "a/x.jpg", ["null"], "café, bird; marsh"), ("010", "a/y.jpg", ["crane", "NA"], None)]


def read(path, **settings):
    rows = read_listing(Source(path, DataSettings(**settings))).rows.to_pylist()
    prefix = f"{path if path.is_dir() else path.parent}/"
    return [(r["id"], r["image"].removeprefix(prefix), r["web_labels"], r["caption"]) for r in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        f"```csv\n{CLEAN}```\n",
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").replace("a/", "a\\"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("id,image,label,caption", " ID , File Name,Keyword ,TEXT"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("NA,", "NA"),
        CLEAN.replace("null", " null ").replace("|", " | "),
        'My scrape, by label; "May"\n\n' + CLEAN,
        CLEAN.replace("\n010", "\nid,image,label,caption\n010"),
        'sep=;\nid;image;label;caption\n007;a/x.jpg;null;"café, bird; marsh"\n010;a/y.jpg;crane|NA;\n',
        "id\timage\tlabel\tcaption\n007\ta/x.jpg\tnull\tcafé, bird; marsh\n010\ta/y.jpg\tcrane|NA\t\n",
        '"id", "image", "label", "caption"\n"007", "a/x.jpg", "null", "café, bird; marsh"\n'
        "010,a/y.jpg,crane|NA,\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read(put(tmp_path / "t.csv", content)) == ROWS


def test_json_lines_parquet_and_shards_read_alike(tmp_path):
    records = [dict(zip(["id", "image", "label", "caption"], row, strict=True)) for row in ROWS]
    assert read(put(tmp_path / "t.jsonl", "\n\n".join(map(json.dumps, records)))) == ROWS
    shards = tmp_path / "shards"
    put(shards / "classes.csv", "name\ncrane\n")
    for number, record in enumerate(records):
        pd.DataFrame([record]).to_parquet(shards / f"part-{number}.parquet")
    assert read(shards) == ROWS


def test_repeated_paths_are_numbered_without_clashing(tmp_path):
    table = put(tmp_path / "t.csv", "image,label\na.jpg,x\na.jpg,y\na.jpg#2,z\na.jpg,x\n")
    ids = [row[0] for row in read(table)]
    assert ids[:2] == ["a.jpg", "a.jpg#2"]
    assert len(set(ids)) == 4


def test_settings_name_columns_and_the_encoding(tmp_path):
    table = put(tmp_path / "t.csv", "bild;art;a;b\nx.jpg;Möwe;eins;zwei\n".encode("cp1252"))
    columns = {"image_column": "Bild", "label_column": "art", "caption_columns": "a, b"}
    assert read(table, encoding="windows-1252", **columns) == [("x.jpg", "x.jpg", ["Möwe"], "eins. zwei")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "id,image,label\n1,a,x\n1,b,x\n", "id '1' is used twice"),
        ("t.csv", "image,lable\na,x\n", "no 'label' column.*Did you mean 'lable'"),
        ("t.csv", "image,label,Label\na,x,y\n", "two columns called 'label'"),
        ("t.csv", "image,label,caption\na,x,one, two\n", "line 2: 4 cells under 3"),
        ("t.csv", 'image,label,caption\na,x,"open\nb,x,lost\n', "line 2: a double quote"),
        ("t.csv", "image,label\né,x\n".encode("cp1252"), "not utf-8"),
        ("t.csv", "", "is empty"),
        ("t.csv", "image,label\n", "has no rows"),
        ("t.jsonl", '{"image": "a", "label": "x"}\n{"image', "line 2"),
        ("t.parquet", "PAR1", "not a whole Parquet file"),
        ("t.xlsx", "PK", "not a whole Excel workbook"),
        ("t.xls", "", "Save it as .xlsx"),
        ("t.csv.gz", "image", "cut short or damaged"),
        ("t.json", '[{"image": "a"', "not whole JSON"),
        ("t.tsv", 'image\tlabel\tcaption\na\tx\t"Best\nb\tx\t8x10"\n', "line 2: a double quote opens here"),
        ("t.csv", 'image,caption,label\na.jpg,"Best,x\nb.jpg,8x10",x\n', "line 2: a double quote opens here"),
        ("t.tar.gz", "", "cannot be unpacked"),
        ("t.csv", 'label,image_embedding\nx,"[1, 2]"\nx,[1]\n', "has 1 values, where the rows above have 2"),
        ("t.csv", 'label,image_embedding\nx,"[1, NaN]"\n', "not finite"),
    ],
)
def test_a_fault_is_named(tmp_path, name, content, message):
    with pytest.raises(CaproError, match=message):
        read(put(tmp_path / name, content))


def test_a_caption_of_several_lines_is_no_lost_row(tmp_path):
    table = put(tmp_path / "t.csv", 'image,label,caption\na.jpg,x,"one, two\nthree, four, five"\n')
    assert [row[3] for row in read(table)] == ["one, two\nthree, four, five"]


@pytest.mark.parametrize("quote", ["", '"\n'])
def test_a_row_past_the_limit_is_refused_by_its_line(tmp_path, quote):
    piece = "word " * 1000 + quote[1:]
    table = put(tmp_path / "t.csv", f"image,label,caption\na,x,b\nc,x,{quote}{piece * 8000}\n")
    with pytest.raises(CaproError, match=r"line 3: this row is over 16 MiB"):
        read(table)


def test_a_long_caption_is_only_cut(tmp_path):
    assert (
        len(read(put(tmp_path / "t.csv", f"image,label,caption\na,x,{'word ' * 10**6}\n"))[0][3])
        == MAX_CAPTION
    )


@pytest.mark.parametrize(
    ("caption", "text"),
    [
        ("<script>alert(1)</script><b>crane</b> &amp; chick", "crane & chick"),
        ("grey_crane.JPG https://example.org/a.png", "grey crane"),
        ("丹顶鹤", "丹顶鹤"),
        ("журавль 2007", "журавль 2007"),
        ("IMG_4032.jpg", None),
        ("9f86d081884c", None),
        (None, None),
    ],
)
def test_plain_text(caption, text):
    assert plain_text(caption) == text


@given(st.text("=+-@' \ta1"))
def test_no_cell_becomes_a_formula_and_none_is_lost(cell):
    assert not as_text(cell).lstrip(" ").startswith(("=", "+", "-", "@", "\t"))
    assert from_text(as_text(cell)) == cell
