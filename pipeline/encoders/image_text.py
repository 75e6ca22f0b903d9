"""A SigLIP- or CLIP-style model, which puts images and texts into one space."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...data.batching import batched
from ...data.errors import CaproError
from ..devices import TURN
from .backbones import refuse_missing
from .hub import ModelRef
from .number_format import fastest_format
from .passes import Passes

_TEXT_BATCH = 64


class ImageTextEncoder:
    """Both kinds of vector have length 1. `scale` times their cosine is the model's logit, less a constant.

    `size` is the side at which images are encoded, or None for the model's own.
    """

    def __init__(self, model: ModelRef, size: int | None, device: str, half_precision: bool = True) -> None:
        from transformers import AutoModel, AutoProcessor

        self.device = torch.device(device)
        self.size = size
        self._passes = Passes(self.device)
        self._tokenizing = threading.Lock()
        try:
            self.processor = AutoProcessor.from_pretrained(model.name, revision=model.hub_revision)
            network, loading = AutoModel.from_pretrained(
                model.name, revision=model.hub_revision, output_loading_info=True
            )
            refuse_missing(loading["missing_keys"])
            self.scale = float(network.logit_scale.detach().exp())
            with TURN:
                self.network = network.to(self.device, fastest_format(self.device, half_precision)).eval()
            self.encode_images([Image.new("RGB", (32, 32))])
        except MemoryError:
            raise
        except Exception as error:  # What a model raises on the wrong input or files is its own choice.
            cause = str(error).strip().partition("\n")[0][:200]
            raise CaproError(
                f"'{model.name}' cannot compare images with texts: {cause}\n"
                "Set sight.model to a SigLIP- or CLIP-style model, or to none."
            ) from None

    @property
    def side(self) -> int:
        return self.size or int(self.network.config.vision_config.image_size)

    def encode_images(self, images: Sequence[Image.Image]) -> np.ndarray:
        return self._unit_vectors(self._image_features, self.pixels(images), len(images))

    def pixels(self, images: Sequence[Image.Image]) -> Mapping[str, torch.Tensor]:
        inputs = self.processor.image_processor(images=list(images), return_tensors="pt", **self._sizes())
        return inputs.to(dtype=self.network.dtype)

    def seconds_per_image(self) -> float:
        """On all the cores of a CPU, from one core's own time, which other work does not lengthen."""
        cores = torch.get_num_threads()
        pixels = torch.zeros(2, 3, self.side, self.side, dtype=self.network.dtype)
        started = time.thread_time()
        self._passes.on_one_core(lambda _: self._image_features(pixel_values=pixels).pooler_output, slice(2))
        return (time.thread_time() - started) / len(pixels) / cores

    def _image_features(self, **inputs: torch.Tensor) -> Any:
        options = {"interpolate_pos_encoding": True} if self.size else {}
        return self.network.get_image_features(**inputs, **options)

    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        # SigLIP pools its last token, and was trained on texts that were padded to the full length.
        # SigLIP 2 knows only lower case, and its tokenizer does not see to that as the others do.
        length = self.network.config.text_config.max_position_embeddings
        parts = []
        for batch in batched([text.lower() for text in texts], _TEXT_BATCH):
            with self._tokenizing:
                inputs = self.processor.tokenizer(
                    batch, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
                )
            parts.append(self._unit_vectors(self.network.get_text_features, inputs, len(batch)))
        return np.concatenate(parts)

    def _unit_vectors(
        self, features: Callable[..., Any], inputs: Mapping[str, torch.Tensor], count: int
    ) -> np.ndarray:
        def forward(part: slice) -> torch.Tensor:
            on_device = {name: values[part].to(self.device) for name, values in inputs.items()}
            return features(**on_device).pooler_output.float().cpu()

        return torch.nn.functional.normalize(self._passes.run(forward, count)).numpy()

    def _sizes(self) -> dict[str, dict[str, int]]:
        """The processor's own sizes, with each side set to ours."""
        own = {name: getattr(self.processor.image_processor, name, None) for name in ("size", "crop_size")}
        return {
            name: {side: self.size for side, pixels in dict(sides).items() if pixels}
            for name, sides in own.items()
            if sides and self.size
        }
