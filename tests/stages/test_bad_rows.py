"""Copies, placeholders and broken files: each is a row with a reason."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import capro
from helpers import QUICK, encoded, manifest, picture, put, write_classes, write_table


def clean(folder, rows, **options):
    """Rows are (id, label, bytes or None)."""
    for name, _, data in rows:
        if data is not None:
            put(folder / f"{name}.jpg", data)
    cells = [(name, f"{name}.jpg", label, "ein Vogel, 一只鸟") for name, label, _ in rows]
    table = write_table(folder / "t.csv", ["id", "image", "label", "caption"], cells)
    options.setdefault("settings", QUICK)
    capro.clean(table, run=folder / "run", classes=write_classes(folder), until="verdict", **options)
    return manifest(folder / "run")


def shirt(colour, logo=None):
    image = Image.new("RGB", (256, 256), "white")
    draw = ImageDraw.Draw(image)
    draw.polygon(
        [(30, 60), (226, 60), (226, 110), (190, 110), (190, 230), (66, 230), (66, 110), (30, 110)], colour
    )
    if logo:
        draw.ellipse((150, 90, 162, 102), logo)
    return image


def test_copies_are_dropped_and_lookalikes_are_not(tmp_path):
    photo, notice = picture(1, (400, 300)), picture(2)
    put(tmp_path / "val/crane/v.jpg", encoded(picture(3, (64, 64))))
    rows = [
        ("small", "crane", encoded(photo.resize((120, 90)), quality=50)),
        ("large", "crane", encoded(photo, quality=95)),
        ("exact", "crane", encoded(photo, quality=95)),
        ("png", "crane", encoded(photo, "PNG")),
        ("leak", "crane", encoded(picture(3))),
        ("navy", "crane", encoded(shirt("navy"))),
        ("navy-small", "crane", encoded(shirt("navy").resize((128, 128)), quality=70)),
        ("black", "crane", encoded(shirt("black"))),
        ("logo", "crane", encoded(shirt("navy", "white"))),
        *(
            (f"notice{n}", ["crane", "boxer", "iris"][n % 3], encoded(notice, quality=70 + n))
            for n in range(6)
        ),
    ]
    found = clean(tmp_path, rows, val=tmp_path / "val")
    unjudged = found[found["score"].isna()].fillna({"duplicate_of": ""})
    assert {name: (row["reason"], row["duplicate_of"]) for name, row in unjudged.iterrows()} == {
        **dict.fromkeys(["small", "exact", "png"], ("duplicate", "large")),
        "leak": ("in_validation", "crane/v.jpg"),
        "navy-small": ("duplicate", "navy"),
        **{f"notice{n}": ("placeholder", "") for n in range(6)},
    }


def test_a_copy_under_another_label_does_not_lose_the_right_one(run):
    table = run / "scrape/scrape.csv"
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, "images/sailboat-0.jpg,mouse,mouse", *rows]))
    capro.clean(run=run, until="verdict")
    stays, copy = (manifest(run).loc[name] for name in ("images/sailboat-0.jpg", "images/sailboat-0.jpg#2"))
    assert (stays["verdict"], stays["reason"], list(stays["labels"])) == (
        "relabel",
        "label_of_copy",
        ["sailboat"],
    )
    assert copy["duplicate_of"] == "images/sailboat-0.jpg"


def test_a_wrong_image_root_stops_early(tmp_path):
    with pytest.raises(capro.CaproError, match=r"(?s)mostly as missing_file.*data\.image_root"):
        clean(tmp_path, [(str(n), "crane", None) for n in range(300)])
    assert not (tmp_path / "run/stages").exists()


KINDS = {
    None: lambda n: (" Crane" if n % 2 else "iris", encoded(picture(n))),
    "duplicate": lambda n: ("iris", encoded(picture(0))),
    "unreadable": lambda n: ("crane", encoded(picture(n))[:700]),
    "missing_file": lambda n: ("crane", None),
    "too_small": lambda n: ("crane", encoded(picture(n, (2, 2)))),
    "no_label": lambda n: ("", encoded(picture(n))),
    "unknown_label": lambda n: ("heron", encoded(picture(n))),
}


@settings(max_examples=8)
@given(st.lists(st.sampled_from([None, None, None, *KINDS]), max_size=24))
def test_any_mix_of_rows_gives_one_manifest_row_each(tmp_path_factory, kinds):
    kinds = [None, *kinds]
    rows = [(f"{n:03d}", *KINDS[kind](n)) for n, kind in enumerate(kinds)]
    found = clean(tmp_path_factory.mktemp("mix"), rows, settings=QUICK | {"data.max_failures": 1})
    assert list(found.index) == [row[0] for row in rows]
    assert [row["reason"] if row.isna()["score"] else None for _, row in found.iterrows()] == kinds
