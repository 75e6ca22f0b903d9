"""How often the phone model finds a dog in the middle, and at the side, of a picture of 3:1."""

import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image, ImageOps

import capro

BENCHMARKS = Path(__file__).resolve().parents[2] / "shared" / "benchmarks"
SIDE, TRAINED_ON, TESTED_ON = 256, 25, 8
QUICK = {"images.model": "timm/resnet18.a1_in1k", "images.size": 64, "sight.model": "none"}


def wide(subject: Image.Image, background: Path, third: int) -> Image.Image:
    picture = ImageOps.fit(Image.open(background).convert("RGB"), (3 * SIDE, SIDE))
    picture.paste(ImageOps.fit(subject, (SIDE, SIDE)), (third * SIDE, 0))
    return picture


def main() -> None:
    breeds = BENCHMARKS / "breeds"
    train = pd.read_csv(breeds / "truth.csv").query("shows == 'right'").groupby("label").head(TRAINED_ON)
    train = train[["label"]].assign(image=[str(breeds / f"images/{id_}.jpg") for id_ in train["id"]])
    with tempfile.TemporaryDirectory() as run:
        capro.clean(
            train, run=run, classes=breeds / "classes.csv", settings=QUICK | {"runtime.prefect": False}
        )
        own_labels = {"train.teacher": False, "train.use_verdicts": False}
        model = capro.Classifier(capro.fit(run, config="phone", settings=own_labels))

    test = pd.read_csv(breeds / "test.csv").dropna().groupby("label").head(TESTED_ON)
    photos = [Image.open(breeds / file).convert("RGB") for file in test["image"]]
    pairs = list(zip(photos, sorted((BENCHMARKS / "clouds/images").iterdir()), strict=False))
    for place, pictures in {
        "the photo as it is": photos,
        "in the middle": [wide(photo, background, 1) for photo, background in pairs],
        "at the side": [wide(photo, background, 0) for photo, background in pairs],
    }.items():
        rows = list(zip(model.predict(pictures).itertuples(), test["label"], strict=True))
        best = sum(model.classes[row.scores.argmax()] == label for row, label in rows)
        labelled = sum(list(row.labels) == [label] for row, label in rows)
        print(f"{place}: of {len(rows)}, {best} score highest for their breed, and {labelled} get its label")


if __name__ == "__main__":
    main()
