"""Runs that were copied, damaged, or have lost a file that they were made from."""

import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

import capro
from capro.pipeline.run import Run
from helpers import (
    CLASSES,
    HOMONYMS,
    assert_same_manifest,
    clean_vectors,
    manifest,
    vector_rows,
    write_classes,
)

BRIEF = {"train.epochs": 1}


def test_a_copy_of_a_project_uses_its_own_files_and_encodes_nothing(run, tmp_path):
    project = tmp_path / "project"
    scrape = shutil.copytree(run / "scrape", project / "scrape")
    shutil.move(run, project / "run")
    files = {"classes": scrape / "classes.csv", "val": "none", "settings": {"data.image_root": scrape}}
    capro.clean(scrape / "scrape.csv", run=project / "run", until="verdict", **files)
    copy = shutil.copytree(project, tmp_path / "copy")
    capro.clean(run=copy / "run", until="verdict")
    assert manifest(copy / "run")["image"].str.startswith(str(copy)).all()
    assert_same_manifest(copy / "run", project / "run")
    assert len(list(copy.glob("run/cache/encode-images/*/*"))) == len(
        list(project.glob("run/cache/encode-images/*/*"))
    )


def test_only_what_needs_a_deleted_file_misses_it(run, tmp_path, caplog):
    (run / "scrape/val.csv").unlink()
    (run / "scrape/images/bird-val0.jpg").unlink()
    assert capro.clean(run=run) == [] and capro.export(run, to=tmp_path / "out", format="csv") > 0
    capro.fit(run, settings=BRIEF)
    assert "is gone, so the model is not measured" in caplog.text
    table = run / "scrape/scrape.csv"
    table.write_text(table.read_text() + "\n")
    with pytest.raises(capro.CaproError, match="--val none"):
        capro.clean(run=run)
    assert "ingest" in capro.clean(run=run, val="none") and Run.at(run).inputs().val is None


def test_a_class_that_is_gone_puts_its_answers_aside_and_stops_training_plainly(tmp_path, caplog):
    clean_vectors(tmp_path, vector_rows(HOMONYMS))
    run = tmp_path / "run"
    capro.correct(run, pd.DataFrame({"id": ["bird-0"], "action": "relabel", "label": "iris"}))
    write_classes(tmp_path, {name: CLASSES[name] for name in ("crane", "boxer")})
    capro.clean(run=run, until="ingest")
    with pytest.raises(capro.CaproError, match=r"(?s)is stale.*capro clean"):
        capro.fit(run)
    capro.clean(run=run, until="verdict")
    assert "classes that are gone are put aside: iris" in caplog.text


@pytest.mark.parametrize(
    "damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:999])]
)
def test_a_model_without_its_weights_is_trained_again(homonym_run, damage):
    damage(capro.fit(homonym_run, settings=BRIEF) / "weights.safetensors")
    assert capro.load_model(capro.fit(homonym_run)).classes == list(CLASSES)


@pytest.mark.parametrize("has_checksums", [True, False])
def test_zeros_in_a_cached_shard_are_found_and_repaired(run, _cleaned, caplog, has_checksums):
    shard = max(run.glob("cache/encode-images/*/*.parquet"), key=lambda file: file.stat().st_size)
    pq.write_table(
        pq.read_table(shard), shard, write_page_checksum=has_checksums, use_dictionary=False, compression=None
    )
    with shard.open("r+b") as file:
        file.seek(shard.stat().st_size // 2)
        file.write(bytes(4096))
    shutil.rmtree(run / "stages/encode-images")
    capro.clean(run=run, until="verdict")
    assert "is damaged" in caplog.text and Run.at(run).record("encode-images").counts["encoded"] > 0
    assert manifest(run)["verdict"].equals(manifest(_cleaned)["verdict"])


def test_a_cut_cache_of_validation_vectors_is_made_again(run, caplog):
    first = capro.load_model(capro.fit(run, settings=BRIEF)).card.validation
    cached = next(run.glob("cache/validation/*.parquet"))
    cached.write_bytes(cached.read_bytes()[:500])
    assert capro.load_model(capro.fit(run, name="again", settings=BRIEF)).card.validation == first
    assert "is damaged" in caplog.text
