"""The review app in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

import capro
from helpers import CHROMIUM, CLASSES, MARKUP, clean_vectors, manifest, vector_rows

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    """It fails the test on a script's error, and on any request that leaves the app."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or trouble.append(sent))
        yield page
    assert not trouble


def corrected(run):
    return manifest(run).query("reason == 'corrected'")["verdict"].to_dict()


def test_one_image_a_selection_and_a_group_are_fixed_and_taken_back(run, serve, page):
    page.goto(serve(run))
    page.get_by_role("link", name="crane", exact=True).click()
    page.locator(".card .open").first.click()
    expect(page.locator("dialog")).to_contain_text("abstains")
    first = page.locator("dialog .stage img").get_attribute("alt")
    page.keyboard.press("m")
    page.keyboard.type("pal\n")
    expect(page.locator("#toast")).to_contain_text("changed")
    assert corrected(run) == {first: "relabel"}

    page.locator(".check").nth(1).click()
    page.locator(".check").nth(3).click(modifiers=["Shift"])
    page.keyboard.press("d")
    expect(page.locator("dialog")).to_contain_text("Drop 3 images?")
    assert len(corrected(run)) == 1
    page.keyboard.press("Enter")
    expect(page.locator(".reasons")).to_contain_text("a person said so4")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#toast")).to_contain_text("Taken back")
    assert corrected(run) == {first: "relabel"}

    size = int(page.locator(".group .soft").first.inner_text().split()[0])
    page.locator(".group").first.click()
    page.reload()
    page.locator(".toolbar").get_by_role("button", name="Drop").click()
    page.get_by_role("button", name=f"Drop {size} images").click()
    expect(page.locator("#toast")).to_contain_text("changed")
    assert size <= len(corrected(run)) <= size + 1 and corrected(run)[first] == "relabel"
    page.get_by_role("link", name="History").click()
    expect(page.locator(".history tr")).to_have_count(3)


def test_questions_and_the_audit_work_by_keyboard_and_survive_a_reload(homonym_run, serve, page):
    page.goto(f"{serve(homonym_run)}#/questions")
    address = page.evaluate("location.origin")
    expect(page).to_have_url(f"{address}/#/questions")
    asked = capro.questions(homonym_run, n=10)["id"].tolist()
    for key, next_shown in [("", 0), ("y", 1), ("s", 2), ("y", 3), ("b", 2), ("n", 3)]:
        page.keyboard.type(key)
        expect(page.locator(".stage")).to_have_text(asked[next_shown])
    expect(page.locator(".effect")).to_contain_text("Last answer")
    assert corrected(homonym_run) == {asked[0]: "keep", asked[2]: "drop"}

    page.goto(f"{address}/#/audit")
    page.get_by_label("Images").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator(".progress")).to_contain_text("Image 1 of 5")
    with page.expect_response("**/answer"):
        page.keyboard.type("y")
    page.reload()
    expect(page.locator(".progress")).to_contain_text("Image 2 of 5")
    assert "score" not in page.locator("main").inner_text()
    page.keyboard.type("nbyyyn\n")
    expect(page.locator(".audited")).to_contain_text("5 random kept labels found a precision of 0.80")
    assert len(corrected(homonym_run)) == 2


def test_a_long_class_scrolls_to_its_end_on_a_phone_and_markup_stays_text(tmp_path, serve, page):
    rows = vector_rows([(MARKUP, "bird", 900), ("iris", "flower", 30)])
    clean_vectors(tmp_path, rows.assign(caption=MARKUP), {MARKUP: MARKUP, "iris": CLASSES["iris"]})
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(serve(tmp_path / "run"))
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".toolbar")).to_contain_text("900 images")
    top = page.locator(".card .open").first.inner_text()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.locator(".card .open").first).not_to_have_text(top)
    expect(page.locator(".card.waiting")).to_have_count(0)
    assert page.locator(".card").count() < 60
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.locator(".card .open").last.click()
    expect(page.locator("dialog .caption")).to_have_text(MARKUP)
    page.keyboard.press("Escape")
    page.get_by_label("Search", exact=True).fill("no such word")
    page.keyboard.press("Enter")
    expect(page.locator(".results")).to_have_text("No image matches.")
    assert page.evaluate("window.ran") is None

    page.route("**/api/**", lambda route: route.abort())
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
