"""A SigLIP- or CLIP-style model, which puts images and texts into one space."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from ...data.batching import batched
from ...data.errors import CaproError
from ..runtime import pick_device
from .backbones import refuse_missing
from .hub import ModelRef
from .integers import has_fast_integers, quantize_linear_layers
from .kernels import pack_linear_layers
from .number_format import fastest_format
from .passes import Passes

_TEXT_BATCH = 64
_TRIAL_TEXTS = ["a photo of a dog", "a drawing of a house by a river"]


class ImageTextEncoder:
    """Both kinds of vector have length 1. `scale` times their cosine is the model's logit, less a constant.

    `size` is the side at which images are encoded, or None for the model's own.
    """

    def __init__(self, model: ModelRef, size: int | None, device: str, half_precision: bool = True) -> None:
        from transformers import AutoModel, AutoProcessor

        self.device = torch.device(pick_device(device))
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
            self.network = network.to(self.device, fastest_format(self.device, half_precision)).eval()
            if self.device.type == "cpu" and self.network.dtype == torch.bfloat16:
                pack_linear_layers(self.network)
            elif half_precision and has_fast_integers(self.device):
                self._quantize_texts()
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
        inputs = self.processor.image_processor(images=list(images), return_tensors="pt", **self._sizes())
        options = {"interpolate_pos_encoding": True} if self.size else {}
        features = partial(self.network.get_image_features, **options)
        return self._unit_vectors(
            features, inputs.to(device=self.device, dtype=self.network.dtype), len(images)
        )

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
            parts.append(
                self._unit_vectors(self.network.get_text_features, inputs.to(self.device), len(batch))
            )
        return np.concatenate(parts)

    def _quantize_texts(self) -> None:
        """The images stay in float32, since int8 there would change two verdicts in a hundred."""
        quantize_linear_layers(
            self.network.text_model, lambda: torch.from_numpy(self.encode_texts(_TRIAL_TEXTS))
        )

    def _unit_vectors(
        self, features: Callable[..., Any], inputs: Mapping[str, torch.Tensor], count: int
    ) -> np.ndarray:
        def forward(part: slice) -> torch.Tensor:
            return features(**{name: values[part] for name, values in inputs.items()}).pooler_output.float()

        return torch.nn.functional.normalize(self._passes.run(forward, count)).cpu().numpy()

    def _sizes(self) -> dict[str, dict[str, int]]:
        """The processor's own sizes, with each side set to ours."""
        own = {name: getattr(self.processor.image_processor, name, None) for name in ("size", "crop_size")}
        return {
            name: {side: self.size for side, pixels in dict(sides).items() if pixels}
            for name, sides in own.items()
            if sides and self.size
        }
