"""The published results: a JSON file for each table, from which the tables of docs/benchmarks.md are made."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import plots

FOLDER = Path(__file__).with_name("results")
PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
_PLACE = re.compile(r"<!-- results/([\w-]+) -->\n(?:\|.*\n)*")


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(header)} |", f"|{'---|' * len(header)}", *(f"| {' | '.join(x)} |" for x in rows)]
    return "\n".join(lines) + "\n"


def read(name: str) -> dict:
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def publish(name: str, header: Sequence[str], rows: Sequence[Sequence[str]], hardware: str) -> None:
    lines = ",\n".join(f"  {json.dumps(row)}" for row in rows)
    text = (
        f'{{"hardware": {json.dumps(hardware)},\n "header": {json.dumps(header)},\n "rows": [\n{lines}\n]}}\n'
    )
    (FOLDER / f"{name}.json").write_text(text, encoding="utf-8")
    if name in plots.PLOTS:
        plots.draw(name, rows, PAGE.parent)
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")


def with_tables(page: str) -> str:
    """With the present table under each line such as `<!-- results/quality -->`."""

    def filled(place: re.Match[str]) -> str:
        if not (FOLDER / f"{place[1]}.json").exists():
            return place[0]
        table = read(place[1])
        return f"<!-- results/{place[1]} -->\n{markdown(table['header'], table['rows'])}"

    return _PLACE.sub(filled, page)
