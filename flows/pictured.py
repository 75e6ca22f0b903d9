"""The pictures of a table's rows: in a notebook, and on a page beside a form."""

from html import escape
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..data.images.locations import LOCATION_COLUMNS, locations_of
from ..data.privacy import public_ids
from ..pipeline import artifacts, tables
from ..pipeline.display.pages import thumbnail, write_page
from ..pipeline.display.roots import roots_of
from ..pipeline.run import Run

_TEMPLATE = Path(__file__).with_name("templates") / "pictures.html"
_ON_A_PAGE, _IN_A_NOTEBOOK = 1000, 60


class Pictured(pd.DataFrame):
    """A table with ids of a run's images, whose first rows a notebook shows with their pictures."""

    _metadata = ["run"]  # noqa: RUF012 (pandas's way to keep an attribute)

    @classmethod
    def of(cls, rows: pd.DataFrame, run: Run) -> "Pictured":
        table = cls(rows)
        table.run = run.path
        return table

    def _repr_html_(self) -> str:
        shown = pd.DataFrame(self.head(_IN_A_NOTEBOOK))
        urls = _thumbnails(Run(self.run), shown["id"].tolist(), 96)
        cells = shown.map(lambda cell: escape(str(cell))).assign(
            picture=[f'<img src="{x}">' * bool(x) for x in urls]
        )
        with pd.option_context("display.max_colwidth", None):
            return f"{cells.to_html(escape=False)}<p>{len(self):,} rows</p>"


def page_beside(form: Path) -> Path:
    return form.with_name(f"{form.name}.html")


def write_beside(form: Path, run: Run, rows: pd.DataFrame) -> Path:
    shown, ids = rows.head(_ON_A_PAGE), run.read(tables.ROWS, ["id"])["id"]
    public = public_ids(ids, roots_of(run)).take(
        artifacts.positions(pa.array(shown["id"].tolist(), pa.string()), ids)
    )
    shown = shown.assign(url=_thumbnails(run, shown["id"].tolist(), 320), id=public.to_pylist())
    write_page(
        page_beside(form),
        _TEMPLATE,
        title=form.name,
        rows=shown.reindex(columns=["id", "label", "suggested", "url"], fill_value="")
        .fillna("")
        .to_dict("records"),
        rest=len(rows) - len(shown),
    )
    return page_beside(form)


def _thumbnails(run: Run, ids: list[str], side: int) -> list[str | None]:
    rows = artifacts.rows_for(
        pa.chunked_array([ids], pa.string()), run.read(tables.ROWS, ["id", *LOCATION_COLUMNS])
    )
    return [thumbnail(place, side) for place in locations_of(rows)]
