from pathlib import Path

import datasets
import pandas as pd
import pytest
import webdataset
from torchvision.datasets import ImageFolder

import capro
from capro.data.images.locations import locations_of
from capro.data.listing import read_listing
from capro.data.readers import Source
from helpers import manifest, put


def kept(run):
    rows = manifest(run).query("verdict in ('keep', 'relabel')")
    return sorted((Path(row["image"]).read_bytes(), "|".join(row["labels"])) for _, row in rows.iterrows())


def by_torchvision(to):
    found = ImageFolder(to)
    return [(Path(path).read_bytes(), found.classes[label]) for path, label in found.samples]


def by_datasets(to):
    found = datasets.load_dataset(str(to), split="train", cache_dir=to.with_name("cache"))
    assert found[0]["image"].size == (160, 160)
    found = found.cast_column("image", datasets.Image(decode=False))
    label = "label" if "label" in found.features else "labels"
    kind = getattr(found.features[label], "feature", found.features[label])
    names = [getattr(kind, "int2str", lambda name: name)(row[label]) for row in found]
    images = [row["image"]["bytes"] or Path(row["image"]["path"]).read_bytes() for row in found]
    return list(zip(images, [name if label == "label" else "|".join(name) for name in names], strict=True))


def by_webdataset(to):
    names = pd.read_csv(to / "classes.csv")["name"]
    samples = webdataset.WebDataset([str(tar) for tar in to.glob("*.tar")], shardshuffle=False)
    return [(sample["jpg"], names[int(sample["cls"])]) for sample in samples]


def by_pandas(to):
    return [((to / row.image).read_bytes(), row.label) for row in pd.read_csv(to / "data.csv").itertuples()]


def by_capro(to):
    rows = read_listing(Source(to)).rows
    return [
        (a.read(), "|".join(b))
        for a, b in zip(locations_of(rows), rows["web_labels"].to_pylist(), strict=True)
    ]


@pytest.mark.parametrize(
    ("form", "readers"),
    [
        ("imagefolder", [by_torchvision, by_datasets]),
        ("parquet", [by_datasets]),
        ("webdataset", [by_webdataset]),
        ("csv", [by_pandas]),
    ],
)
def test_other_tools_read_the_original_bytes(run, tmp_path, monkeypatch, form, readers):
    monkeypatch.setattr("capro.data.writers._SHARD", 30)
    assert capro.export(run, to=tmp_path / "out", format=form) == len(kept(run)) > 60
    for read in [*readers, by_capro]:
        assert sorted(read(tmp_path / "out")) == kept(run)


def test_several_labels_are_exported(run, tmp_path):
    table = run / "scrape/scrape.csv"
    table.write_text(table.read_text().replace('-0.jpg","sailboat"', '-0.jpg","sailboat|palm"'))
    capro.clean(run=run, corrections=put(tmp_path / "c.csv", "id,action\nimages/sailboat-0.jpg,keep\n"))
    assert "palm|sailboat" in dict(kept(run)).values()
    for form in ("parquet", "imagefolder"):
        capro.export(run, to=tmp_path / form, format=form)
        assert sorted(by_datasets(tmp_path / form)) == kept(run)


def test_users_text_becomes_no_path_and_no_formula(run, tmp_path):
    for name in ("scrape.csv", "classes.csv"):
        table = run / "scrape" / name
        text = table.read_text().replace('","crane",', '","../../up",').replace('\n"crane",', '\n"../../up",')
        table.write_text(text.replace('","mouse,', '","=1+1 mouse,'))
    capro.clean(run=run)
    capro.export(run, to=tmp_path / "a/b/folders", format="imagefolder")
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["b"] and (
        tmp_path / "a/b/folders/up"
    ).is_dir()
    capro.export(run, to=tmp_path / "table", format="csv")
    text = (tmp_path / "table/data.csv").read_text()
    assert "\"'=1+1" in text and '"=' not in text


def test_nothing_is_written_over_and_a_stale_manifest_is_refused(run, tmp_path):
    mine = put(tmp_path / "out/data.csv", "mine")
    with pytest.raises(capro.CaproError, match="never writes over"):
        capro.export(run, to=mine.parent, format="csv")
    put(run / "scrape/images/bird-0.jpg", "changed")
    with pytest.raises(capro.CaproError, match="out of date"):
        capro.export(run, to=tmp_path / "new", format="csv")
    assert mine.read_text() == "mine" and not (tmp_path / "new").exists()
