import errno
import os
import shutil

import pandas as pd
import pytest

import capro
from capro.flows.config import remembered_pipeline
from capro.pipeline import artifacts, matrices
from capro.pipeline.run import Run
from capro.stages import STAGES, encode_images
from helpers import assert_same_manifest, encoded, manifest, picture, put


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def stale(run):
    return {found.name: found.why_stale for found in capro.status(run) if not found.fresh}


def counts(run, stage):
    return Run.at(run).record(stage).counts


def test_every_artifact_opens_in_pandas_and_nothing_is_stale(run):
    for stage in STAGES[:-1]:
        for path in capro.show(stage.name, run=run).values():
            keys = {"id", "label", "name", "file", "url", "keyword", "term", "lowest", "pair"}
            assert keys & set(pd.read_parquet(path).columns)
    assert stale(run) == {}
    assert capro.clean(run=run, settings={"runtime.batch_size": 5, "train.epochs": 3}) == []


def test_top_k_touches_nothing_upstream_and_is_remembered(run):
    assert capro.run_stage("match", run=run, settings={"match.top_k": 3}) == ["match"]
    assert list(stale(run)) == ["features", "evidence", "answers", "verdict", "report"]
    assert capro.clean(run=run) == ["features", "evidence", "answers", "verdict", "report"]
    assert manifest(run)["anchor_for"].map(len).sum() == 12
    assert capro.clean(run=run, settings={"match.top_k": "default"}) == [
        "match",
        "features",
        "evidence",
        "answers",
        "verdict",
        "report",
    ]


def test_an_edited_caption_reruns_no_graph_and_encodes_one_text(run):
    edit(run / "scrape/scrape.csv", "marsh", "swamp")
    assert stale(run)["list"] == "the data changed"
    assert not {"encode-images", "neighbors", "rerank"} & set(capro.clean(run=run))
    assert counts(run, "encode-captions")["encoded"] == 1


def test_an_edited_class_reruns_only_what_reads_it(run):
    edit(run / "scrape/classes.csv", "crane.n.05", "crane.n.04")
    assert capro.clean(run=run) == [
        "list",
        "ingest",
        "edits",
        "classes",
        "prototypes",
        "mine",
        "match",
        "features",
        "evidence",
        "answers",
        "verdict",
        "report",
    ]
    assert manifest(run).loc["images/tower_crane-0.jpg", "verdict"] == "keep"


def test_only_a_changed_image_and_a_new_one_are_encoded(run):
    put(run / "scrape/images/bird-0.jpg", encoded(picture(0)))
    assert "bird-0.jpg" in stale(run)["list"]
    put(run / "scrape/new.jpg", encoded(picture(1)))
    edit(run / "scrape/scrape.csv", "\n", "\nnew.jpg,crane,\n")
    capro.clean(run=run)
    assert counts(run, "ingest")["opened"] == counts(run, "encode-images")["encoded"] == 2


def test_an_image_that_changes_after_ingest_is_not_encoded_under_its_old_hash(run):
    put(run / "scrape/images/bird-0.jpg", encoded(picture(0)))
    capro.run_stage("ingest", run=run)
    pipeline = remembered_pipeline(Run.at(run))
    put(run / "scrape/images/bird-0.jpg", encoded(picture(1)))
    counted = pipeline.execute(encode_images.STAGE).counts
    assert counted["to_try_again"] == 1


@pytest.mark.parametrize(
    ("path", "stage"),
    [("stages/rerank/graph.parquet", "rerank"), ("manifest.parquet", "verdict"), ("report.html", "report")],
)
def test_a_deleted_or_cut_artifact_is_rebuilt_alone(run, path, stage):
    (run / path).unlink()
    assert "is missing" in stale(run)[stage]
    assert capro.clean(run=run) == [stage]
    os.truncate(run / path, 100)
    assert "is cut off" in stale(run)[stage]
    assert capro.clean(run=run) == [stage]


def test_a_cut_shard_is_encoded_again(run):
    shutil.rmtree(run / "stages/encode-images")
    os.truncate(next(run.glob("cache/encode-images/*/*.parquet")), 100)
    assert capro.clean(run=run) == ["encode-images"]


def test_force_computes_again(run):
    assert capro.run_stage("encode-captions", run=run) == []
    assert capro.run_stage("encode-captions", run=run, force=True) == ["encode-captions"]
    assert counts(run, "encode-captions")["encoded"] > 0


def test_a_moved_run_is_fresh_and_one_without_its_data_still_opens(homonym_run, tmp_path):
    moved = homonym_run.rename(tmp_path / "elsewhere")
    assert stale(moved) == {}
    edit(moved / "run.json", "data.parquet", "gone.parquet")
    edit(moved / "run.json", "data.parquet", "gone.parquet")
    assert "does not exist" in stale(moved)["list"]
    assert capro.fit(moved, settings={"train.epochs": 1}).exists()


def test_a_full_disk_loses_nothing(run, _cleaned, monkeypatch):
    def full(path, schema, parts):
        path.write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(artifacts, "write_parts", full)
        with pytest.raises(OSError, match="No space"):
            capro.run_stage("verdict", run=run, force=True)
    assert stale(run) == {}
    assert_same_manifest(run, _cleaned)


def test_large_matrices_are_mapped_and_give_the_same_manifest(run, _cleaned, monkeypatch):
    monkeypatch.setattr(matrices, "_MAP_ABOVE", 0)
    monkeypatch.setattr(artifacts, "ROW_GROUP", 50)
    shutil.rmtree(run / "stages")
    capro.clean(run=run)
    assert_same_manifest(run, _cleaned)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"match.topk": 3}, "Did you mean 'match.top_k'"),
        ({"top_k": 3}, "Did you mean 'match.top_k'"),
        ({"match.top_k": "many"}, "match.top_k cannot be 'many'"),
        ({"train.method": "vanila"}, "'capro' or 'vanilla'"),
        ({"images.model": "./no/such/folder"}, "is not a folder"),
    ],
)
def test_a_mistyped_setting_is_named_and_does_not_stick(run, settings, message):
    with pytest.raises(capro.CaproError, match=message):
        capro.clean(run=run, settings=settings)
    assert stale(run) == {}


def test_a_folder_of_other_things_and_a_newer_format_are_refused(homonym_run, tmp_path):
    put(tmp_path / "mine/labels.parquet", "mine")
    with pytest.raises(capro.CaproError, match="is not a run"):
        capro.clean(run=tmp_path / "mine")
    edit(homonym_run / "run.json", '"format": 3', '"format": 99')
    with pytest.raises(capro.CaproError, match="Upgrade capro"):
        capro.status(homonym_run)
