"""The parts of an ONNX export that need no trained model."""

import io
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from capro.data.images.decoding import decode
from capro.pipeline.encoders.feeding import LibraryTransform, Transform
from capro.train.model import onnx_example, onnx_export, onnx_rewrites
from helpers import picture

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 4), dtype=np.uint8)
COLOURS, GREY = Image.fromarray(NOISE[..., :3]), NOISE[..., 0]


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return {"exif": exif}


PICTURES = {
    "transparent": (Image.fromarray(NOISE), "PNG", {}),
    "transparent grey": (Image.fromarray(NOISE[..., :2]), "PNG", {}),
    "a transparent colour": (COLOURS.quantize(4), "GIF", {"transparency": 1}),
    "16 bits": (Image.fromarray(GREY * np.uint16(257)), "PNG", {}),
    "16 bits, transparent and turned": (
        Image.fromarray(GREY // 64 * np.uint16(9000)),
        "PNG",
        {"transparency": 9000} | turned(8),
    ),
    "8 bits in 16": (Image.fromarray(GREY.astype(np.uint16)), "PNG", {}),
    "floats": (Image.fromarray(GREY / np.float32(255)), "TIFF", {}),
    "signed": (Image.fromarray(GREY.astype(np.int32) - 99), "TIFF", {}),
    "CMYK": (COLOURS.convert("CMYK"), "JPEG", {}),
    "a turned TIFF": (COLOURS, "TIFF", turned(6)),
} | {f"orientation {number}": (COLOURS, "JPEG", turned(number)) for number in range(1, 9)}


@pytest.mark.parametrize("kind", PICTURES)
def test_the_example_decodes_as_capro_does(kind):
    image, form, options = PICTURES[kind]
    image.save(file := io.BytesIO(), form, **options)
    found = onnx_example.decode(file, {"decode_size": 16})
    np.testing.assert_array_equal(found, decode(file.getvalue(), 16).image)


SQUARE = {"height": 32, "width": 32}
FEEDINGS = {
    "timm": ("timm", {"input_size": [3, 32, 32], "crop_pct": 0.875, "interpolation": "bicubic"}),
    "siglip": (
        "transformers",
        {"image_processor_type": "SiglipImageProcessor", "size": SQUARE, "resample": 2},
    ),
    "bit": (
        "transformers",
        {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 39}, "crop_size": SQUARE},
    ),
}


@pytest.mark.parametrize("kind", ["square", "whole", *FEEDINGS])
def test_the_example_prepares_a_picture_as_the_model_does(kind):
    transform = Transform(32, (0.5,) * 3, (0.5,) * 3, stretches=kind == "whole")
    if kind in FEEDINGS:
        transform = LibraryTransform.of(*FEEDINGS[kind])
    facts = onnx_export._preprocessing(transform)
    assert facts["keeps_aspect"] == (kind not in ("whole", "siglip"))
    for photo in (COLOURS, picture(0, (150, 50)), picture(1, (47, 101))):
        assert onnx_example.preprocess(photo, facts)[0] == pytest.approx(transform(photo).numpy(), abs=0.04)


def test_rewrites_keep_the_values_and_leave_embeddings_exact():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 18]>
        graph (float[N, 64] x) => (float[N, 64] y, int64[1] width) <int64[2] sizes = {64, 64}> {
            first, second = Split(both, sizes)
            placed = Add(x, positions)
            product = MatMul(placed, second)
            y = HardSigmoid(product)
            width = Shape<start = -1>(y)
        }"""
    )
    random = np.random.default_rng(0)
    for name, rows in {"both": 128, "positions": 16}.items():
        values = random.normal(0, 0.1, (rows, 64)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    inputs = {"x": random.normal(size=(16, 64)).astype(np.float32)}
    expected, _ = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)

    onnx_rewrites.avoid_opencv_faults(model)
    onnx_rewrites.quantize(model.graph)
    found, width = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    assert found == pytest.approx(expected, abs=0.01) and width.tolist() == [64]
    stored = {tensor.name for tensor in model.graph.initializer}
    assert stored == {"positions", "second.int8", "second.scale", "second.zero"}


@pytest.mark.parametrize("code", ["import capro", f"import runpy; runpy.run_path({onnx_example.__file__!r})"])
def test_telemetry_is_off_before_onnxruntime_is_imported(code):
    watch = (
        "import os, sys; sys.addaudithook(lambda event, given: event == 'import' "
        "and given[0] == 'onnxruntime' and print(os.getenv('ORT_DISABLE_TELEMETRY')))"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    program = [sys.executable, "-c", f"{watch}; {code}; import onnxruntime"]
    assert subprocess.check_output(program, env=environment, text=True) == "1\n"
