"""Image encoders from timm, transformers or a model trained here, behind one interface."""

import inspect
import json
import logging
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ...data.errors import CaproError, some
from ..files import atomic, write_json
from . import feeding
from .feeding import IMAGENET_MEAN, IMAGENET_STD, LibraryTransform, Transform
from .hub import OWN_CONFIG, OWN_WEIGHTS, ModelRef, View, find_model, takes_central_square

_NEVER_USED = ("pooler.", "mask_token")
"""Weights that a checkpoint may lack. Without a pooler, a token serves."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build an encoder again without the network, but its weights."""

    library: Literal["timm", "transformers"]
    config: dict[str, Any]
    size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    pooled: bool = True
    """Whether a transformers model has a trained pooler."""
    feeding: dict[str, Any] | None = None
    """The library's own preprocessing. Without it, a picture's central square is normalised as above."""
    stretches: bool = False
    """Whether the whole picture, stretched to a square, takes the place of its central square."""


class Backbone(nn.Module):
    """Maps a batch of transformed images to one vector each."""

    def __init__(self, blueprint: Blueprint, network: nn.Module) -> None:
        super().__init__()
        self.blueprint, self.network = blueprint, network
        self.source: ModelRef | None = None
        """Where its pretrained weights were loaded from."""
        self.transform = Transform(
            blueprint.size, tuple(blueprint.mean), tuple(blueprint.std), stretches=blueprint.stretches
        )
        if blueprint.feeding:
            self.transform = LibraryTransform.of(blueprint.library, blueprint.feeding)
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}
        has_class_token = any(
            "cls_token" in name or "class_embedding" in name for name, _ in network.named_parameters()
        )
        self.by_first_token = has_class_token or not blueprint.feeding
        with torch.no_grad():
            self.width: int = self.eval()(torch.zeros(1, 3, self.transform.size, self.transform.size)).shape[
                1
            ]

    def forward(self, pixels: Tensor) -> Tensor:
        return self._pooled(pixels).clone()  # As a view of one token, it would keep all the tokens in memory.

    def _pooled(self, pixels: Tensor) -> Tensor:
        """By the model's own pooler, or else its class token, or else the mean of its tokens."""
        if self.blueprint.library == "timm":
            return self.network(pixels)
        output = self.network(pixel_values=pixels, **self.options)
        if self.blueprint.pooled and (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden[:, 0] if self.by_first_token else hidden.mean(1)

    def save(self, folder: Path) -> None:
        save_tensors(folder / OWN_WEIGHTS, self.network.state_dict())
        write_json(folder / OWN_CONFIG, asdict(self.blueprint))


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    with atomic(path) as partial:
        partial.write_bytes(save(copies, metadata))


def load_backbone(
    model: str | ModelRef, size: int | None = None, pretrained: bool = True, view: View = "library"
) -> Backbone:
    """An encoder in evaluation mode, for images of `size` pixels a side (by default, its own)."""
    name = model if isinstance(model, str) else model.name
    try:
        if (Path(name) / OWN_CONFIG).exists():
            backbone = _own(Path(name), size, pretrained)
            backbone.source = ModelRef(name, "") if pretrained else None
            return backbone
        if not pretrained and "/" not in name and not Path(name).is_dir():
            blueprint = Blueprint("timm", {"architecture": name.partition(".")[0]}, size or 224)
            return Backbone(blueprint, _build(blueprint))
        ref = find_model(model) if isinstance(model, str) else model
        config = ref.read_json("config.json")
        if not config:
            raise CaproError("it holds no config.json")
        load = _from_timm if "architecture" in config else _from_transformers
        view = "square" if view == "library" and takes_central_square(ref.name) else view
        backbone = load(ref, config, size, pretrained, view)
        backbone.source = ref if pretrained else None
        return backbone
    except MemoryError:
        raise
    except Exception as error:  # What a model raises on the wrong input or files is its own choice.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise CaproError(
            f"'{name}' cannot encode images{f' of {size} pixels' if size else ''}: {cause}\n"
            "Name a timm or transformers image model, and a size that it takes."
        ) from None


def refuse_missing(missing: Iterable[str]) -> None:
    """The library would leave them random."""
    if needed := sorted(key for key in missing if not any(word in key for word in _NEVER_USED)):
        raise CaproError(f"its checkpoint lacks the weights {some(needed, 2)}")


def _own(folder: Path, size: int | None, pretrained: bool) -> Backbone:
    blueprint = Blueprint(**json.loads((folder / OWN_CONFIG).read_text(encoding="utf-8")))
    network: Any = _build(blueprint, is_blank=pretrained)
    if pretrained:
        network.load_state_dict(load_file(folder / OWN_WEIGHTS))
    if size in (None, blueprint.size):
        return Backbone(blueprint, network)
    if hasattr(network, "set_input_size"):
        network.set_input_size(img_size=(size, size))
    fed = blueprint.feeding and feeding.resized(blueprint.library, blueprint.feeding, size)
    return Backbone(replace(blueprint, size=size or blueprint.size, feeding=fed), network)


def _build(blueprint: Blueprint, is_blank: bool = False) -> nn.Module:
    """A blank network is about to be given its weights. Drawing random ones would take seconds."""
    config = dict(blueprint.config)
    if blueprint.library == "timm":
        return _timm_network(config["architecture"], blueprint.size, **config.get("model_args", {}))
    from transformers import AutoConfig, AutoModel
    from transformers.initialization import no_init_weights

    with no_init_weights() if is_blank else nullcontext():
        return _vision_part(AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32))


def _timm_network(source: str, size: int, **options: Any) -> nn.Module:
    import timm

    options["num_classes"] = 0
    try:
        return timm.create_model(source, **options | {"img_size": size})
    except TypeError:  # A convolutional network takes any size, and has no such argument.
        return timm.create_model(source, **options)


def _from_timm(
    ref: ModelRef, config: dict[str, Any], size: int | None, pretrained: bool, view: View
) -> Backbone:
    inputs = config.get("pretrained_cfg", config)
    size = size or inputs.get("input_size", [224])[-1]
    source = f"local-dir:{ref.name}" if ref.is_folder else f"hf-hub:{ref.name}@{ref.revision}"
    network = _timm_network(source, size, pretrained=pretrained)
    blueprint = Blueprint(
        "timm",
        {"architecture": config["architecture"], "model_args": config.get("model_args", {})},
        size,
        tuple(inputs.get("mean", IMAGENET_MEAN)),
        tuple(inputs.get("std", IMAGENET_STD)),
        feeding=feeding.timm_feeding(network, size) if view == "library" else None,
        stretches=view == "whole",
    )
    return Backbone(blueprint, network)


def _from_transformers(
    ref: ModelRef, config: dict[str, Any], size: int | None, pretrained: bool, view: View
) -> Backbone:
    from transformers import AutoModel

    unmasked = {"mask_ratio": 0.0} if "mask_ratio" in config else {}  # ViT-MAE hides patches at random.
    blueprint = _transformers_blueprint(ref, config | unmasked, size, view)
    if not pretrained:
        return Backbone(blueprint, _build(blueprint))
    network, loading = AutoModel.from_pretrained(
        ref.name, revision=ref.hub_revision, dtype=torch.float32, output_loading_info=True, **unmasked
    )
    has_towers = _vision_part(network) is not network
    missing = [key for key in loading["missing_keys"] if not has_towers or key.startswith("vision_model.")]
    refuse_missing(missing)
    backbone = Backbone(
        replace(blueprint, pooled=not any("pooler" in key for key in missing)), _vision_part(network)
    )
    if view == "library" and not blueprint.feeding:
        log.warning(f"{ref.name} does not say how its images are prepared, so ImageNet's way is assumed.")
    return backbone


def _transformers_blueprint(ref: ModelRef, config: dict[str, Any], size: int | None, view: View) -> Blueprint:
    from transformers import AutoImageProcessor

    inputs = ref.read_json("preprocessor_config.json")
    if view == "library" and (inputs or ref.read_json("processor_config.json")):
        processor = AutoImageProcessor.from_pretrained(ref.name, revision=ref.hub_revision)
        fed = feeding.resized("transformers", feeding.transformers_feeding(processor), size)
        return Blueprint("transformers", config, LibraryTransform.of("transformers", fed).size, feeding=fed)
    own_size = inputs.get("crop_size") or inputs.get("size") or config.get("image_size", 224)
    return Blueprint(
        "transformers",
        config,
        size or (min(own_size.values()) if isinstance(own_size, dict) else own_size),
        tuple(inputs.get("image_mean", IMAGENET_MEAN)),
        tuple(inputs.get("image_std", IMAGENET_STD)),
        stretches=view == "whole",
    )


def _vision_part(network: nn.Module) -> nn.Module:
    """Of an image-and-text model such as CLIP or SigLIP, the image tower."""
    return getattr(network, "vision_model", network)
