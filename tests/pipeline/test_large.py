"""What keeps memory bounded, with the limits made small."""

import io
import sys
import tarfile
import time
import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import capro
from capro.data import walking
from capro.data.readers import Source, survey
from capro.data.readers.tar_members import TarMembers
from capro.pipeline import artifacts, matrices
from capro.pipeline.threads import side_by_side
from helpers import assert_same_manifest, put

SOME_IDS = st.lists(st.integers(0, 25).map(str), unique=True)


@given(SOME_IDS, SOME_IDS, st.integers(1, 6), st.sampled_from([0, 2**20]))
def test_vectors_are_read_for_any_ids_in_any_order(tmp_path_factory, stored, wanted, group, map_above):
    path, matrix = tmp_path_factory.mktemp("v") / "v.parquet", np.arange(2.0 * len(stored)).reshape(-1, 2) + 1
    table = artifacts.vector_table(pa.array(stored, pa.string()), matrix)
    artifacts.write_parts(path, artifacts.VECTORS, [table], group)
    with mock.patch.object(matrices, "_MAP_ABOVE", map_above), mock.patch.object(artifacts, "ROW_GROUP", 4):
        found = matrices.read_vectors(path, pa.chunked_array([wanted], pa.string()), path.parent)
    vector_of = dict(zip(stored, matrix.tolist(), strict=True))
    assert found.tolist() == [vector_of.get(name, [0, 0] if stored else []) for name in wanted]
    assert list(path.parent.iterdir()) == [path]


def test_many_small_row_groups_give_the_same_manifest(_homonym_run, homonym_run, monkeypatch):
    monkeypatch.setattr(artifacts, "ROW_GROUP", 7)
    monkeypatch.setattr(artifacts.write_parts, "__defaults__", (7,))
    for name in ("encode-images", "neighbors"):
        capro.run_stage(name, run=homonym_run, force=True)
    assert "rerank" in capro.clean(run=homonym_run)
    assert_same_manifest(homonym_run, _homonym_run)


def test_threads_keep_the_order_and_stay_a_few_items_ahead():
    drawn = []
    items = (drawn.append(n) or n for n in range(50))
    for place, found in enumerate(side_by_side(lambda n: time.sleep(n % 3 / 1000) or -n, items, threads=3)):
        assert found == -place and len(drawn) <= place + 4
    assert place == 49


def write_tar(path, names):
    with tarfile.open(path, "w") as tar:
        for number, name in enumerate(names):
            member = tarfile.TarInfo(name)
            member.size = len(data := str(number).encode())
            tar.addfile(member, io.BytesIO(data))
    return path


def write_folder(path, names):
    for name in names:
        put(path / name, b"")
    return path


@pytest.mark.parametrize(("write", "name"), [(write_tar, "all.tar"), (write_folder, "all")])
def test_a_reader_holds_no_object_for_each_row(tmp_path, monkeypatch, write, name):
    monkeypatch.setattr(walking, "BATCH", 50)
    source = Source(write(tmp_path / name, [f"dog/{n}.jpg" for n in range(4000)]))
    names = [sample.name for sample in survey(source).samples()]
    assert len(names) == 4000 and (write is write_tar or names == sorted(names))
    # pathlib interns names, and Python's table of those grows by megabytes at whichever name fills it.
    monkeypatch.setattr(sys, "intern", str)
    tracemalloc.start()
    try:
        peak = max(tracemalloc.get_traced_memory()[0] for _ in survey(replace(source)).samples())
    finally:
        tracemalloc.stop()
    assert peak < 40 * len(names)


def test_a_tars_members_are_found_by_name(tmp_path):
    names, found = [*(f"é/{n}.jpg" for n in range(600)), "é/0.jpg"], TarMembers()
    tar = str(write_tar(tmp_path / "a.tar", names))
    assert [int(found.locate(tar, name).read()) for name in names] == [600, *range(1, 601)]
    assert found.locate(tar, "absent.jpg") is None and found.locate(f"{tar}.gone", names[0]) is None
