"""Downloads, from servers that the tests start on loopback."""

import asyncio
import http.server
import socket
import threading
import time
from collections import Counter

import pandas as pd
import pytest
from yarl import URL

import capro
from capro.data.fetching import FetchSettings, addresses, file_of
from capro.data.fetching.downloader import download, opts_out
from helpers import QUICK, encoded, manifest, picture, write_classes


class Site(http.server.ThreadingHTTPServer):
    """`replies` has the (status, headers) that a path gives before it gives its picture."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.replies, self.asked = f"http://127.0.0.1:{self.server_port}", {}, []
        self.delay, self.busy, self.busiest = 0, set(), 0
        self.headers, self.bodies, self.refuses = {}, {}, lambda: False


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.asked.append((self.path, time.monotonic()))
        site.headers[self.path] = self.headers
        site.busy.add(self)
        site.busiest = max(site.busiest, len(site.busy))
        time.sleep(site.delay)
        site.busy.discard(self)
        status, headers = (site.replies.get(self.path) or [(200, {})]).pop(0)
        self.send_response(429 if site.refuses() else status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(site.bodies.get(self.path, encoded(picture(list(self.path.encode())))))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def causes(folder, urls, **settings):
    found = {}
    download(
        urls, folder, FetchSettings(**{"allow_private": True, "retries": 0} | settings), found.__setitem__
    )
    assert {url for url in urls if (folder / file_of(url)).exists()} == {
        url for url in urls if not found[url]
    }
    return [found[url] and found[url].cause for url in urls]


@pytest.mark.parametrize(
    ("replies", "settings", "cause"),
    [
        ([(404, {})], {"retries": 2}, "answered 404"),
        ([(200, {"X-Robots-Tag": "nofollow, NoAI"})], {}, "X-Robots-Tag"),
        ([(302, {"Location": "/a"})] * 20, {}, "redirects too often"),
        ([(302, {"Location": "file:///a.jpg"})], {}, "not an http or https URL"),
        ([(200, {"Content-Length": "99999"})], {}, "connection failed"),
        ([(200, {"Content-Length": str(10**9)})], {}, "larger than 64 MB"),
    ],
)
def test_a_failure_has_its_cause_and_leaves_no_file(site, tmp_path, replies, settings, cause):
    site.replies["/a"] = list(replies)
    assert cause in causes(tmp_path, [f"{site.url}/a"], **settings)[0]
    assert not list(tmp_path.glob(".*"))


def test_a_download_of_unknown_length_is_cut_off_at_the_limit(site, tmp_path, monkeypatch):
    monkeypatch.setattr("capro.data.fetching.downloader._MOST_BYTES", 500)
    assert "larger than" in causes(tmp_path, [f"{site.url}/a"])[0]


def test_a_redirect_is_followed_and_a_pause_is_honoured(site, tmp_path):
    site.replies = {"/a": [(301, {"Location": "/b"})], "/c": [(429, {"Retry-After": "2"})]}
    assert causes(tmp_path, [f"{site.url}/a", f"{site.url}/c"], retries=1) == [None, None]
    first, second = (when for path, when in site.asked if path == "/c")
    assert second - first >= 2


def test_a_host_gets_only_its_share_and_a_silent_one_times_out(site, tmp_path):
    site.delay = 0.2
    assert causes(tmp_path, [f"{site.url}/{n}" for n in range(9)], per_host=3) == [None] * 9
    assert site.busiest == 3
    assert "in time" in causes(tmp_path, [f"{site.url}/late"], timeout=0.05)[0]


def test_a_host_that_never_answers_is_given_up_and_the_others_are_not(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=500) as silent:
        urls = [
            f"{x}/{n}" for n in range(100) for x in (site.url, f"http://127.0.0.1:{silent.getsockname()[1]}")
        ]
        found = failures(tmp_path, urls, timeout=2, per_host=16)
    assert not any(found[::2]) and all(x.may_pass and x.was_tried for x in found[1::2])
    assert sum("stopped answering" in x.cause for x in found[1::2]) >= 70


def test_loopback_needs_permission_however_it_is_spelt(site, tmp_path):
    urls = [
        f"http://{host}:{site.server_port}/a" for host in ("127.0.0.1", "localhost", "2130706433", "127.1")
    ]
    assert all(causes(tmp_path, urls, allow_private=False)) and not site.asked


def test_a_redirect_cannot_lead_to_a_private_address(site, tmp_path, monkeypatch):
    answers = iter([True])  # The site passes for a public one just once.
    monkeypatch.setattr(addresses, "is_public", lambda address: next(answers, False))
    site.replies["/a"] = [(302, {"Location": f"{site.url}/inner"})]
    assert "allow_private" in causes(tmp_path, [f"{site.url}/a"], allow_private=False)[0]
    assert [path for path, _ in site.asked] == ["/a"]


@pytest.mark.parametrize("host", ["10.0.0.1", "192.168.1.1", "100.64.0.1", "[fe80::1]", "[::ffff:10.0.0.1]"])
def test_private_ranges_are_refused_before_any_connection(host):
    with pytest.raises(addresses.Refused):
        asyncio.run(addresses.check(URL(f"http://{host}/a"), allow_private=False, is_proxied=False))


def test_the_proxy_of_the_environment_is_used(site, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    assert causes(tmp_path, [f"{site.url}/a"]) == [None]
    assert site.asked[0][0] == f"{site.url}/a"  # Only a proxy is sent the whole URL.


def test_a_robots_tag_for_another_agent_does_not_count():
    tags = ["otherbot: noai", "nofollow", "capro: noindex", "noimageai, unavailable_after: 2030"]
    assert [opts_out([tag]) for tag in tags] == [False, False, True, True]
    assert opts_out(["max-image-preview:large, noai"]) and opts_out(["None"])
    assert not opts_out(["max-image-preview: none", "otherbot: nofollow, noai"])


def failures(folder, urls, **settings):
    found = {}
    download(urls, folder, FetchSettings(allow_private=True, **settings), found.__setitem__)
    return [found[url] for url in urls]


def test_trouble_that_may_pass_is_not_stored_for_good(site, tmp_path):
    site.replies = {f"/{status}": [(status, {})] for status in (407, 520, 522)}
    site.bodies = {"/empty": b"", "/page": b"\n<!doctype html><title>Blocked</title>"}
    urls = [site.url + path for path in [*site.replies, *site.bodies]]
    assert all(x.may_pass for x in failures(tmp_path, urls, retries=0)) and not list(tmp_path.glob("*/*"))


def test_a_host_that_sets_a_pace_loses_no_image(site, tmp_path):
    served = []

    def refuses():
        is_too_fast = sum(time.monotonic() - when < 0.1 for when in served) >= 5
        served.extend([] if is_too_fast else [time.monotonic()])
        return is_too_fast

    site.refuses = refuses
    assert not any(failures(tmp_path, [f"{site.url}/{n}" for n in range(80)]))


def test_an_endless_pause_costs_the_other_urls_no_round(site, tmp_path):
    site.replies["/0"] = [(503, {"Retry-After": "9" * 400})]
    found = failures(tmp_path, [f"{site.url}/{n}" for n in range(3)], per_host=1)
    assert [(x.may_pass, x.was_tried) for x in found] == [(True, True), (True, False), (True, False)]


def test_a_signed_url_is_sent_as_it_was_written(site, tmp_path):
    signed = "/w_3%2Ch_2/a%3Ab?type=image%2Fjpeg&by=a%40b"
    site.replies = {signed: [(302, {"Location": f"/b{signed}", "Policy": "a" * 10_000})]}
    assert causes(tmp_path, [site.url + signed, f"{site.url}/100% é"]) == [None, None]
    assert {path for path, _ in site.asked} == {signed, f"/b{signed}", "/100%25%20%C3%A9"}


def test_only_a_busy_host_keeps_its_connections_open(site, tmp_path):
    causes(tmp_path, [f"{site.url}/a"])
    assert site.headers["/a"]["Connection"] == "close"


def test_a_secret_header_is_not_stored_and_stays_with_its_host(site, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hush")
    site.replies["/a"] = [(302, {"Location": f"http://localhost:{site.server_port}/b"})]
    causes(tmp_path, [f"{site.url}/a"], headers="User-Agent: mine|127.0.0.1 Authorization: Bearer $TOKEN")
    sent = [(headers["User-Agent"], headers["Authorization"]) for headers in site.headers.values()]
    assert sent == [("mine", "Bearer hush"), ("mine", None)]
    with pytest.raises(capro.CaproError, match="is a secret") as refusal:
        capro.inspect(tmp_path, settings={"fetch.headers": "Cookie: hush"})
    assert "hush" not in str(refusal.value)


def test_a_socks_proxy_is_refused_by_name(site, tmp_path, monkeypatch):
    monkeypatch.setenv("all_proxy", site.url.replace("http", "socks5"))
    with pytest.raises(capro.CaproError, match="SOCKS"):
        causes(tmp_path, [f"{site.url}/a"])


def test_a_table_of_urls_is_cleaned_and_only_passing_failures_are_tried_again(site, tmp_path):
    rows = pd.DataFrame(
        {"url": [f"{site.url}/{n}" for n in range(9)], "label": ["crane", "iris"] * 4 + ["heron"]}
    )
    site.replies = {"/0": [(404, {})], "/1": [(503, {})]}
    run, classes = tmp_path / "run", write_classes(tmp_path)
    with pytest.raises(capro.CaproError, match=r"fetch\.allow_private"):
        capro.clean(rows, run=run, classes=classes, settings=QUICK | {"fetch.retries": 0})
    capro.clean(run=run, settings={"fetch.allow_private": True}, until="verdict")
    found = manifest(run)
    assert list(found["reason"].iloc[[0, 1, 8]]) == ["not_downloaded", "not_downloaded", "unknown_label"]
    assert "answered 404" in found["explanation"].iloc[0] and list(found["url"]) == list(rows["url"])
    assert capro.export(run, to=tmp_path / "out", format="csv") == 6

    capro.clean(run=run)
    assert list(manifest(run)["verdict"][:2]) == ["drop", "keep"] and capro.clean(run=run) == []
    assert Counter(path for path, _ in site.asked) == {f"/{n}": 1 + (n == 1) for n in range(8)}
    model = capro.fit(run, settings={"train.epochs": 1})
    assert (
        capro.predict(rows[2:4], model=model, settings={"fetch.allow_private": True})["problem"].isna().all()
    )
