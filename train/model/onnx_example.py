"""Label a photo with the model in this folder: python example.py PHOTO

It needs only onnxruntime and Pillow.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is imported.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def decode(file: Path, info: dict[str, Any]) -> Image.Image:
    """The picture as the model saw it in training: upright, in 8-bit RGB, and white where transparent."""
    opened = Image.open(file)
    opened.draft(None, (info["decode_size"], info["decode_size"]))
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):
        image = to_8_bits(image)
    colours, white = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    white.paste(colours, mask=colours)
    return white


def to_8_bits(image: Image.Image) -> Image.Image:
    """Rescale deep grey from the smallest usual range that holds it, or else from its own."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low, high = min(float(values.min()), 0), float(values.max())
    usual = (1, 255, 65535) if image.mode == "F" else (255, 65535)
    if low == 0:
        high = next((top for top in usual if high <= top), high)
    grey = np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def square(image: Image.Image, info: dict[str, Any]) -> Image.Image:
    """What the model sees. If `keeps_aspect` is false and `crop` is 1, that is the whole picture."""
    size, whole = info["size"], np.array(image.size)
    sides = whole.min() if info["keeps_aspect"] else whole
    if info["resize_to"] is None:
        (left, top), (right, bottom) = (whole - info["crop"] * sides) / 2, (whole + info["crop"] * sides) / 2
        return image.resize((size, size), info["resample"], (left, top, right, bottom))
    resized = whole * info["resize_to"] // sides  # The encoder's library resizes first, and then crops.
    left, top = (np.rint if info["rounds_margin"] else np.floor)((resized - size) / 2).tolist()
    return image.resize(resized.tolist(), info["resample"]).crop((left, top, left + size, top + size))


def preprocess(image: Image.Image, info: dict[str, Any]) -> np.ndarray:
    colours = (np.array(square(image, info))[..., info["order"]] / 255 - info["mean"]) / info["std"]
    return colours.transpose(2, 0, 1)[None].astype(np.float32)


if __name__ == "__main__":
    here = Path(__file__).parent
    info = json.loads((here / "model.json").read_bytes())
    pixels = preprocess(decode(Path(sys.argv[1]), info), info)
    [scores], [known] = onnxruntime.InferenceSession(here / "model.onnx").run(None, {"pixels": pixels})
    if info["multi_label"]:
        chosen = np.flatnonzero(scores >= info["threshold"]).tolist()
    else:
        chosen = [scores.argmax()] if known >= info["threshold"] else []
    print([info["classes"][number] for number in chosen] or "none of these")
