"""The docs' examples run as they are written, on a demo run with small models."""

import re
import shlex
import shutil

import pytest
import results
from typer.testing import CliRunner

import capro
from capro.flows.cli import app
from helpers import ROOT

PAGES = sorted({page.stem for page in ROOT.glob("docs/*.md")} - {"benchmarks", "development", "paper"})


@pytest.fixture(scope="module")
def _project(_cleaned, tmp_path_factory):
    run = shutil.copytree(_cleaned, tmp_path_factory.mktemp("project") / "runs/default")
    demo = (run / "scrape").rename(run / "demo")
    capro.clean(demo / "scrape.csv", run=run, classes=demo / "classes.csv", val=demo / "val.csv")
    capro.fit(run)
    return run.parents[1]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, _project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_project, tmp_path / "project"))
    capro.clean(run="runs/default")  # It has moved.
    examples = re.findall(
        r"(?s)(?<!not run -->\n)```(sh|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text()
    )
    if page == "tutorial":  # `make tutorial` runs its commands, which download a scrape.
        examples = [example for example in examples if example[0] == "python"]
    assert examples
    names = {}
    for language, code in examples:
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("capro", 0), result.output


def test_links_lead_to_pages_and_headings():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if heading:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert heading in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], page.name


def test_every_table_of_the_benchmarks_is_its_stored_result():
    page = results.PAGE.read_text()
    assert page == results.with_tables(page)
    assert set(re.findall(r"results/([\w-]+) -->", page)) == {x.stem for x in results.FOLDER.glob("*.json")}
