"""The review server, as its page and other programs meet it."""

import math
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import capro
from capro.pipeline.run import Run
from helpers import BIN, HOMONYMS, background, clean_vectors, manifest, vector_rows


@pytest.fixture
def connect(serve):
    def opened(run):
        address = serve(run)
        client = httpx.Client(base_url=address.partition("?")[0], trust_env=False, timeout=120)
        client.get(address).raise_for_status()
        return client

    return opened


def cards(client, **view):
    found = []
    while page := client.post("/api/images", json={"view": view, "page": len(found)}).json()["cards"]:
        found.append(page)
    return [card for page in found for card in page]


def dropping(card):
    return {"action": "drop", "view": {"label": card["label"]}, "pictures": [card]}


def test_the_counts_are_the_manifests_and_every_row_can_be_reached(run, connect):
    client, found = connect(run), manifest(run)
    overview = client.get("/api/overview").json()
    assert {name: n for name, n in overview["verdicts"].items() if n} == dict(found["verdict"].value_counts())
    reached = {card["id"] for card in cards(client, label="")}
    for row in overview["classes"]:
        shown = cards(client, label=row["name"])
        reached |= {card["id"] for card in shown}
        kept = {card["id"] for card in shown if card["status"] == "keep"}
        assert kept == {name for name, labels in found["labels"].items() if row["name"] in labels}
        assert len(kept) == row["kept"]
        scores = [
            card["score"] for card in shown if card["score"] is not None and card["status"] != "suggested"
        ]
        assert scores == sorted(scores, reverse=True)
    assert reached == set(found.index)


def test_an_image_comes_with_its_evidence_copies_and_neighbours(run, connect):
    table = run / "scrape/scrape.csv"
    table.write_text(table.read_text() + "images/bird-0.jpg,crane,\n")
    capro.clean(run=run, until="verdict")
    client, found = connect(run), manifest(run)
    copy = found.query("reason == 'duplicate'").iloc[0]
    asked = {"id": copy["duplicate_of"], "label": found["web_labels"][copy["duplicate_of"]][0]}
    details = client.get("/api/details", params=asked).json()
    assert copy.name in [other["id"] for other in details["copies"]] and len(details["neighbors"]) == 12
    assert [line["name"] for line in details["families"]] == ["inliers", "caption"]
    assert all(math.isfinite(line["odds"]) for line in details["families"])


def test_it_serves_only_the_runs_images_and_only_to_its_own_page(run, connect):
    client, found = connect(run), manifest(run)
    good, unreadable = found.query("verdict == 'keep'").iloc[0], found.query("reason == 'unreadable'").iloc[0]
    assert client.get("/api/picture", params={"id": good.name}).content.startswith(b"\xff\xd8")
    for name in (good["image"], "../run.json", unreadable.name):
        assert client.get("/api/picture", params={"id": name}).status_code == 404
    action = dropping(cards(client, label="crane")[0])
    for headers in (
        {"Host": "shop.example"},
        {"Origin": "http://shop.example"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.get("/api/picture", params={"id": good.name}, headers=headers).status_code == 403
        assert client.post("/api/answers", json=action, headers=headers).status_code == 403
    assert not (run / "corrections.csv").exists()
    assert client.get("/api/overview", headers={"Host": "localhost:9000"}).is_success


def test_every_route_needs_the_token_of_its_own_launch(homonym_run, serve):
    one, other = httpx.URL(serve(homonym_run)), httpx.URL(serve(homonym_run))
    browser = httpx.Client(trust_env=False, timeout=120)
    cookie = browser.get(other).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    for path in ("/", "/?token=é", f"/?{other.params}", "/static/main.js", "/api/overview", "/api/picture"):
        refusal = browser.get(one.join(path))
        assert refusal.status_code == 403 and "address that `capro review` printed" in refusal.text
    assert browser.post(one.join("/api/undo"), json={"call": "1"}).status_code == 403
    assert browser.get(one).headers["referrer-policy"] == "same-origin"
    assert all(browser.get(address.join("/api/overview")).is_success for address in (one, other))


def test_a_preview_stores_nothing_and_is_what_then_happens(homonym_run, connect):
    client, view = connect(homonym_run), {"label": "crane", "text": "STEEL"}
    first = client.post("/api/images", json={"view": view, "page": 0}).json()
    assert first["total"] == manifest(homonym_run)["caption"].str.contains("steel").sum()
    action = {"action": "keep", "view": view, "version": first["version"]}
    preview = client.post("/api/preview", json=action).json()
    assert preview["changed"] > 0 and not (homonym_run / "corrections.csv").exists()
    assert preview.items() <= client.post("/api/answers", json=action).json().items()
    assert "have changed since" in client.post("/api/answers", json=action).json()["error"]


def test_two_tabs_lose_no_answer_and_each_undoes_its_own(homonym_run, connect):
    tabs = [connect(homonym_run), connect(homonym_run)]
    shown = cards(tabs[0], label="iris")[:8]
    with ThreadPoolExecutor(4) as pool:
        sent = pool.map(lambda n: tabs[n % 2].post("/api/answers", json=dropping(shown[n])), range(8))
        calls = [response.json()["call"] for response in sent]
    tabs[1].post("/api/undo", json={"call": calls[0]})
    assert tabs[0].post("/api/undo", json={"call": calls[0]}).json()["changed"] == 0
    corrected = manifest(homonym_run).query("reason == 'corrected'").index
    assert set(corrected) == {card["id"] for card in shown[1:]}


def test_an_action_that_is_sent_twice_is_stored_once_and_history_reaches_the_first(
    homonym_run, connect, monkeypatch
):
    monkeypatch.setattr("capro.flows.review.actions._HISTORY_PAGE", 2)
    client = connect(homonym_run)
    actions = [
        dropping(card) | {"call": f"call-{n}"} for n, card in enumerate(cards(client, label="iris")[:3])
    ]
    for action in [*actions, actions[0]]:
        client.post("/api/answers", json=action).raise_for_status()
    client.post("/api/undo", json={"call": "call-0"})
    pages = [client.get("/api/history", params={"page": page}).json()["actions"] for page in (0, 1)]
    assert [(x["call"], x["is_undone"]) for x in pages[0] + pages[1]] == [
        ("call-2", False),
        ("call-1", False),
        ("call-0", True),
    ]
    assert client.post("/api/redo", json={"call": "call-0"}).json()["changed"] >= 1


def test_an_answer_waits_for_a_cleaning_and_never_lands_on_another_picture(tmp_path, connect):
    rows, run = vector_rows(HOMONYMS).drop(columns="id"), tmp_path / "run"
    ids = clean_vectors(tmp_path, rows).index
    client = connect(run)
    action = dropping(next(card for card in cards(client, label="crane") if card["id"] == ids[20]))
    with Run.at(run).lock():
        assert "stored" in client.post("/api/answers", json=action).json()["waiting"]
        assert "in use" in client.get("/api/overview").json()["notice"]
    assert clean_vectors(tmp_path, rows[5:])["reason"].iloc[15] == "corrected"
    assert "another picture" in client.post("/api/answers", json=action).json()["error"]
    assert client.get("/api/overview").json()["notice"] is None


def test_moving_one_label_of_several_leaves_the_others(multi_label_run, connect):
    client = connect(multi_label_run)
    card = cards(client, label="crane", text="bird+flower", status="keep")[0]
    client.post("/api/answers", json=dropping(card) | {"action": "relabel", "to": "boxer"})
    assert set(manifest(multi_label_run)["labels"][card["id"]]) == {"boxer", "iris"}


def test_screens_are_of_one_class_and_say_when_answers_have_stopped_changing_anything(homonym_run, connect):
    client, asked = connect(homonym_run), []

    def answer_a_screen(is_right):
        screen = client.post("/api/screen", json={"skipped": []}).json()
        assert {image["label"] for image in screen["images"]} == {screen["label"]}
        asked.extend(image["id"] for image in screen["images"])
        answers = [x | {"action": "keep" if is_right(x["id"]) else "drop"} for x in screen["images"]]
        request = {"answers": answers, "is_asked": True, "call": f"call-{len(asked)}"}
        client.post("/api/screen/answers", json=request).raise_for_status()
        return client.get("/api/overview").json()["progress"]["is_settled"]

    kept = manifest(homonym_run).query("verdict == 'keep'").index
    assert [answer_a_screen(lambda id_: id_ in kept) for _ in range(2)] == [False, True]
    assert not answer_a_screen(lambda id_: id_ not in kept)
    assert len(set(asked)) == 36


def test_a_description_orders_the_images_where_sight_is_on(sighted_run, homonym_run, connect):
    view = {"label": "crane", "search": "description", "text": "a construction crane"}
    assert all("tower_crane" in card["id"] for card in cards(connect(sighted_run), **view)[:10])
    assert "needs sight" in connect(homonym_run).post("/api/images", json={"view": view, "page": 0}).text


def test_a_malformed_request_is_refused_with_its_cause(homonym_run, connect):
    client = connect(homonym_run)
    for body, cause in {
        b'{"view": {"label": "\\ud800"}, "page": 0}': "not valid JSON",
        b'{"view": {"label": "crane", "group": NaN}, "page": 0}': "not valid JSON",
        b'{"view": {"label": "crane"}, "page": -1}': "malformed at body.page",
        b" " * 8_000_001: "at most 8,000,000 bytes",
    }.items():
        refusal = client.post("/api/images", content=body, headers={"Content-Type": "application/json"})
        assert refusal.is_client_error and cause in refusal.json()["error"]


def test_each_filters_counts_respect_the_others(homonym_run, connect):
    client, view = connect(homonym_run), {"label": None, "text": "steel", "status": "keep"}
    captions = manifest(homonym_run).query("caption.str.contains('steel', na=False)")
    assert client.post("/api/facets", json=view).json()["statuses"] == dict(
        captions["verdict"].value_counts()
    )


def test_words_and_senses_are_tried_on_the_pictures(sighted_run, connect):
    client = connect(sighted_run)
    senses = client.get("/api/meaning/senses", params={"label": "crane"}).json()
    machine = next(sense for sense in senses if sense["synset"] == "crane.n.04")
    assert all("tower_crane" in picture["id"] for picture in machine["pictures"]) and machine["images"] > 5
    edit = {"label": "crane", "definition": "crane.n.04"}
    preview = client.post("/api/meaning/preview", json=edit).json()
    assert preview["came"]["count"] > 5 and preview["left"]["count"] > 5
    assert preview.pop("emptied") == ["crane"]
    done = client.post("/api/meaning", json=edit).json()
    assert preview["counts"] == done["counts"]
    assert all(len(preview[way]["examples"]) == done[way]["count"] for way in ("came", "left"))
    assert "crane means: crane.n.04" in client.get("/api/history").text


def test_the_command_prints_its_address_and_the_tunnel(homonym_run):
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"SSH_CONNECTION": "set"}}
    with background(BIN / "capro", "review", "--run", homonym_run, "--port", 0, **options) as process:
        address = process.stdout.readline().split()[1]
        port = httpx.URL(address).port
        assert f"ssh -L {port}:127.0.0.1:{port} " in process.stdout.readline() + process.stdout.readline()
        assert "<title>capro review" in httpx.get(address, trust_env=False, timeout=60).text
        with pytest.raises(capro.CaproError, match="Give another --port"):
            capro.review(homonym_run, port)
