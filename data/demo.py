"""A small scrape that the project draws itself, with wrong senses, lost captions and a broken file."""

import colorsys
import io
import math
import os
import random
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from .errors import CaproError, some
from .spreadsheets import print_csv

_Colour = str | tuple[int, ...]
_SIDE = 256
_NO_CAPTION = 0.15


class _Pen:
    """Draws in a square from 0 to 100, in which every point is a little off."""

    def __init__(self, image: Image.Image, chance: random.Random) -> None:
        self.draw, self.chance = ImageDraw.Draw(image), chance
        self.scale = chance.uniform(0.7, 0.98) * _SIDE / 100
        self.left, self.top = (chance.uniform(0, _SIDE - 100 * self.scale) for _ in range(2))

    def colour(self, hue: float, saturation: float, value: float) -> tuple[int, ...]:
        hue, saturation, value = (
            x + self.chance.uniform(-d, d) for x, d in ((hue, 0.03), (saturation, 0.1), (value, 0.1))
        )
        return tuple(
            round(255 * x) for x in colorsys.hsv_to_rgb(hue % 1, max(0, min(saturation, 1)), min(value, 1))
        )

    def _points(self, numbers: Sequence[float]) -> list[float]:
        shaken = (number + self.chance.uniform(-1, 1) for number in numbers)
        return [(self.top if place % 2 else self.left) + self.scale * x for place, x in enumerate(shaken)]

    def oval(self, colour: _Colour, *box: float) -> None:
        self.draw.ellipse(self._points(box), colour, "#333")

    def shape(self, colour: _Colour, *points: float) -> None:
        self.draw.polygon(self._points(points), colour, "#333")

    def line(self, colour: _Colour, width: float, *points: float) -> None:
        self.draw.line(self._points(points), colour, round(width * self.scale), "curve")


def _bird(pen: _Pen) -> None:
    grey = pen.colour(0.6, 0.1, 0.8)
    pen.line("#543", 1.5, 42, 62, 42, 96, 49, 97)
    pen.line("#543", 1.5, 50, 62, 56, 80, 52, 96)
    pen.shape(grey, 28, 46, 8, 66, 32, 60)
    pen.line(grey, 5, 60, 50, 70, 38, 66, 24, 70, 12)
    pen.oval(grey, 22, 40, 66, 66)
    pen.shape("#e90", 75, 8, 96, 14, 75, 15)
    pen.oval("#c33", 64, 5, 77, 17)


def _tower_crane(pen: _Pen) -> None:
    steel, hook = pen.colour(0.11, 0.9, 0.85), pen.chance.uniform(60, 90)
    pen.line(steel, 1.5, 25, 98, 25, 16, 30, 2, 35, 16, 35, 98)
    pen.line(steel, 1, *(x for step in range(11) for x in (25 + 10 * (step % 2), 98 - 8 * step)))
    pen.line(steel, 1.5, 4, 24, 96, 24, 96, 17, 4, 17)
    pen.line(steel, 1, *(x for step in range(14) for x in (4 + 7 * step, 17 + 7 * (step % 2))))
    pen.line("#333", 0.7, 4, 17, 30, 2, hook, 17, hook, 60)
    pen.shape("#667", hook - 9, 60, hook + 9, 60, hook + 9, 70, hook - 9, 70)


def _rodent(pen: _Pen) -> None:
    fur = pen.colour(0.08, 0.3, 0.6)
    pen.line("#d99", 1.5, 22, 70, 8, 74, 3, 62, 10, 48)
    pen.oval("#d99", 30, 76, 42, 84)
    pen.oval("#d99", 56, 76, 68, 84)
    pen.oval(fur, 18, 42, 74, 80)
    pen.shape(fur, 62, 42, 80, 46, 96, 62, 66, 70)
    pen.oval("#eaa", 55, 26, 73, 48)
    pen.oval("#111", 78, 51, 83, 56)
    pen.line("#333", 0.5, 84, 74, 92, 61, 96, 76)


def _computer_mouse(pen: _Pen) -> None:
    pen.line("#222", 1.2, 50, 28, 52, 14, 68, 10, 74, 2)
    pen.oval(pen.colour(0.62, 0.2, 0.4), 28, 26, 72, 96)
    pen.line("#ddd", 1, 29, 54, 50, 56, 71, 54)
    pen.line("#ddd", 1, 50, 27, 50, 56)
    pen.oval("#ddd", 46, 34, 54, 48)


def _palm_tree(pen: _Pen) -> None:
    pen.oval("#ed9", 14, 88, 84, 99)
    pen.line(pen.colour(0.08, 0.7, 0.5), 6, 44, 94, 50, 62, 50, 32)
    for leaf in range(7):
        x, y = 44 * math.cos(0.6 * leaf - 0.25), -28 * math.sin(0.6 * leaf - 0.25)
        pen.shape(
            pen.colour(0.33, 0.8, 0.55),
            50,
            32,
            50 + x / 2,
            23 + y / 2,
            50 + x,
            36 + y,
            50 + x / 2,
            35 + y / 2,
        )


def _hand(pen: _Pen) -> None:
    skin = pen.colour(0.07, 0.45, pen.chance.uniform(0.5, 0.9))
    for base, tip, top in ((36, 28, 20), (46, 43, 8), (56, 58, 10), (65, 73, 22), (62, 90, 52)):
        pen.line(skin, 9, base, 62 if top < 50 else 76, tip, top)
    pen.line(skin, 24, 50, 70, 50, 98)
    pen.line(skin, 39, 50, 50, 50, 82)
    pen.line("#753", 0.6, 36, 62, 50, 60, 62, 56)


def _sailboat(pen: _Pen) -> None:
    pen.line("#444", 1.5, 50, 4, 50, 74)
    pen.shape("white", 48, 8, 48, 66, 14, 66)
    pen.shape(pen.colour(pen.chance.random(), 0.6, 0.9), 53, 16, 84, 66, 53, 66)
    pen.shape(pen.colour(0.03, 0.7, 0.5), 10, 72, 92, 72, 76, 88, 24, 88)
    pen.line("#38c", 3, *(x for step in range(11) for x in (10 * step, 88 + 4 * (step % 2))))


# What draws it, the keyword that found it, how often, and the words of its captions.
_Subject = tuple[Callable[[_Pen], None], str, int, str]
_RIGHT: list[_Subject] = [
    (_bird, "crane", 40, "bird marsh wading feathers wildlife wetland beak"),
    (_rodent, "mouse", 45, "rodent tail whiskers animal pet furry cheese"),
    (_palm_tree, "palm", 50, "tree tropical beach leaves coconut island plant"),
    (_sailboat, "sailboat", 55, "sailing boat sea wind mast harbour regatta"),
]
_WRONG: list[_Subject] = [
    (_tower_crane, "crane", 50, "construction tower site steel lifting building hook"),
    (_computer_mouse, "mouse", 35, "computer usb click desk optical hardware scroll"),
    (_hand, "palm", 25, "hand fingers reading wave skin greeting thumb"),
]
_CLASSES = [("crane", "crane.n.05"), ("mouse", "mouse.n.01"), ("palm", "palm.n.03"), ("sailboat", "")]


def write(folder: Path, scale: float = 1.0) -> tuple[Path, Path, Path]:
    """Draw the set, and return its data, classes and validation tables.

    A picture's file is named after what it shows, which only a test or a reader goes by.
    No file is written over: one that is there must already hold what the demo would write.
    """
    chance = random.Random(0)
    files: dict[str, bytes] = {}

    def picture(draw: Callable[[_Pen], None], name: str) -> str:
        backdrop = colorsys.hsv_to_rgb(chance.random(), chance.uniform(0, 0.2), chance.uniform(0.88, 1))
        image = Image.new("RGB", (_SIDE, _SIDE), tuple(round(255 * x) for x in backdrop))
        draw(_Pen(image, chance))
        if chance.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        file = f"images/{draw.__name__.strip('_')}-{name}.jpg"
        image.resize((160, 160), Image.Resampling.LANCZOS).save(saved := io.BytesIO(), "JPEG", quality=90)
        files[file] = saved.getvalue()
        return file

    scrape, validation = [], []
    for subject in _RIGHT + _WRONG:
        draw, keyword, count, words = subject
        for number in range(round(count * scale)):
            tags = [
                keyword,
                *chance.sample(words.split(), 2),
                chance.choice(["drawing", "clip art", "free", "cute"]),
            ]
            caption = "" if chance.random() < _NO_CAPTION else ", ".join(chance.sample(tags, len(tags)))
            scrape.append((picture(draw, str(number)), keyword, caption))
        label = keyword if subject in _RIGHT else ""
        validation += [(picture(draw, f"val{number}"), label) for number in range(round(8 * scale))]
    chance.shuffle(scrape)
    files["images/broken.jpg"] = files[scrape[0][0]][:900]
    scrape.append(("images/broken.jpg", "crane", "crane, cut off in the download"))

    files["scrape.csv"] = _csv(["image", "label", "caption"], scrape)
    files["classes.csv"] = _csv(["name", "synset"], _CLASSES)
    files["val.csv"] = _csv(["image", "label"], validation)
    _add_files(folder, {folder / name: data for name, data in files.items()})
    return folder / "scrape.csv", folder / "classes.csv", folder / "val.csv"


def _csv(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    print_csv(text := io.StringIO(), header, rows)
    return text.getvalue().encode()


def _add_files(folder: Path, files: dict[Path, bytes]) -> None:
    """Each appears whole or not at all, so that a try that was killed leaves none with other content."""
    lacking = [file for file, data in files.items() if not (file.is_file() and file.read_bytes() == data)]
    no_folders = [place for place in (folder, folder / "images") if not place.is_dir()]
    if taken := [str(path) for path in (*no_folders, *lacking) if os.path.lexists(path)]:
        raise CaproError(
            f"The demo would write over {some(taken, 3)}.\nMove that away, or give another --run."
        )
    (folder / "images").mkdir(parents=True, exist_ok=True)
    partial = folder / f".{uuid.uuid4().hex}.partial"
    try:
        for file in lacking:
            partial.write_bytes(files[file])
            partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
