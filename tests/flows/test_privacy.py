"""What capro passes on holds no secret and no path of this machine, and its ports ask for a secret."""

import http.server
import json
import logging
import os
import subprocess
import sys
import threading

import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import capro
from capro.data.writers import WRITERS
from capro.flows.cli import app
from helpers import QUICK, encoded, invoke, manifest, picture, put, said, write_classes

PASSWORD, SIGNATURE = "swordfish", "sealofapproval"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if "gone" in self.path else 200)
        self.end_headers()
        self.wfile.write(encoded(picture(list(self.path.encode()))))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def contents(file):
    return str(pq.read_table(file).to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()


def test_no_secret_and_no_local_path_is_passed_on(host, tmp_path, caplog):
    scrape, run, out = tmp_path / "my scrape", tmp_path / "run", tmp_path / "out"
    queries = ["1.jpg?w=1&sig=a", "1.jpg?w=1&sig=b", "1.jpg?w=2&sig=a", "gone.jpg?X-Amz-Signature="]
    urls = [f"http://me:{PASSWORD}@{host}/{query}{SIGNATURE}" for query in queries]
    files = [put(scrape / f"birds/{n}.jpg", encoded(picture(n))) for n in range(4)]
    files += [put(tmp_path / f"other/{name}.jpg", encoded(picture(9))) for name in ("first", "copy")]
    rows = pd.DataFrame({"image": [*urls, *map(str, files)], "label": ["crane", "iris"] * 5})
    rows.loc[9, "label"] = "crane"
    rows["caption"] = [f"{'a bird ' * 54}{image}" for image in rows["image"]]  # The report cuts it short.
    rows["sources"] = [[image, "/m/0bt9lr"] for image in rows["image"]]
    rows.to_parquet(scrape / "rows.parquet")
    data, classes = scrape / "rows.parquet", write_classes(tmp_path)
    settings = QUICK | {"fetch.allow_private": True, "fetch.retries": 0, "data.image_root": scrape}

    caplog.set_level(logging.INFO, "capro")
    capro.clean(data, run=run, classes=classes, settings=settings)
    assert list(manifest(run).index) == list(rows["image"])
    for form in WRITERS:
        capro.export(run, to=out / form, format=form)
    for file in [run / "report.html", *(file for file in out.rglob("*") if file.is_file())]:
        found = contents(file).replace(b"\\", b"")  # Markdown escapes a path's underscores.
        for private in (PASSWORD[:5], SIGNATURE, str(tmp_path.parent), sys.prefix):
            assert private.encode() not in found, file

    samples = json.loads((out / "fiftyone/samples.json").read_text())["samples"]
    public = [f"http://{host}/1.jpg{number}" for number in ("", "#2", "#3")]
    public += [*(f"birds/{n}.jpg" for n in range(4)), "first.jpg", "copy.jpg"]
    assert [sample["source_id"] for sample in samples] == public
    assert "/m/0bt9lr" in samples[0]["sources"]
    assert public[1] in (run / "report.html").read_text()

    assert len({sample["sources"] for sample in samples[:3]}) == 3
    invoke("export", "--run", run, "--to", tmp_path / "whole", "--format", "fiftyone", "--keep-urls")
    whole = (tmp_path / "whole/samples.json").read_text()
    assert [sample["source_id"] for sample in json.loads(whole)["samples"][:3]] == urls[:3]
    assert whole.count(urls[0]) >= 3 and str(tmp_path.parent) not in whole

    printed = [caplog.text, capro.inspect(data).describe(whole=True)]
    for arguments in (["show", "manifest"], ["show", "fetch"], ["audit"]):
        done = CliRunner().invoke(app, [*arguments, "--run", str(run)], env={"COLUMNS": "400"})
        assert done.exit_code == 0, done.output
        printed.append(done.output)
    assert not [text for text in printed if PASSWORD in text or SIGNATURE in text]
    assert public[1] in printed[-1] and str(files[0]) in printed[-1]

    capro.correct(run, said((public[1], "drop"), (public[2], "keep")), spread=False)
    assert list(manifest(run)["verdict"][urls[1:3]]) == ["drop", "keep"]


def test_a_kept_name_is_no_hash_of_a_url(host, tmp_path):
    urls = [f"http://me:{PASSWORD}@{host}/{n}.jpg" for n in range(4)]
    rows = pd.DataFrame({"id": list("abcd"), "image": urls, "label": ["crane", "iris"] * 2})
    settings = QUICK | {"fetch.allow_private": True}
    capro.clean(
        rows, run=tmp_path / "run", classes=write_classes(tmp_path), settings=settings, until="verdict"
    )
    capro.export(tmp_path / "run", to=tmp_path / "out", format="fiftyone", keep_names=True)
    assert sorted(file.stem for file in tmp_path.glob("out/data/*/*")) == list("abcd")


def test_without_prefect_a_cleaning_listens_on_no_port(homonym_run, tmp_path):
    script = f"""
import sys, capro
# urllib3 binds to ::1 for a moment, to see whether there is IPv6.
sys.addaudithook(lambda event, given: event == "socket.bind" and given[1][0] != "::1" and print(given))
assert capro.run_stage("verdict", run={str(homonym_run)!r}, force=True, settings={{"runtime.prefect": False}})
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = str(tmp_path)
    done = subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True)
    assert done.stdout == b""
