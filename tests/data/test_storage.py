"""Object storage, against an S3 server that the tests start on loopback."""

import uuid

import fsspec
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

import capro
from helpers import QUICK, encoded, manifest, picture, write_classes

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
