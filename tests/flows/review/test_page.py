"""The review app in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

import capro
from capro.pipeline.run import Run
from helpers import CHROMIUM, CLASSES, HOMONYMS, MARKUP, clean_vectors, manifest, vector_rows, wait_for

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
    expect(page.locator("dialog")).to_contain_text("Similar images")
    first = page.locator("dialog .stage img").get_attribute("alt")
    page.keyboard.press("m")
    page.keyboard.type("\npal\n")
    expect(page.locator("dialog .stage img")).not_to_have_attribute("alt", first)
    assert corrected(run) == {first: "relabel"} and [*manifest(run)["labels"][first]] == ["palm"]
    page.keyboard.press("Escape")
    expect(page.locator(".reasons")).to_contain_text("a person said so1")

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


def on_the_screen(page):
    expect(page.locator(".asked").first).to_be_visible()
    page.wait_for_timeout(500)  # A screen takes no Enter at once.
    return page.locator(".asked .picture").all_inner_texts()


def test_a_screen_is_answered_by_keys_and_only_what_was_in_view_counts(homonym_run, serve, page):
    page.goto(serve(homonym_run))
    page.get_by_role("link", name="They do").click()
    asked = on_the_screen(page)
    page.keyboard.type("1w")
    page.keyboard.press("Shift+Digit3")
    page.keyboard.type("\n\n")
    expect(page.locator(".effect")).to_contain_text("Last screen: 11 answers")
    expected = dict.fromkeys(asked, "keep") | {asked[0]: "drop", asked[5]: "drop"}
    del expected[asked[2]]
    assert corrected(homonym_run) == expected and set(on_the_screen(page)).isdisjoint(asked)
    page.keyboard.press("b")
    expect(page.locator(".effect")).to_contain_text("Taken back")
    assert not corrected(homonym_run)

    page.set_viewport_size({"width": 1280, "height": 250})
    page.reload()
    asked = on_the_screen(page)
    page.keyboard.press("Enter")
    expect(page.locator(".effect")).to_contain_text("Last screen")
    assert asked[0] in corrected(homonym_run) and asked[-1] not in corrected(homonym_run)


def test_an_audit_survives_a_reload_and_one_that_is_cancelled_replaces_nothing(homonym_run, serve, page):
    page.goto(f"{serve(homonym_run)}#/audit")
    page.get_by_label("Images").fill("20")
    page.keyboard.press("Enter")
    on_the_screen(page)
    page.keyboard.type("12\n")
    expect(page.locator(".progress")).to_contain_text("Images 13 to 20 of 20")
    page.reload()
    assert len(on_the_screen(page)) == 8 and "score" not in page.locator("main").inner_text()
    page.keyboard.press("Enter")
    result = "20 random kept labels found a precision of 0.90"
    expect(page.locator(".audited")).to_contain_text(result)
    assert sorted(corrected(homonym_run).values()) == ["drop"] * 2 + ["keep"] * 18

    page.get_by_role("button", name="Start an audit").click()
    page.get_by_role("button", name="Cancel the audit").click()
    expect(page.locator(".audited")).to_contain_text(result)


def test_each_quick_key_answers_the_next_image_and_a_failure_stays_on_its_own(homonym_run, serve, page):
    page.goto(f"{serve(homonym_run)}#/class?label=crane&status=drop")
    page.locator(".card .open").first.click()
    shown = page.locator(".card .open").all_inner_texts()
    stored = []
    page.on("response", lambda reply: reply.url.endswith("/answers") and stored.append(reply))
    page.keyboard.type("kdkk")
    expect(page.locator(".stage")).to_have_text(shown[4])
    wait_for(lambda: page.wait_for_timeout(50) or len(stored) == 4)
    assert corrected(homonym_run) == dict(zip(shown, ["keep", "drop", "keep", "keep"], strict=False))

    page.route("**/api/answers", lambda route: route.abort())
    page.keyboard.press("k")
    expect(page.locator("dialog #toast")).to_contain_text("The server does not answer")
    expect(page.locator(".stage")).to_have_text(shown[4])
    assert len(corrected(homonym_run)) == 4


def test_a_tab_follows_what_was_done_elsewhere_and_classes_are_merged_after_a_preview(
    homonym_run, serve, page
):
    page.goto(serve(homonym_run))
    expect(page.get_by_role("link", name="iris", exact=True)).to_be_visible()
    capro.rename(homonym_run, "iris", "flag")
    page.evaluate("dispatchEvent(new Event('focus'))")
    page.get_by_role("link", name="flag", exact=True).click()
    page.get_by_role("button", name="Merge").click()
    page.keyboard.type("boxer\n")
    page.get_by_label("The new name").fill("garden")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("dialog table")).to_contain_text("garden")
    assert "garden" not in set(manifest(homonym_run)["labels"].explode())
    page.get_by_role("button", name="Merge flag and boxer").click()
    expect(page.locator("h1")).to_have_text("garden")
    page.keyboard.press("?")
    expect(page.locator(".keys")).to_contain_text("Mark an image")


def test_a_long_class_scrolls_to_its_end_on_a_phone_and_markup_stays_text(tmp_path, serve, page):
    rows = vector_rows([(MARKUP, "bird", 5000), ("iris", "flower", 30)])
    clean_vectors(tmp_path, rows.assign(caption=MARKUP), {MARKUP: MARKUP, "iris": CLASSES["iris"]})
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(serve(tmp_path / "run"))
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".toolbar")).to_contain_text("5,000 images")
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


def test_back_and_a_reload_return_to_the_same_place(homonym_run, serve, page):
    page.goto(serve(homonym_run))
    page.get_by_role("link", name="crane", exact=True).click()
    page.get_by_role("button", name="Dropped").click()
    expect(page.locator(".toolbar")).to_contain_text("80 images")
    page.evaluate("scrollTo(0, 600)")
    page.locator(".card .open").nth(28).dblclick()
    opened, scrolled = page.locator(".stage").inner_text(), page.evaluate("scrollY")
    page.locator("dialog .strip a").first.click()
    expect(page.locator(".stage")).not_to_have_text(opened)
    for step in (page.go_back, page.reload):
        step()
        expect(page.locator(".stage")).to_have_text(opened)
        expect(page.locator(".toolbar")).to_contain_text("80 images")
        page.wait_for_function(f"() => scrollY === {scrolled}")
    assert scrolled > 0 and not corrected(homonym_run)

    page.locator("dialog").get_by_role("button", name="Keep").dblclick()
    expect(page.locator(".stage")).not_to_have_text(opened)
    with Run.at(homonym_run).lock():
        page.keyboard.press("k")
        expect(page.locator("#toast")).to_contain_text("takes effect as soon as")
    page.keyboard.press("Escape")
    page.get_by_label("Search the whole run").fill("dog-13")
    page.keyboard.press("Enter")
    expect(page.locator(".toolbar")).to_contain_text("10 images: only those that have these words")
    assert list(corrected(homonym_run).values()) == ["keep", "keep"]


def test_words_show_their_effect_first_and_an_image_can_be_spared(homonym_run, serve, page):
    page.goto(f"{serve(homonym_run)}#/meaning?label=crane")
    page.get_by_label("It means").fill("crane: a steel tower for lifting on a construction site")
    expect(page.locator(".effect")).to_contain_text("50 images would leave, and 80 would come in")
    assert manifest(homonym_run)["verdict"]["bird-0"] == "keep"
    expect(page.get_by_role("button", name="Use these words")).to_be_disabled()
    page.get_by_label("Yes, remove most of crane").check()
    spared = page.locator(".effect .face .picture").last.inner_text()
    page.locator(".effect .face").last.click()
    page.get_by_role("button", name="Use these words").click()
    expect(page.locator("#toast")).to_contain_text("80 in")
    assert corrected(homonym_run) == {spared: "keep"}


def test_a_photo_shows_each_of_its_labels_with_a_control(multi_label_run, serve, page):
    page.goto(f"{serve(multi_label_run)}#/class?label=crane&image=bird%2Bflower-150")
    page.get_by_label("Drop iris").click()
    expect(page.locator(".labels")).to_contain_text("irisDropped")
    page.keyboard.type("aboxer\n")
    expect(page.locator(".labels")).to_contain_text("boxerKept")
    assert {*manifest(multi_label_run)["labels"]["bird+flower-150"]} == {"crane", "boxer"}

    whole_photo = f"{page.evaluate('location.origin')}/#/search?image=bird%2Bflower-150"
    for key, labels in [("k", {"crane", "boxer"}), ("d", set())]:
        page.goto(whole_photo)
        expect(page.locator(".labels")).to_be_visible()
        with page.expect_response("**/api/answers"):
            page.keyboard.press(key)
        assert {*manifest(multi_label_run)["labels"]["bird+flower-150"]} == labels


@pytest.mark.slow
def test_rows_without_a_label_are_gathered_by_class_among_a_thousand(tmp_path, serve, page):
    others = {f"class {n}": f"thing number {n}" for n in range(997)}
    rows = vector_rows([*HOMONYMS, ("", "flower", 12), ("", "stranger", 5)])
    clean_vectors(tmp_path, rows, CLASSES | others, until="verdict")
    page.goto(serve(tmp_path / "run"))
    page.get_by_role("link", name="17 rows wait").click()
    page.get_by_role("button", name="Like iris").click()
    expect(page.locator(".badge", has_text="iris?").first).to_be_visible()
    expect(page.locator(".badge", has_text="no label")).to_have_count(0)
    gathered = page.locator(".badge", has_text="iris?").count()
    page.keyboard.press("m")
    page.get_by_role("button", name=f"Move {gathered} images to iris").click()
    expect(page.locator("main")).to_contain_text(f"{17 - gathered} are waiting")
    assert gathered > 6 and all(id_.startswith("flower") for id_ in corrected(tmp_path / "run"))

    page.go_back()
    expect(page.locator(".badge", has_text="iris")).to_have_count(gathered)
    page.locator(".card .open", has_text="stranger").first.click()
    page.keyboard.press("d")
    page.keyboard.press("Escape")
    expect(page.locator(".badge", has_text="drop")).to_have_count(1)
