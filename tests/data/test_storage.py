"""Object storage, against an S3 server that the tests start on loopback."""

import json
import shutil
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock

import fsspec
import pandas as pd
import pytest
from huggingface_hub import HfApi, HfFileSystem
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

import capro
from capro.data import storage
from helpers import QUICK, encoded, manifest, picture, put, write_classes

SECRET = "made-up-secret-key"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    """Its URL. It holds two class folders under `scrape`."""
    environment = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(
        fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "made-up", "secret": SECRET}
    )
    store, name = fsspec.filesystem("s3"), uuid.uuid4().hex
    store.mkdir(name)
    store.pipe({f"{name}/scrape/{['crane', 'iris'][n % 2]}/{n}.jpg": encoded(picture(n)) for n in range(12)})
    return f"s3://{name}"


@pytest.fixture
def read(monkeypatch):
    """The names of the objects that have been read."""
    names, get = [], S3FileSystem._get_file

    async def counted(self, name, *arguments, **options):
        names.append(name.rpartition("/")[2])
        await get(self, name, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_get_file", counted)
    S3FileSystem.clear_instance_cache()
    return names


def test_a_bucket_is_read_once_followed_as_it_changes_and_exported_to(read, bucket, tmp_path):
    run, store = tmp_path / "run", fsspec.filesystem("s3")
    capro.clean(f"{bucket}/scrape", run=run, classes=write_classes(tmp_path), settings=QUICK)
    assert len(manifest(run)) == len(read) == 12 and capro.clean(run=run) == [] and len(read) == 12
    store.pipe(f"{bucket}/scrape/crane/0.jpg", encoded(picture(99)))
    store.rm(f"{bucket}/scrape/iris/1.jpg")
    capro.clean(run=run)
    assert read[12:] == ["0.jpg"] and "iris/1.jpg" not in manifest(run).index

    count = capro.export(run, to=f"{bucket}/clean", format="imagefolder")
    assert len(store.find(f"{bucket}/clean")) == count + 3
    with pytest.raises(capro.CaproError, match="is not empty"):
        capro.export(run, to=f"{bucket}/clean", format="csv")
    assert not any(SECRET.encode() in file.read_bytes() for file in run.rglob("*") if file.is_file())


def test_a_table_names_images_in_a_bucket_and_only_those_are_read(read, bucket, tmp_path):
    names = ["scrape/crane/0.jpg", f"{bucket}/scrape/crane/2.jpg", "scrape/crane/gone.jpg"]
    table = pd.DataFrame({"image": names, "label": "crane"}).to_csv(index=False)
    fsspec.filesystem("s3").pipe(f"{bucket}/rows.csv", table.encode())
    options = {
        "run": tmp_path / "run",
        "classes": write_classes(tmp_path),
        "until": "ingest",
        "settings": QUICK,
    }
    capro.clean(f"{bucket}/rows.csv", **options)
    assert capro.clean(**options) == [] and sorted(read) == ["0.jpg", "2.jpg", "rows.csv"]
    assert capro.inspect(f"{bucket}/rows.csv").usable == 2


def test_a_wrong_url_is_refused_with_its_cause(bucket, tmp_path):
    for data, run, cause in [
        (f"{bucket}/scrape", f"{bucket}/run", "folder on this machine"),
        (f"{bucket}/nothing", tmp_path / "a", "does not exist"),
        (bucket.replace("//", f"//me:{SECRET}@"), tmp_path / "b", "holds a password"),
    ]:
        with pytest.raises(capro.CaproError, match=cause) as refusal:
            capro.clean(data, run=run, settings=QUICK)
        assert SECRET not in str(refusal.value)


def test_a_bad_object_is_a_row_and_a_folder_marker_is_nothing(bucket, tmp_path, caplog):
    store, run = fsspec.filesystem("s3"), tmp_path / "run"
    name = bucket.removeprefix("s3://")
    for key, options in {
        "scrape/crane/archived.jpg": {"StorageClass": "GLACIER", "Body": encoded(picture(50))},
        f"scrape/crane/{'é' * 200}.jpg": {"Body": encoded(picture(51))},
        "scrape": {},
        "scrape/crane": {},
        "out/": {},
    }.items():
        store.call_s3("put_object", Bucket=name, Key=key, **options)
    capro.clean(f"{bucket}/scrape", run=run, classes=write_classes(tmp_path), settings=QUICK)
    assert len(manifest(run)) == 14 and (manifest(run)["reason"] == "unreadable").sum() == 2
    assert "storage class" in caplog.text and "too long" in caplog.text and capro.clean(run=run) == []
    assert capro.export(run, to=f"{bucket}/out", format="csv") > 0


def test_a_public_bucket_needs_no_keys(bucket, endpoint, tmp_path, monkeypatch):
    name = bucket.removeprefix("s3://")
    public = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": f"arn:aws:s3:::{name}/*"}
    fsspec.filesystem("s3").call_s3(
        "put_bucket_policy", Bucket=name, Policy=json.dumps({"Statement": [public]})
    )
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    assert capro.inspect(f"{bucket}/scrape").usable == 12


@pytest.mark.parametrize("name", ["scrape.csv", "scrape.zip"])
def test_a_table_or_an_archive_is_read_from_a_web_server(tmp_path, name):
    for n in range(4):
        put(tmp_path / f"images/crane/{n}.jpg", encoded(picture(n)))
    rows = pd.DataFrame({"image": [f"images/crane/{n}.jpg" for n in range(5)], "label": "crane"})
    rows.to_csv(tmp_path / "scrape.csv", index=False)
    shutil.make_archive(tmp_path / "scrape", "zip", tmp_path / "images")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        assert capro.inspect(f"http://127.0.0.1:{site.server_port}/{name}").usable == 4
        site.shutdown()


def test_an_upload_to_the_hub_is_two_commits_with_the_card_last(tmp_path, monkeypatch):
    for name in ("a.jpg", "b.jpg", "README.md"):
        put(tmp_path / name, b"x")
    upload = mock.create_autospec(HfApi.upload_folder)
    monkeypatch.setattr(HfApi, "upload_folder", upload)
    monkeypatch.setattr(HfFileSystem, "_repo_and_revision_exist", lambda *_, **__: (True, None))
    storage.upload(tmp_path, "hf://datasets/me/birds/v1", last="README.md")
    first, second = (call.kwargs for call in upload.call_args_list)
    assert (first["repo_id"], first["repo_type"], first["path_in_repo"]) == ("me/birds", "dataset", "v1")
    assert first["ignore_patterns"] == second["allow_patterns"] == ["README.md"]


def test_a_copy_on_windows_names_its_object_with_slashes(monkeypatch):
    monkeypatch.setattr(storage, "os", SimpleNamespace(sep="\\"))
    assert storage.url_of(r"C:\run\capro-remote\s3\bucket\a\b.jpg") == "s3://bucket/a/b.jpg"
