"""The data card: the README.md that says what an export holds and how clean it is."""

import json
import re

from ..data.readers.inventory import CARD_TITLE
from ..pipeline import artifacts
from ..pipeline.run import Run
from ..stages import prototypes
from ..stages.verdict import audits
from ..stages.verdict.classes import expected_precision


def data_card(run: Run, counts: dict[str, int], images: int) -> str:
    """`counts` has the number of exported images with each label."""
    verdicts = artifacts.read_table(run.path / "manifest.parquet", ["verdict"])["verdict"]
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in artifacts.tally(verdicts).items())
    definitions = prototypes.definition_rows(run.read("prototypes/prototypes", ["label", "role", "text"]))
    lines = [
        CARD_TITLE,
        "",
        f"It holds {images:,} images from a scrape of {len(verdicts):,} rows ({tally}).",
        "The labels are the scrape's keywords, as filtered by models and by any corrections.",
        "",
        "## Precision",
        "",
        _precision(run),
        "",
        "## Classes",
        "",
        "| class | images | definition |",
        "|---|---|---|",
        *(
            f"| {_as_text(row['label'])} | {counts.get(row['label'], 0):,} | {_as_text(row['text'])} |"
            for row in definitions.to_pylist()
        ),
        "",
        "## Settings",
        "",
        "Those that are not listed had their defaults.",
        "",
        *(
            f"- {section}.{key} = {_as_text(json.dumps(value, ensure_ascii=False))}"
            for section, values in run.settings().items()
            for key, value in values.items()
            if section not in ("runtime", "train")
        ),
    ]
    return "\n".join(lines).rstrip() + "\n"


def _precision(run: Run) -> str:
    if audited := audits.latest_estimate(run):
        return audited
    file = run.path / "classes.parquet"
    if file.exists() and (expected := expected_precision(artifacts.read_table(file).to_pylist())):
        return f"Of the labels, {expected:.0%} are expected to be right. {audits.UNAUDITED}"
    return "It has not been audited."


def _as_text(text: str) -> str:
    """On one line, and with nothing that Markdown would take for markup."""
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(text.split()))
