"""The data card: the README.md that says what an export holds and how clean it is."""

import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...data.markdown import as_text, table
from ...data.privacy import public
from ...data.written import CARD_TITLE
from ...pipeline import artifacts, tables
from ...pipeline.run import Run
from ...stages import prototypes
from ...stages.feedback.findings import Findings
from ...stages.verdict.classes import UNAUDITED, expected_precision

_FIFTYONE = (
    "It holds the dropped images too. Open it, or one split's folder, with "
    "`fo.Dataset.from_dir(folder, dataset_type=fo.types.FiftyOneDataset)`."
)


def data_card(run: Run, roots: Sequence[Path], form: str, labels: dict[str, pa.ChunkedArray]) -> str:
    """`labels` has those of each split's images. The only split of a whole set has no name."""
    verdicts = run.read(tables.MANIFEST, ["verdict"])["verdict"]
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in artifacts.tally(verdicts).items())
    definitions = prototypes.definition_rows(run.read(tables.PROTOTYPES, ["label", "role", "text"]))
    counts = [artifacts.tally(pc.list_flatten(lists)) for lists in labels.values()]
    classes = [
        [
            row["label"],
            *(f"{found.get(row['label'], 0):,}" for found in counts),
            *public([row["text"], "; ".join(unlike)], roots),
        ]
        for row, unlike in zip(
            definitions.to_pylist(), run.read(tables.MEANINGS)["unlike"].to_pylist(), strict=True
        )
    ]
    settings = [
        f"- {section}.{key} = {as_text(json.dumps(value, ensure_ascii=False))}"
        for section, values in public(run.settings(), roots).items()
        for key, value in values.items()
        if section not in ("runtime", "train")
    ]
    added = pc.sum(run.read(tables.CLASS_SUMMARY, ["added"])["added"]).as_py()
    paragraphs = [
        CARD_TITLE,
        f"It holds {sum(map(len, labels.values())):,} images from a scrape of {len(verdicts):,} rows "
        f"({tally}). The labels are the scrape's keywords, as filtered by models and by any corrections.",
        f"{added:,} labels that no tag gave were added by a model. `added_labels` lists them."
        if added
        else "",
        _FIFTYONE if form == "fiftyone" else "",
        "## Precision",
        _precision(run),
        "## Classes",
        table(["class", *(name or "images" for name in labels), "definition", "unlike"], classes),
        "## Settings",
        "Those that are not listed had their defaults.",
        "\n".join(settings),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _precision(run: Run) -> str:
    if audited := Findings(run).describe():
        return audited
    if expected := expected_precision(run.read(tables.CLASS_SUMMARY).to_pylist()):
        return f"Of the labels, {expected:.0%} are expected to be right. {UNAUDITED}"
    return "It has not been audited."
