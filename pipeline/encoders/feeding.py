"""From a picture to the numbers that an encoder takes, as the library that owns the encoder makes them."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ...data.errors import CaproError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Transform:
    """From an RGB picture to a 3 x H x W tensor: its central square or all of it, resized and normalised."""

    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stretches: bool = field(default=False, kw_only=True)

    @property
    def decode_size(self) -> int:
        """The least side to which a large JPEG may be shrunk while it is decoded."""
        return self.size

    @property
    def channels(self) -> tuple[int, ...]:
        """For each of the tensor's channels, the picture's that fills it."""
        return 0, 1, 2

    def __call__(self, image: Image.Image) -> Tensor:
        return self.normalise(self.view(image))

    def view(self, image: Image.Image) -> Image.Image:
        """What the encoder sees of a picture."""
        if self.stretches:
            return image.resize((self.size, self.size), Image.Resampling.BICUBIC)
        return ImageOps.fit(image, (self.size, self.size), Image.Resampling.BICUBIC)

    def normalise_batch(self, pixels: Tensor) -> Tensor:
        """From B x 3 x H x W views in RGB, between 0 and 1, on any device."""
        pixels = pixels if self.channels == (0, 1, 2) else pixels.flip(1)
        mean, std = torch.tensor([self.mean, self.std]).to(pixels.device, non_blocking=True)[..., None, None]
        return (pixels - mean) / std

    def normalise(self, image: Image.Image) -> Tensor:
        """Only the colours, for a view that is cut to size already."""
        mean, std = np.array([self.mean, self.std], np.float32) * 255
        return torch.from_numpy((np.asarray(image, np.float32)[..., self.channels] - mean) / std).permute(
            2, 0, 1
        )


@dataclass(frozen=True)
class LibraryTransform(Transform):
    """The library's own processor. `size`, `mean` and `std` are read off what it does to plain colours."""

    process: Callable[[Image.Image], Tensor]

    @classmethod
    def of(cls, library: str, feeding: dict[str, Any]) -> "LibraryTransform":
        process = _timm_process(feeding) if library == "timm" else _TransformersProcess(feeding)
        black, white = (
            process(Image.new("RGB", (300, 200), "black")),
            process(Image.new("RGB", (200, 300), "white")),
        )
        if black.shape != white.shape or black.ndim != 3 or black.shape[1] != black.shape[2]:
            raise CaproError("its processor does not give squares of one size")
        std = 1 / (_centre(white) - _centre(black))
        return cls(black.shape[1], tuple((-_centre(black) * std).tolist()), tuple(std.tolist()), process)

    @property
    def decode_size(self) -> int:
        return 2 * self.size  # The library resizes to more than it then crops.

    @cached_property
    def channels(self) -> tuple[int, ...]:
        red = _centre(self.process(Image.new("RGB", (200, 200), "red"))) * self.std + self.mean
        return (0, 1, 2) if red.argmax() == 0 else (2, 1, 0)

    def __call__(self, image: Image.Image) -> Tensor:
        return self.process(image)

    def view(self, image: Image.Image) -> Image.Image:
        colours = self.process(image).permute(1, 2, 0).numpy() * self.std + self.mean
        return Image.fromarray((255 * colours[..., self.channels]).round().clip(0, 255).astype(np.uint8))


def timm_feeding(network: Any, size: int) -> dict[str, Any]:
    from timm.data import resolve_model_data_config

    return {**resolve_model_data_config(network), "input_size": [3, size, size]}


def transformers_feeding(processor: Any) -> dict[str, Any]:
    return dict(json.loads(processor.to_json_string()))


def resized(library: str, feeding: dict[str, Any], size: int | None) -> dict[str, Any]:
    """The same feeding with all its sizes in proportion, so that the pictures end `size` pixels wide."""
    if size is None:
        return feeding
    if library == "timm":
        return {**feeding, "input_size": [3, size, size]}
    scale, scaled = size / LibraryTransform.of(library, feeding).size, copy.deepcopy(feeding)
    for sides in filter(None, (scaled.get("size"), scaled.get("crop_size"))):
        sides.update({side: round(pixels * scale) for side, pixels in sides.items() if pixels})
    return scaled


class _TransformersProcess:
    def __init__(self, feeding: dict[str, Any]) -> None:
        import transformers

        self.processor = getattr(transformers, feeding["image_processor_type"]).from_dict(feeding)

    def __call__(self, image: Image.Image) -> Tensor:
        return self.processor(images=[image], return_tensors="pt")["pixel_values"][0].float()


def _timm_process(feeding: dict[str, Any]) -> Callable[[Image.Image], Tensor]:
    from timm.data import create_transform

    return create_transform(**feeding | {"input_size": tuple(feeding["input_size"])})


def _centre(pixels: Tensor) -> np.ndarray:
    return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].double().numpy()
