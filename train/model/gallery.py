"""A page of images by the class that a model gave them, with the unknown and the doubtful ones apart."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...data.errors import CaproError
from ...data.fetching import public_name
from ...data.images.locations import Location, locations_of
from ...pipeline.display.pages import thumbnail, write_page
from .report import TEMPLATES

_TITLE = "<title>capro predictions</title>"
_UNKNOWN, _DOUBTFUL = (0, "None of these"), (1, "Doubtful")
_SURE_FROM = 0.7
_MOST_IN_A_GROUP, _MOST_PICTURES, _SIDE = 100, 3000, 256


class Gallery:
    def __init__(self, path: Path, classes: list[str], rows: pa.Table) -> None:
        """`rows` has the location of each image that will be added."""
        if path.suffix.lower() != ".html" or (
            path.exists() and _TITLE.encode() not in path.read_bytes()[:1000]
        ):
            raise CaproError(f"{path} cannot be the gallery. Give a new name that ends in .html.")
        self.path, self.classes, self._locations = path, classes, locations_of(rows)
        self._most = max(min(_MOST_IN_A_GROUP, _MOST_PICTURES // len(classes)), 1)
        self._counts = Counter[tuple[int, str]]()
        self._shown: dict[tuple[int, str], list[tuple[Location, dict[str, Any]]]] = defaultdict(list)

    def add(self, predictions: pa.Table) -> None:
        for row, location in zip(predictions.to_pylist(), self._locations, strict=False):
            best = max(range(len(self.classes)), key=row["scores"].__getitem__)
            groups = (
                [(2, label) for label in row["labels"]] if row["scores"][best] >= _SURE_FROM else [_DOUBTFUL]
            )
            for group in [] if row["problem"] else groups if row["labels"] else [_UNKNOWN]:
                self._counts[group] += 1
                if self._counts[group] <= self._most:
                    label = self.classes.index(group[1]) if group[0] == 2 else best
                    facts = {"id": row["id"], "label": self.classes[label], "score": row["scores"][label]}
                    self._shown[group].append((location, facts))

    def write(self) -> None:
        groups = [
            {
                "title": group[1],
                "count": self._counts[group],
                "pictures": [
                    facts | {"file": public_name(place), "url": thumbnail(place, _SIDE)}
                    for place, facts in self._shown[group]
                ],
            }
            for group in sorted(self._counts)
        ]
        write_page(self.path, TEMPLATES / "gallery.html", groups=groups, sure_from=_SURE_FROM)
