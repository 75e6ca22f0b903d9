"""A model as one ONNX graph, with all that is needed to feed it and to read its answers."""

import json
import shutil
import time
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from PIL import Image
from torch import Tensor, nn

from ...data.images.decoding import decode
from ...pipeline.encoders.feeding import Transform
from ...pipeline.files import write_json
from . import onnx_example, onnx_rewrites
from .classifier import Classifier

OPSET, IR_VERSION = 18, 8
"""The lowest opset that torch's exporter implements, and the lowest IR version that has it."""


class _Graph(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        assert self.model.backbone is not None
        return self.model.judge(self.model.backbone(pixels))


def write(model: Classifier, to: Path, int8: bool) -> None:
    transform = model.transform
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(model).eval(),
            (torch.zeros(2, 3, transform.size, transform.size),),
            input_names=["pixels"],
            output_names=["scores", "known"],
            dynamic_shapes=[{0: torch.export.Dim("batch")}],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Each node has a stack trace, with this machine's paths.
    proto = program.model_proto
    proto.ir_version = IR_VERSION
    onnx_rewrites.avoid_opencv_faults(proto)
    if int8:
        onnx_rewrites.quantize(proto.graph)
    facts = {"classes": model.classes, "multi_label": model.card.multi_label, "threshold": model.threshold}
    facts |= _preprocessing(transform)
    onnx.helper.set_model_props(proto, {"capro": json.dumps(facts)})
    onnx.save(proto, to / "model.onnx")
    write_json(to / "model.json", facts)
    shutil.copyfile(onnx_example.__file__, to / "example.py")


def answers(folder: Path, files: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, float]:
    """The scores and `known` of each image, fed by `model.json` alone, and the median seconds of a pass."""
    onnxruntime.disable_telemetry_events()  # The caller may have imported it before capro.
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    facts = json.loads((folder / "model.json").read_bytes())
    found, seconds = [], []
    for data in files:
        pixels = onnx_example.preprocess(decode(data, facts["decode_size"]).image, facts)
        started = time.perf_counter()
        found.append(session.run(["scores", "known"], {"pixels": pixels}))
        seconds.append(time.perf_counter() - started)
    scores, known = map(np.concatenate, zip(*found, strict=True))
    return scores, known, float(np.median(seconds))


def _preprocessing(transform: Transform) -> dict[str, Any]:
    """What the transform does, in terms that need only Pillow.

    It is read off a wide picture whose red rises to the right and whose green rises downwards.
    """
    across, down = np.meshgrid(np.linspace(0, 255, 2048), np.linspace(0, 255, 1024))
    ramps = Image.fromarray(np.dstack([across, down, down]).round().astype(np.uint8))
    seen = transform(ramps).numpy().transpose(1, 2, 0) * transform.std + transform.mean
    steps = np.arange(transform.size) / transform.size
    width = np.polyfit(steps, seen[..., transform.channels.index(0)].mean(axis=0), 1)[0]
    height = np.polyfit(steps, seen[..., 1].mean(axis=1), 1)[0]
    facts = {
        "size": transform.size,
        "decode_size": transform.decode_size,
        "keeps_aspect": bool(width < 0.75 * height),
        "crop": 1 if height > 0.995 else round(float(height), 3),
        "order": list(transform.channels),
        "mean": list(transform.mean),
        "std": list(transform.std),
    }
    return facts | _resizing(transform, facts)


def _resizing(transform: Transform, facts: dict[str, Any]) -> dict[str, Any]:
    """The filter and the rounding with which the example comes nearest to the transform, on noise."""
    size, random = transform.size, np.random.default_rng(0)
    widths = range(3 * size, 3 * size + 12, 2)  # They leave margins of both odd and even widths.
    pictures = [Image.fromarray(random.integers(0, 256, (2 * size, width, 3), np.uint8)) for width in widths]
    views = [np.array(transform.view(picture), np.int16) for picture in pictures]

    def error(way: dict[str, Any]) -> float:
        found = [np.array(onnx_example.square(picture, facts | way)) for picture in pictures]
        return float(np.abs(np.subtract(found, views)).mean())

    side = round(size / facts["crop"])
    filters = (Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.LANCZOS)
    ways = product(filters, (None, side, side - 1, side + 1), (False, True))
    return min(
        (dict(zip(("resample", "resize_to", "rounds_margin"), way, strict=True)) for way in ways), key=error
    )
