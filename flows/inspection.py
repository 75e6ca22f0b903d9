"""What a cleaning would read, and what it would leave out. It needs no model and no network."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..data.classes.specs import known_labels, read_classes
from ..data.errors import some
from ..data.images.locations import locations_of
from ..data.listing import Listing, read_listing
from ..data.listing.account import Account
from ..data.readers import Source
from ..data.settings import DataSettings
from ..data.urls import without_secrets
from ..pipeline import artifacts
from ..stages.ingest.probing import problem_of
from ..stages.shared.vectors import evenly
from ..stages.verdict.manifest import REASONS

MOST_OPENED = 1000
_SAMPLE_ROWS, _CLASSES_SHOWN = 5, 30


@dataclass(frozen=True, repr=False)
class Inspection:
    """Print it to see it all."""

    places: list[Account]
    """Each with its `path`, `layout`, `rows`, `splits`, the `split` that is read, and its `columns`."""
    rows: int
    usable: int
    classes: dict[str, int]
    """The number of usable rows with each label."""
    sample: pd.DataFrame
    left_out: pd.DataFrame
    """The `name` of every file or row that would be left out, and `why`."""
    unopened: int
    """Images that are there, and were not opened to see whether they can be read."""
    other_reading: str | None = None
    """Of nested folders."""

    @property
    def layout(self) -> str:
        return self.places[0].layout

    def __repr__(self) -> str:
        return self.describe()

    def describe(self, whole: bool = False) -> str:
        lines = [line for place in self.places for line in _place_lines(place)]
        counts = [f"{name} ({count:,})" for name, count in self.classes.items()]
        sample = self.sample.map(without_secrets, na_action="ignore")  # before its cells are cut short
        lines += [
            f"Usable rows: {self.usable:,} of {self.rows:,}",
            f"Classes: {some(counts, len(counts) if whole else _CLASSES_SHOWN) or 'none'}",
            *filter(None, [self.other_reading]),
            f"\n{sample.to_string(index=False, max_colwidth=44, na_rep='', justify='left')}\n",
        ]
        for why, names in self.left_out.groupby("why", sort=False)["name"]:
            shown = "".join(f"\n  {name}" for name in names) if whole else f" {some(names.tolist(), 3)}"
            lines.append(f"Left out {len(names):,}, because {why}:{shown}")
        if self.left_out.empty:
            lines.append("Nothing is left out.")
        if self.unopened:
            lines.append(f"{self.unopened:,} images were not opened or fetched. The cleaning checks those.")
        return "\n".join(map(without_secrets, lines))


def inspect(places: Sequence[Path], classes: Path | None, settings: DataSettings) -> Inspection:
    known = known_labels(classes, settings.encoding)
    found = read_listing(*(Source(place, settings, known=known) for place in places))
    specs = read_classes(classes, settings.encoding) if classes else found.classes()
    labels = found.labels_among(specs)
    problems, unopened = _problems(found, labels, is_mined=settings.unlabelled == "mine")

    is_usable = np.array([problem is None for problem in problems])
    left_out = [
        (name, why) for place in found.accounts for why, names in place.left_out.items() for name in names
    ]
    ids = found.rows["id"].filter(~is_usable).to_pylist()
    left_out += zip(ids, (f"{REASONS[code]} ({code})" for code in problems if code), strict=True)
    counts = Counter(artifacts.tally(pc.list_flatten(labels.filter(is_usable))))
    sample = (
        found.rows.select(["id", "web_labels", "caption"]).take(evenly(len(labels), _SAMPLE_ROWS)).to_pandas()
    )
    return Inspection(
        places=found.accounts,
        rows=len(labels),
        usable=int(is_usable.sum()),
        classes={spec.name: counts[spec.name] for spec in specs},
        sample=sample.assign(web_labels=sample["web_labels"].map("|".join)),
        left_out=pd.DataFrame(left_out, columns=["name", "why"]),
        unopened=unopened,
        other_reading=found.other_reading(),
    )


def _problems(found: Listing, labels: pa.ChunkedArray, is_mined: bool) -> tuple[list[str | None], int]:
    """Each row's reason to be dropped, and the number of images that were not opened."""
    rows = found.rows
    problems: list[str | None] = rows["problem"].to_pylist()
    written, known = (np.array(pc.list_value_length(lists)) for lists in (rows["web_labels"], labels))
    for row in np.flatnonzero(known == 0).tolist():
        problems[row] = problems[row] or (
            "unknown_label" if written[row] else None if is_mined else "no_label"
        )

    opened, unopened = set(evenly(len(rows), MOST_OPENED).tolist()), len(rows) - rows["url"].null_count
    for row, location in enumerate(locations_of(rows)):
        if problems[row] or not location.file:
            continue
        if row in opened:
            problems[row] = problem_of(location)
        elif Path(location.file).exists():
            unopened += 1
        else:
            problems[row] = "missing_file"
    return problems, unopened


def _place_lines(place: Account) -> list[str]:
    lines = [f"{place.path}", f"  layout: {place.layout}"]
    if place.splits:
        lines.append(f"  splits: {', '.join(place.splits)}; it reads {place.split or 'what is in no split'}")
    return lines + [f"  {role}: {columns}" for role, columns in place.columns.items()]
