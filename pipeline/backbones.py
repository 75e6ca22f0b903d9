"""Image encoders from timm, transformers or a model trained here, behind one interface."""

import inspect
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ..data.errors import CaproError
from .files import atomic, write_json
from .hub import OWN_CONFIG, OWN_WEIGHTS, ModelRef, find_model

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Blueprint:
    """All that is needed to build an encoder again without the network, but its weights."""

    library: Literal["timm", "transformers"]
    config: dict[str, Any]
    size: int
    mean: tuple[float, ...] = _IMAGENET_MEAN
    std: tuple[float, ...] = _IMAGENET_STD
    pooled: bool = True
    """Whether a transformers model has a trained pooler. If not, its first token serves."""


@dataclass(frozen=True)
class Transform:
    """From an RGB picture to what an encoder takes: its central square, resized and normalised."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, image: Image.Image) -> Tensor:
        return self.normalise(ImageOps.fit(image, (self.size, self.size), Image.Resampling.BICUBIC))

    def normalise(self, image: Image.Image) -> Tensor:
        mean, std = np.array([self.mean, self.std], np.float32) * 255
        return torch.from_numpy((np.asarray(image, np.float32) - mean) / std).permute(2, 0, 1)


class Backbone(nn.Module):
    """Maps a batch of transformed images to one vector each."""

    def __init__(self, blueprint: Blueprint, network: nn.Module) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.network = network
        self.transform = Transform(blueprint.size, tuple(blueprint.mean), tuple(blueprint.std))
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}
        with torch.no_grad():
            self.width: int = self.eval()(torch.zeros(1, 3, blueprint.size, blueprint.size)).shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        return self._pooled(pixels).clone()  # As a view of one token, it would keep all the tokens in memory.

    def _pooled(self, pixels: Tensor) -> Tensor:
        if self.blueprint.library == "timm":
            return self.network(pixels)
        output = self.network(pixel_values=pixels, **self.options)
        pooled = output.get("pooler_output") if self.blueprint.pooled else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

    def save(self, folder: Path) -> None:
        save_tensors(folder / OWN_WEIGHTS, self.network.state_dict())
        write_json(folder / OWN_CONFIG, asdict(self.blueprint))


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    with atomic(path) as partial:
        partial.write_bytes(save(copies, metadata))


def load_backbone(model: str | ModelRef, size: int | None = None, pretrained: bool = True) -> Backbone:
    """An encoder in evaluation mode, for images of `size` pixels a side (by default, its own)."""
    name = model if isinstance(model, str) else model.name
    try:
        if (Path(name) / OWN_CONFIG).exists():
            return _own(Path(name), size, pretrained)
        if not pretrained and "/" not in name and not Path(name).is_dir():
            blueprint = Blueprint("timm", {"architecture": name.partition(".")[0]}, size or 224)
            return Backbone(blueprint, _build(blueprint))
        ref = find_model(model) if isinstance(model, str) else model
        config = ref.read_json("config.json")
        if not config:
            raise CaproError(f"{name} holds no config.json. Give the folder of a timm or transformers model.")
        return (_from_timm if "architecture" in config else _from_transformers)(ref, config, size, pretrained)
    except (CaproError, MemoryError):
        raise
    except Exception as error:  # What a model raises on the wrong input or files is its own choice.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise CaproError(
            f"'{name}' cannot encode images{f' of {size} pixels' if size else ''}: {cause}\n"
            "Name a timm or transformers image model, and a size that it takes."
        ) from None


def _own(folder: Path, size: int | None, pretrained: bool) -> Backbone:
    blueprint = Blueprint(**json.loads((folder / OWN_CONFIG).read_text(encoding="utf-8")))
    network = _build(blueprint)
    if pretrained:
        network.load_state_dict(load_file(folder / OWN_WEIGHTS))
    return Backbone(replace(blueprint, size=size or blueprint.size), network)


def _build(blueprint: Blueprint) -> nn.Module:
    config = dict(blueprint.config)
    if blueprint.library == "timm":
        return _timm_network(config["architecture"], blueprint.size, **config.get("model_args", {}))
    from transformers import AutoConfig, AutoModel

    return _vision_part(AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32))


def _timm_network(source: str, size: int, **options: Any) -> nn.Module:
    import timm

    options["num_classes"] = 0
    try:
        return timm.create_model(source, **options | {"img_size": size})
    except TypeError:  # A convolutional network takes any size, and has no such argument.
        return timm.create_model(source, **options)


def _from_timm(ref: ModelRef, config: dict[str, Any], size: int | None, pretrained: bool) -> Backbone:
    inputs = config.get("pretrained_cfg", config)
    blueprint = Blueprint(
        "timm",
        {"architecture": config["architecture"], "model_args": config.get("model_args", {})},
        size or inputs.get("input_size", [224])[-1],
        tuple(inputs.get("mean", _IMAGENET_MEAN)),
        tuple(inputs.get("std", _IMAGENET_STD)),
    )
    source = f"local-dir:{ref.name}" if ref.is_folder else f"hf-hub:{ref.name}@{ref.revision}"
    return Backbone(blueprint, _timm_network(source, blueprint.size, pretrained=pretrained))


def _from_transformers(ref: ModelRef, config: dict[str, Any], size: int | None, pretrained: bool) -> Backbone:
    from transformers import AutoModel

    inputs = ref.read_json("preprocessor_config.json")
    own_size = inputs.get("crop_size") or inputs.get("size") or config.get("image_size", 224)
    blueprint = Blueprint(
        "transformers",
        config,
        size or (min(own_size.values()) if isinstance(own_size, dict) else own_size),
        tuple(inputs.get("image_mean", _IMAGENET_MEAN)),
        tuple(inputs.get("image_std", _IMAGENET_STD)),
    )
    if not pretrained:
        return Backbone(blueprint, _build(blueprint))
    network, loading = AutoModel.from_pretrained(
        ref.name, revision=ref.hub_revision, dtype=torch.float32, output_loading_info=True
    )
    pooled = not any("pooler" in key for key in loading["missing_keys"])
    return Backbone(replace(blueprint, pooled=pooled), _vision_part(network))


def _vision_part(network: nn.Module) -> nn.Module:
    """Of an image-and-text model such as CLIP or SigLIP, the image tower."""
    return getattr(network, "vision_model", network)
