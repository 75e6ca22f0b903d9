"""A frozen image encoder that many threads share."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ...data.batching import batched
from ...data.images.decoding import decode
from ...data.images.locations import BadImage
from ..backbones import Backbone, load_backbone
from ..hub import ModelRef
from ..runtime import pick_device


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
