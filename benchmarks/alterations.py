"""Altered copies, planted among real photos."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps

PLANTED = 60
"""Copies of each kind."""
PLANTED_TWINS = 33
"""Pairs in each set."""


def mirrored(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return ImageOps.mirror(image)


def cropped(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """By up to a tenth on each side."""
    return ImageOps.crop(image, tuple((random.uniform(0, 0.1, 4) * (2 * image.size)).astype(int).tolist()))


def framed(image: Image.Image, random: np.random.Generator) -> Image.Image:
    width = round(random.uniform(0.03, 0.15) * min(image.size))
    return ImageOps.expand(image, width, str(random.choice(["white", "black", "tan"])))


def watermarked(image: Image.Image, random: np.random.Generator) -> Image.Image:
    marked, font = image.copy(), ImageFont.load_default(image.width // 7)
    place = image.width * random.uniform(0.05, 0.2), image.height * random.uniform(0.1, 0.8)
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).text(place, "stock photo", int(random.integers(120, 256)), font)
    marked.paste("white", mask=mask)
    return marked


def stretched_crop(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """From 70% to all of the width, and likewise of the height, at any place, as 224 by 224 pixels."""
    size = random.uniform(0.7, 1, 2) * image.size
    corner = random.uniform(0, image.size - size)
    return image.resize((224, 224), box=(*corner, *(corner + size)))


def plant(rows: pd.DataFrame, work: Path) -> tuple[Path, pd.DataFrame]:
    """A table of these rows and the copies; and each copy's `id`, `kind` and `original`."""
    kinds, random = [mirrored, cropped, framed, watermarked] * PLANTED, np.random.default_rng(0)
    (folder := work.resolve() / "planted").mkdir(parents=True, exist_ok=True)
    copies = []
    for row, alter in zip(rows.sample(len(kinds), random_state=0).itertuples(), kinds, strict=True):
        file = folder / f"{alter.__name__}-{row.id}.jpg"
        alter(Image.open(row.image).convert("RGB"), random).save(file, quality=80)
        copies.append((file.stem, str(file), row.label, alter.__name__, row.id))
    planted = pd.DataFrame(copies, columns=["id", "image", "label", "kind", "original"])
    pd.concat([rows, planted])[["id", "image", "label"]].to_csv(table := work / "planted.csv", index=False)
    return table, planted


def plant_twins(rows: pd.DataFrame, work: Path) -> pd.DataFrame:
    """These rows, where some photos gave way to two crops under two classes. A crop has its `original`."""
    random, crops = np.random.default_rng(0), []
    (folder := work.resolve() / "planted").mkdir(parents=True, exist_ok=True)
    photos = rows.sample(PLANTED_TWINS, random_state=0)
    for row in photos.itertuples():
        other_label = random.choice(sorted(set(rows["label"]) - {row.label}))
        for number, label in enumerate([row.label, other_label]):
            file = folder / f"crop-{number}-{row.id}.jpg"
            stretched_crop(Image.open(row.image).convert("RGB"), random).save(file, quality=80)
            crops.append({"id": file.stem, "image": str(file), "label": label, "original": row.id})
    return pd.concat([rows.drop(photos.index), pd.DataFrame(crops)])[["id", "image", "label", "original"]]


def pairs_of(run: Path) -> list[set[str]]:
    dropped = pd.read_parquet(run / "stages/dedupe/dropped.parquet").dropna()
    return [{row.id, row.duplicate_of} for row in dropped.itertuples()]


def are_found(planted: pd.DataFrame, pairs: list[set[str]]) -> list[bool]:
    return [{row.id, row.original} in pairs for row in planted.itertuples()]
