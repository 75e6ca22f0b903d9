import pytest

from capro.data import demo
from capro.data.errors import CaproError
from helpers import put


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["scrape.csv", "val.csv", "images/bird-0.jpg", "images", "classes.csv/a"])
def test_the_demo_writes_nothing_where_a_file_is_in_its_way(tmp_path, name):
    mine = put(tmp_path / name, "mine")
    with pytest.raises(CaproError, match=f"write over .*{name.removesuffix('/a')}"):
        demo.write(tmp_path, scale=0.1)
    assert contents(tmp_path) == {mine: b"mine"}


def test_the_demo_completes_its_own_files(tmp_path):
    put(tmp_path / "notes.txt", "mine")
    tables = demo.write(tmp_path, scale=0.1)
    whole = contents(tmp_path)
    for file in (tables[0], tmp_path / "images/bird-0.jpg"):
        file.unlink()
    assert demo.write(tmp_path, scale=0.1) == tables and contents(tmp_path) == whole
