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
_IMAGEFOLDER = """torchvision numbers the folders in alphabetical order. `class_to_idx.json` has the
numbers that capro's models and other exports use. In this folder:

```python
import json
from pathlib import Path
from torchvision.datasets import ImageFolder

numbers = json.loads(Path("class_to_idx.json").read_text())
images = ImageFolder("{folder}")
images.target_transform = [numbers[folder] for folder in images.classes].__getitem__
```"""
_WEBDATASET = """Each image has the suffix of its format, and `classes.csv` names the numbers. In this folder:

```python
from glob import glob
import webdataset

shards = webdataset.WebDataset(sorted(glob("{folder}/*.tar")), shardshuffle=100)
images = shards.shuffle(1000).decode("pil").to_tuple("jpg;png;webp", "json")
```"""
_HOW_TO_READ = {"fiftyone": _FIFTYONE, "imagefolder": _IMAGEFOLDER, "webdataset": _WEBDATASET}
_RIGHTS = (
    "The images and their captions keep their owners' rights. Cleaning and exporting them grants no licence, "
    "so check each one's terms before you publish or use it."
)
_WORDNET = (
    "Definitions that come from WordNet are quoted from WordNet 3.0, Copyright 2006 by "
    "Princeton University, all rights reserved, "
    "under [its licence](https://wordnet.princeton.edu/license-and-commercial-use)."
)


def data_card(run: Run, roots: Sequence[Path], form: str, labels: dict[str, pa.ChunkedArray]) -> str:
    """`labels` has those of each split's images. The only split of a whole set has no name."""
    verdicts = run.read(tables.MANIFEST, ["verdict"])["verdict"]
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in artifacts.tally(verdicts).items())
    definitions = prototypes.definition_rows(run.read(tables.PROTOTYPES, ["label", "role", "text"]))
    meanings = run.read(tables.MEANINGS)
    counts = [artifacts.tally(pc.list_flatten(lists)) for lists in labels.values()]
    classes = [
        [
            row["label"],
            *(f"{found.get(row['label'], 0):,}" for found in counts),
            *public([row["text"], "; ".join(unlike)], roots),
        ]
        for row, unlike in zip(definitions.to_pylist(), meanings["unlike"].to_pylist(), strict=True)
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
        _HOW_TO_READ.get(form, "").format(folder=next(iter(labels)) or "."),
        "## Precision",
        _precision(run),
        "## Classes",
        table(["class", *(name or "images" for name in labels), "definition", "unlike"], classes),
        "## Rights",
        _RIGHTS,
        _WORDNET if _quotes_wordnet(meanings) else "",
        "## Settings",
        "Those that are not listed had their defaults.",
        "\n".join(settings),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _quotes_wordnet(meanings: pa.Table) -> bool:
    """A sense among a class's `unlike` is stored as its words, a colon and its definition."""
    return any(
        (row["synset"] and not row["definition"]) or any(": " in text for text in row["unlike"] or [])
        for row in meanings.to_pylist()
    )


def _precision(run: Run) -> str:
    if audited := Findings(run).describe():
        return audited
    if expected := expected_precision(run.read(tables.CLASS_SUMMARY).to_pylist()):
        return f"Of the labels, {expected:.0%} are expected to be right. {UNAUDITED}"
    return "It has not been audited."
