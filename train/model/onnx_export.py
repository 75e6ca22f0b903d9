"""A model as one ONNX graph, with all that is needed to feed it and to read its answers."""

import json
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ...data.images.decoding import decode
from ...pipeline.encoders.feeding import Transform
from ...pipeline.files import write_json
from .classifier import Classifier

_FEWEST_QUANTIZED = 1024
"""Smaller tensors stay exact, as depthwise filters do. They weigh little."""

_EXAMPLE = """\
import json, pathlib, sys, numpy as np, onnxruntime as ort; from PIL import Image, ImageOps
here = pathlib.Path(__file__).parent; info = json.loads((here / "model.json").read_text())
image = ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGBA"); whole = np.array(image.size)
image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
part = info["crop"] * (whole.min() if info["keeps_aspect"] else whole)
image = image.resize([info["size"]] * 2, info["resample"], [*(whole - part) / 2, *(whole + part) / 2])
pixels = ((np.array(image)[..., info["order"]] / 255 - info["mean"]) / info["std"]).transpose(2, 0, 1)
[scores], [known] = ort.InferenceSession(here / "model.onnx").run(None, {"pixels": np.float32([pixels])})
sure = (scores if info["multi_label"] else np.where(scores == scores.max(), known, -2)) >= info["threshold"]
print([name for name, is_sure in zip(info["classes"], sure) if is_sure] or "none of these")
"""


class _Graph(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        assert self.model.backbone is not None
        return self.model.judge(self.model.backbone(pixels))


def write(model: Classifier, to: Path, int8: bool) -> None:
    import onnx
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    transform = model.transform
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(model).eval(),
            (torch.zeros(2, 3, transform.size, transform.size),),
            input_names=["pixels"],
            output_names=["scores", "known"],
            dynamic_shapes=[{0: torch.export.Dim("batch")}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Each node has a stack trace, with this machine's paths.
    proto = program.model_proto
    if int8:
        _quantize(proto.graph)
    facts = {"classes": model.classes, "multi_label": model.card.multi_label, "threshold": model.threshold}
    facts |= _preprocessing(transform)
    onnx.helper.set_model_props(proto, {"capro": json.dumps(facts)})
    onnx.save(proto, to / "model.onnx")
    write_json(to / "model.json", facts)
    (to / "example.py").write_text(_EXAMPLE, encoding="utf-8")


def answers(folder: Path, files: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, float]:
    """The scores and `known` of each image, fed by `model.json` alone, and the median seconds of a pass."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session, facts = (
        onnxruntime.InferenceSession(folder / "model.onnx"),
        json.loads((folder / "model.json").read_bytes()),
    )
    found, seconds = [], []
    for data in files:
        pixels, started = _pixels(decode(data).image, facts), time.perf_counter()
        found.append(session.run(["scores", "known"], {"pixels": pixels}))
        seconds.append(time.perf_counter() - started)
    scores, known = map(np.concatenate, zip(*found, strict=True))
    return scores, known, float(np.median(seconds))


def _pixels(image: Image.Image, facts: dict[str, Any]) -> np.ndarray:
    whole = np.array(image.size)
    part = facts["crop"] * (whole.min() if facts["keeps_aspect"] else whole)
    (left, top), (right, bottom) = (whole - part) / 2, (whole + part) / 2
    image = image.resize((facts["size"],) * 2, facts["resample"], (left, top, right, bottom))
    colours = (np.array(image)[..., facts["order"]] / 255 - facts["mean"]) / facts["std"]
    return colours.transpose(2, 0, 1)[None].astype(np.float32)


def _quantize(graph: Any) -> None:
    """Store each large weight as int8, with a scale for each output channel. It is widened again on loading.

    Activations stay in float32, so it needs no calibration, and runs wherever the exact graph does.
    """
    from onnx import TensorProto, helper, numpy_helper

    by_columns = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for stored in list(graph.initializer):
        name, weight = stored.name, numpy_helper.to_array(stored)
        is_depthwise = weight.ndim == 4 and weight.shape[1] == 1
        if (
            weight.dtype != np.float32
            or weight.ndim not in (2, 4)
            or weight.size < _FEWEST_QUANTIZED
            or is_depthwise
        ):
            continue
        others = (0,) if name in by_columns else tuple(range(1, weight.ndim))
        scale = np.abs(weight).max(axis=others, keepdims=True).clip(1e-12) / np.float32(127)
        stored.CopyFrom(numpy_helper.from_array((weight / scale).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.whole", f"{name}.scale"], [name]))
        graph.node.insert(
            0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.whole"], to=TensorProto.FLOAT)
        )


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
    return {
        "size": transform.size,
        "keeps_aspect": bool(width < 0.75 * height),
        "crop": 1 if height > 0.995 else round(float(height), 3),
        "resample": Image.Resampling.BICUBIC.value,
        "order": list(transform.channels),
        "mean": list(transform.mean),
        "std": list(transform.std),
    }
