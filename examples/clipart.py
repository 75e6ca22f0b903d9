"""Make a keyword scrape from the Open Clip Art Library (public domain), as Debian ships it.

    python examples/clipart.py FOLDER

A drawing is "found" by the first keyword that stands in its uploader's title or keywords.
"""

import html
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capro.data.classes.debian import unpack_packages
from capro.data.spreadsheets import write_csv

CLASSES = {
    "dog": "dog.n.01",
    "bird": "bird.n.01",
    "fish": "fish.n.01",
    "apple": "apple.n.01",
    "flower": "flower.n.01",
    "tree": "tree.n.01",
    "house": "house.n.01",
    "boat": "boat.n.01",
    "book": "book.n.02",
    "map": "map.n.01",
    "flag": "flag.n.01",
    "computer": "computer.n.01",
}
HITS = 150
"""The most that one keyword brings, as one would take the first pages of a search."""
LIBRARY = Path("usr/share/openclipart")


def caption_of(svg: Path) -> str:
    """Some of these files are not well-formed XML, so a parser would lose them."""
    source = svg.read_text(encoding="utf-8", errors="replace")
    title = re.findall(r"<dc:title>(.*?)</dc:title>", source, re.DOTALL)[:1]
    parts = (html.unescape(part).strip() for part in title + re.findall(r"<rdf:li>(.*?)</rdf:li>", source))
    return ", ".join(filter(None, parts))


def search(library: Path) -> Iterator[tuple[Path, str, str]]:
    drawings = [svg for svg in sorted((library / "svg").rglob("*.svg")) if not svg.is_symlink()]
    random.Random(0).shuffle(drawings)
    left = dict.fromkeys(CLASSES, HITS)
    for svg in drawings:
        caption, png = caption_of(svg), library / "png" / svg.relative_to(library / "svg").with_suffix(".png")
        words = set(re.findall(r"[a-z]+", caption.lower()))
        keyword = next((word for word in CLASSES if {word, f"{word}s"} & words), None)
        if keyword and left[keyword] and png.exists():
            left[keyword] -= 1
            yield png, keyword, caption


def main(folder: Path) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        library = Path("/") / LIBRARY
        if not ((library / "png").exists() and (library / "svg").exists()):
            print("Fetching Debian's openclipart-png and openclipart-svg (156 MB)...")
            try:
                library = unpack_packages(["openclipart-png", "openclipart-svg"], Path(scratch)) / LIBRARY
            except (OSError, subprocess.SubprocessError) as error:
                sys.exit(f"They cannot be fetched ({error}). Unpack both so that /{LIBRARY} exists.")
        rows = []
        for number, (png, keyword, caption) in enumerate(search(library)):
            image = f"images/{number:03d}-{png.name}"
            shutil.copyfile(png, folder / image)
            rows.append((image, keyword, caption))
    write_csv(folder / "scrape.csv", ["image", "label", "caption"], rows)
    lines = ["name,synset,definition,unlike", *(f"{name},{synset},," for name, synset in CLASSES.items())]
    (folder / "classes.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"{len(rows)} drawings for {len(CLASSES)} keywords are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
