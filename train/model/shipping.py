"""A model for use without its run: as one ONNX graph, or as a folder for the Hugging Face hub."""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ...data.errors import CaproError
from ...data.markdown import table
from ...data.privacy import public
from ...data.written import MODEL_CARD_TITLE
from ...pipeline.encoders.feeding import Transform
from ...pipeline.encoders.hub import OWN_CONFIG, OWN_WEIGHTS
from ...pipeline.files import write_json
from ...pipeline.folders import check_free, whole_folder
from .classifier import Classifier
from .folder import MEANINGS, ModelFolder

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
_USAGE = {
    "onnx": "`model.onnx` takes `pixels` (N x 3 x H x W, float32) and gives `scores` and `known`. "
    "`model.json` has the classes, the threshold and the preprocessing. "
    "`python example.py PHOTO` needs only onnxruntime and Pillow.",
    "hub": '```python\nimport capro\n\nprint(capro.Classifier("THIS_FOLDER").predict(["photo.jpg"]))\n```',
}
_HUB_HEADER = "---\nlibrary_name: capro\npipeline_tag: image-classification\n---"


def export(folder: Path, to: Path, form: str) -> Path:
    to = to.expanduser().resolve()
    if form not in _USAGE:
        raise CaproError(f"The format '{form}' is not one of {', '.join(_USAGE)}.")
    check_free(to)
    model = Classifier(folder)
    with whole_folder(to) as written:
        if form == "onnx":
            _write_onnx(model, written)
        else:
            _write_hub(model, folder, written)
        (written / "README.md").write_text(_model_card(model, form), encoding="utf-8")
    return to


def _write_hub(model: Classifier, folder: Path, to: Path) -> None:
    card = public(model.card.model_dump(mode="json"))
    for spec, name in zip(card["classes"], model.classes, strict=True):
        spec["name"] = name  # The model answers with it, even if it looks like a path.
    write_json(to / "model.json", card)
    shutil.copyfile(ModelFolder(folder).weights, ModelFolder(to).weights)
    if model.backbone is not None:
        shutil.copyfile(folder / OWN_WEIGHTS, to / OWN_WEIGHTS)
        write_json(to / OWN_CONFIG, public(json.loads((folder / OWN_CONFIG).read_text(encoding="utf-8"))))


class _Graph(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        assert self.model.backbone is not None
        return self.model.judge(self.model.backbone(pixels))


def _write_onnx(model: Classifier, to: Path) -> None:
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
    program.save(to / "model.onnx", external_data=False)
    facts = {"classes": model.classes, "multi_label": model.card.multi_label, "threshold": model.threshold}
    write_json(to / "model.json", facts | _preprocessing(transform))
    (to / "example.py").write_text(_EXAMPLE, encoding="utf-8")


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


def _model_card(model: Classifier, form: str) -> str:
    card = model.card
    source = (
        "the human labels of a validation set" if card.validation else "held-out web labels, which flatter it"
    )
    figures = [
        [name, f"{value:.3f}", MEANINGS[name]] for name, value in (card.validation or card.held_out).items()
    ]
    labels = "cleaned web labels" if card.settings["use_verdicts"] else "web labels"
    paragraphs = [
        _HUB_HEADER if form == "hub" else "",
        MODEL_CARD_TITLE,
        f"It learned from {labels}. An image of none of its classes gets no label. "
        "It inherits the biases of the web search behind its data.",
        "## Use",
        _USAGE[form],
        "## Figures",
        f"They come from {source}." if figures else "It was not measured on images that it had not seen.",
        table(["metric", "value", "meaning"], figures) if figures else "",
        "## Classes",
        table(["number", "class"], [[str(number), name] for number, name in enumerate(model.classes)]),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
