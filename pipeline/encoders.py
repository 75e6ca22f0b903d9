"""Frozen encoders that many threads share: they decode side by side, and take turns at the model."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..data.batching import batched
from ..data.errors import CaproError
from ..data.images import decode
from ..data.locations import BadImage
from .backbones import Backbone, load_backbone
from .hub import ModelRef
from .runtime import pick_device


class ImageEncoder:
    def __init__(self, backbone: Backbone, device: str) -> None:
        self.device = torch.device(pick_device(device))
        self.backbone = backbone.to(self.device).eval()
        self._turn = threading.Lock()

    def encode(
        self, images: Sequence[Callable[[], bytes]], batch_size: int
    ) -> tuple[np.ndarray, list[str | None]]:
        """A vector for each image; or zeros, and the reason why it could not be read."""
        vectors = np.zeros((len(images), self.backbone.width), np.float32)
        problems: list[str | None] = [None] * len(images)
        transform = self.backbone.transform
        for batch in batched(enumerate(images), batch_size):
            pixels = {}
            for place, read in batch:
                try:
                    pixels[place] = transform(decode(read(), transform.size).image)
                except BadImage as bad:
                    problems[place] = bad.reason
            if pixels:
                vectors[list(pixels)] = self._forward(torch.stack(list(pixels.values())))
        return vectors, problems

    def _forward(self, pixels: torch.Tensor) -> np.ndarray:
        with self._turn, torch.inference_mode():
            return self.backbone(pixels.to(self.device)).cpu().numpy()


def load_image_encoder(model: ModelRef, size: int | None, device: str) -> ImageEncoder:
    return ImageEncoder(load_backbone(model, size), device)


class TextEncoder:
    """A sentence-transformers model, or any transformers text model, mean-pooled."""

    def __init__(self, model: ModelRef, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        device = pick_device(device)
        try:
            self.model = SentenceTransformer(model.name, revision=model.hub_revision, device=device)
            if not model.read_json("config_sentence_transformers.json"):
                self._mean_pool()
            self._turn = threading.Lock()
            self.width = self.encode(["a test"]).shape[1]
        except MemoryError:
            raise
        except Exception as error:  # What a model raises on the wrong input or files is its own choice.
            raise CaproError(
                f"'{model.name}' cannot encode text: {str(error).strip().partition(chr(10))[0][:200]}\n"
                "Set captions.model to a sentence-transformers or transformers text model."
            ) from None

    def _mean_pool(self) -> None:
        """A plain language model may lack a padding token, and would be pooled by its last token."""
        pooling = self.model[1]
        self.model[1] = type(pooling)(self.model.get_embedding_dimension(), "mean")
        tokenizer = self.model.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self.model.max_seq_length = min(self.model.max_seq_length or 256, 256)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        with self._turn:
            vectors = self.model.encode(
                list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(vectors, np.float32)
