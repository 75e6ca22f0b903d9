"""A floor on real pictures that no weight has seen: Open Clip Art, in the folders that its makers chose."""

import shutil
import subprocess

import pandas as pd
import pytest

import capro
from capro.data.classes.debian import unpack_packages
from helpers import manifest

CLASSES = {
    "bird": ("bird.n.01", "animals/birds", "tools"),
    "flower": ("flower.n.01", "plants/flowers", "computer/hardware"),
    "fruit": ("edible_fruit.n.01", "food/fruit", "recreation/music"),
}
"""The sense, the folder of the right pictures, and that of the wrong ones."""


@pytest.mark.slow
def test_a_scrape_of_clip_art_is_cleaned(sighted_run, tmp_path):
    try:
        library = unpack_packages(["openclipart-png"], tmp_path / "debian") / "usr/share/openclipart/png"
    except (OSError, subprocess.SubprocessError):
        pytest.skip("Debian's openclipart-png cannot be fetched")

    def some(folder, count):
        files = sorted(file for file in (library / folder).glob("*.png") if not file.is_symlink())
        return files[:: len(files) // count][:count]

    rows = pd.DataFrame(
        {"image": str(file), "label": name, "is_right": folder == right}
        for name, (_, right, wrong) in CLASSES.items()
        for folder, count in ((right, 18), (wrong, 9))
        for file in some(folder, count)
    )
    classes = pd.DataFrame({"name": list(CLASSES), "synset": [sense for sense, *_ in CLASSES.values()]})
    run, settings = tmp_path / "run", {"runtime.prefect": False}
    capro.clean(rows[["image", "label"]], run=run, classes=classes, settings=settings, until="ingest")
    shutil.copytree(sighted_run / "cache/sight", run / "cache/sight")  # for the texts that every set needs
    capro.clean(run=run, until="verdict")

    kept, right = (manifest(run)["verdict"] == "keep").to_numpy(), rows["is_right"].to_numpy()
    assert right[kept].mean() >= 0.9 and kept[right].mean() >= 0.75
    assert (manifest(run)["verdict"][right] == "drop").mean() <= 0.05
