import pytest
from playwright.sync_api import expect, sync_playwright

import capro
from capro.stages.report.classes import allowances
from helpers import CHROMIUM, HOMONYMS, MARKUP, clean_vectors, vector_rows


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_works_offline_shows_markup_as_text_and_fits_a_phone(run):
    table = run / "scrape/scrape.csv"
    header, *rows = table.read_text().splitlines()
    rows = [f'{row[:-1]} {MARKUP}",={n}+1' for n, row in enumerate(rows)]
    table.write_text("\n".join([f"{header},id", *rows]))
    capro.clean(run=run)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request),
        )
        page.goto((run / "report.html").as_uri())
        assert page.evaluate("window.ran") is None
        assert "unreadable" in page.inner_text("#reasons")
        crane = page.locator("details[data-name=crane]")
        for heading in ("Definition used", "Visual groups", "best examples", "Borderline", "Dropped", "k-NN"):
            assert heading in crane.text_content()
        cards = crane.locator("article")
        assert MARKUP in cards.first.locator(".caption").text_content()

        cards.first.scroll_into_view_if_needed()  # Pictures load lazily.
        expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 128)
        page.set_viewport_size({"width": 390, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not trouble


def test_a_doubted_class_comes_first_with_what_to_do_and_groups_show_their_words(tmp_path):
    rows = vector_rows(HOMONYMS)
    rows.loc[rows["label"] == "iris", "caption"] = ""
    clean_vectors(tmp_path, rows)
    page = (tmp_path / "run/report.html").read_text()
    assert (
        page.index('data-name="iris"')
        < page.index("its majority is trusted")
        < page.index('data-name="crane"')
    )
    assert "an expectation until it is audited" in page
    assert any("construction" in part[: part.index("</b>")] for part in page.split("<p><b>")[1:])


@pytest.mark.parametrize("classes", [1, 55, 56, 1000, 5000])
def test_pictures_stay_within_the_budget(classes):
    sizes = allowances(classes, 12, 5000)
    assert len(sizes) == classes and sizes == sorted(sizes, reverse=True) and sizes[0] == 12
    assert classes > 1000 or sizes[-1] > 0
    assert sum(90 if size == 12 else 3 * size for size in sizes) <= 5000
