"""A model for use without its run: as one ONNX graph, or as a folder for the Hugging Face hub."""

import io
import json
import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...data.errors import CaproError
from ...data.markdown import as_text, table
from ...data.privacy import public
from ...data.written import MODEL_CARD_TITLE
from ...pipeline.display.activity import working
from ...pipeline.encoders.hub import OWN_CONFIG, OWN_WEIGHTS
from ...pipeline.files import write_json
from ...pipeline.folders import check_free, whole_folder
from . import notice, onnx_export
from .classifier import Classifier
from .folder import BASES, MEANINGS, Card, ModelFolder

_LEAST_AGREEMENT, _MADE_UP = 0.8, 8
_USAGE = {
    "onnx": "`model.onnx` takes `pixels` (N x 3 x H x W, float32) and gives `scores` and `known`. "
    "`model.json` has the classes, the threshold and the preprocessing. "
    "`python example.py PHOTO` needs only onnxruntime and Pillow.\n\n"
    "**ONNX Runtime sends telemetry, on phones too.** To stop it, set `ORT_DISABLE_TELEMETRY=1` in the "
    "environment before the library is loaded, as `example.py` does.\n\n"
    f"The graph has IR version {onnx_export.IR_VERSION} and opset {onnx_export.OPSET}. "
    "capro's exports of MobileNetV3, SigLIP 2 and DINOv2 were tried in ONNX Runtime 1.17 and 1.32. The first "
    "two also run in OpenCV 4.11 and 5.1, but DINOv2 crashes both. "
    "Compare any other runtime or encoder with `example.py` before you ship it.",
    "hub": '```python\nimport capro\n\nprint(capro.Classifier("THIS_FOLDER").predict(["photo.jpg"]))\n```',
}
_HUB_HEADER = "---\nlibrary_name: capro\npipeline_tag: image-classification\n---"


log = logging.getLogger(__name__)


def export(folder: Path, to: Path, form: str, int8: bool, images: Sequence[bytes]) -> Path:
    """It is checked on the `images`, or without any on made-up pictures."""
    to = to.expanduser().resolve()
    if form not in _USAGE:
        raise CaproError(f"The format '{form}' is not one of {', '.join(_USAGE)}.")
    if int8 and form != "onnx":
        raise CaproError("Only the format onnx can be quantized to int8.")
    check_free(to)
    with working("exporting the model"), whole_folder(to) as written:
        model = Classifier(folder)
        if form == "onnx":
            onnx_export.write(model, written, int8)
        else:
            _write_hub(model, folder, written)
        check = _checked(model, written, form, images) if model.backbone else ""
        terms = notice.in_folder(folder) if model.backbone else ""
        if terms:
            (written / notice.NOTICE).write_text(terms, encoding="utf-8")
        (written / "README.md").write_text(_model_card(model, form, check, terms), encoding="utf-8")
    log.info(check)
    return to


def _checked(model: Classifier, written: Path, form: str, images: Sequence[bytes]) -> str:
    files = images or list(_made_up_pictures())
    expected = model.answer(*_scores(model, files)[:2])
    scores, known, seconds = (
        onnx_export.answers(written, files) if form == "onnx" else _scores(Classifier(written), files)
    )
    same = (model.answer(scores, known).chosen == expected.chosen).all(axis=1)
    agreement = f"{same.sum()} of {len(files)} {'images of the run' if images else 'made-up pictures'}"
    if same.mean() < _LEAST_AGREEMENT:
        raise CaproError(
            f"The export gives the model's answer on only {agreement}, so it was not written.\n"
            "Try it without int8, or use the format hub."
        )
    size = sum(file.stat().st_size for file in written.iterdir() if file.suffix in (".onnx", ".safetensors"))
    facts = {
        "images": len(files),
        "agreement": float(same.mean()),
        "megabytes": size / 1e6,
        "milliseconds": 1000 * seconds,
    }
    write_json(written / "check.json", facts | {"made_up": not images})
    return (
        f"The export gives the torch model's answer on {agreement}, with scores at most "
        f"{np.abs(scores - expected.scores).max():.3f} apart. It has {size / 1e6:.1f} MB, and took "
        f"{1000 * seconds:.0f} ms an image on the CPU that exported it."
    )


def _scores(model: Classifier, files: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, float]:
    started, found = time.perf_counter(), model.predict(files)
    return np.stack(found["scores"]), found["known"].to_numpy(), (time.perf_counter() - started) / len(files)


def _made_up_pictures() -> Iterator[bytes]:
    for cells in np.random.default_rng(0).integers(0, 256, (_MADE_UP, 9, 12, 3), dtype=np.uint8):
        Image.fromarray(cells).resize((320, 240)).save(file := io.BytesIO(), "PNG")
        yield file.getvalue()


def _public_card(model: Classifier) -> dict[str, Any]:
    card = model.card.model_dump(mode="json", exclude={"val"})
    card["encoders_compared"] = {public(name): figure for name, figure in card["encoders_compared"].items()}
    return public(card)


def _write_hub(model: Classifier, folder: Path, to: Path) -> None:
    card = _public_card(model)
    for spec, name in zip(card["classes"], model.classes, strict=True):
        spec["name"] = name  # The model answers with it, even if it looks like a path.
    write_json(to / "model.json", card)
    shutil.copyfile(ModelFolder(folder).weights, ModelFolder(to).weights)
    if ModelFolder(folder).fingerprints.exists():
        shutil.copyfile(ModelFolder(folder).fingerprints, ModelFolder(to).fingerprints)
    if model.backbone is not None:
        shutil.copyfile(folder / OWN_WEIGHTS, to / OWN_WEIGHTS)
        write_json(to / OWN_CONFIG, public(json.loads((folder / OWN_CONFIG).read_text(encoding="utf-8"))))


def _model_card(model: Classifier, form: str, check: str, terms: str) -> str:
    card = model.card
    basis, measured = card.best_figures or ("", {})

    def shown(name: str) -> str:
        reach = (
            f" ({measured[f'{name}_low']:.3f} to {measured[f'{name}_high']:.3f})"
            if f"{name}_low" in measured
            else ""
        )
        return f"{measured[name]:.3f}{reach}"

    figures = [[name, shown(name), MEANINGS[name]] for name in measured if name in MEANINGS]
    labels = "cleaned web labels" if card.settings["use_verdicts"] else "web labels"
    paragraphs = [
        _HUB_HEADER if form == "hub" else "",
        MODEL_CARD_TITLE,
        f"It learned from {labels}. An image of none of its classes gets no label. "
        "It inherits the biases of the web search behind its data.",
        "## Use",
        _USAGE[form],
        check,
        "## Figures",
        f"They come from {BASES[basis]}."
        if figures
        else "It was not measured on images that it had not seen.",
        table(["metric", "value", "meaning"], figures) if figures else "",
        as_text(" ".join(Card(**_public_card(model)).sentences())),
        notice.summary(terms),
        "## Classes",
        table(["number", "class"], [[str(number), name] for number, name in enumerate(model.classes)]),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
