"""A frozen image encoder that many threads share."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from PIL import Image

from ...data.images.decoding import decode
from ...data.images.locations import BadImage
from ..devices import TURN
from .backbones import Backbone, load_backbone
from .hub import ModelRef
from .number_format import are_unchanged, fastest_format, products_in
from .passes import Passes


class ImageEncoder:
    def __init__(self, backbone: Backbone, device: str) -> None:
        self.device, self.number_format = torch.device(device), torch.float32
        with TURN:
            self.backbone = backbone.to(self.device).eval()
        self._passes = Passes(self.device)

    def encode(
        self, batch: Sequence[Callable[[], bytes | Image.Image]]
    ) -> tuple[np.ndarray, list[str | None]]:
        """A vector for each image; or zeros, and the reason why it could not be read."""
        vectors = np.zeros((len(batch), self.backbone.width), np.float32)
        problems: list[str | None] = [None] * len(batch)
        transform, pixels = self.backbone.transform, {}
        for place, read in enumerate(batch):
            try:
                found = read()
                image = (
                    found if isinstance(found, Image.Image) else decode(found, transform.decode_size).image
                )
                pixels[place] = transform(image)
            except BadImage as bad:
                problems[place] = bad.reason
        if pixels:
            vectors[list(pixels)] = self._forward(torch.stack(list(pixels.values()))).numpy()
        return vectors, problems

    def speed_up(self, half_precision: bool) -> None:
        if (number_format := fastest_format(self.device, half_precision)) != torch.float32:
            self.narrow(number_format)

    def narrow(self, number_format: torch.dtype) -> None:
        """Run in this format from now on, if on some made-up pictures that leaves the vectors as they are."""
        cells = np.random.default_rng(0).integers(0, 256, (4, 12, 12, 3), dtype=np.uint8)
        pixels = torch.stack(
            [self.backbone.transform(Image.fromarray(one).resize((256, 256))) for one in cells]
        )
        expected = self._forward(pixels)
        self.number_format = number_format
        if not are_unchanged(self._forward(pixels), expected):
            self.number_format = torch.float32

    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        def forward(part: slice) -> torch.Tensor:
            with products_in(self.number_format, self.device):
                return self.backbone(pixels[part].to(self.device)).float().cpu()

        return self._passes.run(forward, len(pixels))


def load_image_encoder(model: ModelRef, size: int | None, device: str, half_precision: bool) -> ImageEncoder:
    encoder = ImageEncoder(load_backbone(model, size), device)
    encoder.speed_up(half_precision)
    return encoder
