"""A trained model, as it is used: it needs nothing but its folder."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ...data.batching import batched
from ...data.errors import CaproError
from ...data.images.decoding import upright
from ...data.images.locations import Location
from ...data.tables import text_of
from ...pipeline import artifacts
from ...pipeline.encoders.backbones import Backbone, load_backbone, save_tensors
from ...pipeline.encoders.feeding import Transform
from ...pipeline.encoders.hub import OWN_CONFIG
from ...pipeline.encoders.images import ImageEncoder
from . import migration
from .folder import Card, ModelFolder
from .network import Heads, by_class
from .novelty import Novelty

if TYPE_CHECKING:
    import pandas as pd

Picture = Image.Image | str | Path | bytes
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("labels", artifacts.STRINGS),
        ("scores", artifacts.FLOATS),
        ("known", pa.float32()),
        ("problem", pa.string()),
    ]
)


class Prediction(NamedTuple):
    scores: np.ndarray
    """N x C probabilities."""
    known: np.ndarray
    """The probability that it is one of the classes."""
    chosen: np.ndarray
    """N x C flags. A row without any is "none of these"."""


class Classifier(nn.Module):
    """A model, from its folder. It is loaded on the CPU and in evaluation mode.

    `predict` labels images. A call maps a batch of them, each put through `transform`, to one logit for
    each of `classes`. The trainer builds one from a card and its parts instead.
    """

    thresholds: Tensor
    is_rest: Tensor

    def __init__(
        self, model: str | Path | Card, backbone: Backbone | None = None, heads: Heads | None = None
    ) -> None:
        super().__init__()
        model = model if isinstance(model, Card) else Path(model).expanduser()
        card = model if isinstance(model, Card) else ModelFolder(model).finished_card()
        self.card, self.backbone = card, backbone
        self.classes = [spec.name for spec in card.classes]
        frozen = card.settings["mode"] == "frozen"
        self.heads = heads or Heads(card.width, len(self.classes), card.multi_label, frozen)
        self.novelty = Novelty(card.width, len(self.classes))
        self.register_buffer("thresholds", torch.full([len(self.classes)], 0.5))
        self.register_buffer(
            "is_rest", torch.tensor([bool(x.all_but) for x in card.classes]), persistent=False
        )
        self.has_rest = any(spec.all_but for spec in card.classes)
        if not isinstance(model, Card):
            self._load(ModelFolder(model))

    @property
    def transform(self) -> Transform:
        if self.backbone is None:
            raise CaproError(
                "This model learned from the data's own vectors, so it takes vectors, not images."
            )
        return self.backbone.transform

    def forward(self, inputs: Tensor) -> Tensor:
        vectors = inputs if self.backbone is None else self.backbone(inputs)
        return by_class(self.heads.classifier(self.heads.standardise(vectors)), self.card.multi_label)

    def predict(self, images: Picture | Iterable[Picture], batch_size: int = 32) -> "pd.DataFrame":
        """The table of `capro predict`. A row's id is its image's path, or else its place from 0."""
        transform, tables = self.transform, [SCHEMA.empty_table()]
        assert self.backbone is not None
        encoder = ImageEncoder(self.backbone, str(self.novelty.origin.device))
        for batch in batched(enumerate([images] if isinstance(images, Picture) else images), batch_size):
            ids = [text_of(image if isinstance(image, str | Path) else place) for place, image in batch]
            vectors, problems = encoder.encode([partial(_opened, image, transform) for _, image in batch])
            tables.append(self.table(pa.array(ids), vectors, problems))
        return pa.concat_tables(tables).to_pandas()

    def table(
        self, ids: pa.Array | pa.ChunkedArray, vectors: np.ndarray, problems: list[str | None]
    ) -> pa.Table:
        """The predictions for these encoded rows, in `SCHEMA`."""
        found, failed = self.decide(vectors), np.array([problem is not None for problem in problems])
        found.scores[failed], found.known[failed], found.chosen[failed] = 0, -1, False
        rows, classes = np.nonzero(found.chosen)
        labels = artifacts.nest(rows, pa.array(self.classes).take(classes), len(problems))
        return pa.table([ids, labels, artifacts.to_lists(found.scores), found.known, problems], schema=SCHEMA)

    def judge(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """From the encoder's N x D vectors to N x C scores, and N values of `known`."""
        v = self.heads.standardise(vectors)
        scores = by_class(self.heads.classifier(v).softmax(2), self.card.multi_label)
        if self.card.multi_label:
            return scores, scores.amax(1)
        known = self.novelty(v, scores)
        return self.with_strangers(scores, known), known

    def with_strangers(self, scores: Tensor, known: Tensor) -> Tensor:
        """If there is a class for all the rest, it gets the images that are none of the others."""
        if not self.has_rest:
            return scores
        of_rest = (scores + 1e-9) * self.is_rest.to(scores.device)
        return torch.where((known < 0.5)[:, None], of_rest / of_rest.sum(1, keepdim=True), scores)

    @property
    def threshold(self) -> float | list[float]:
        """The least `known` of an image that gets a label; with several labels, each class's least score."""
        if self.card.multi_label:
            return self.thresholds.tolist()
        return 0.0 if self.has_rest else 0.5

    @torch.no_grad()
    def decide(self, vectors: np.ndarray) -> Prediction:
        judged = self.judge(torch.from_numpy(vectors).to(self.novelty.origin.device))
        return self.answer(*(tensor.cpu().numpy() for tensor in judged))

    def answer(self, scores: np.ndarray, known: np.ndarray) -> Prediction:
        if self.card.multi_label:
            return Prediction(scores, known, scores >= self.threshold)
        is_best = scores.argmax(1, keepdims=True) == np.arange(len(self.classes))
        return Prediction(scores, known, is_best & (known >= self.threshold)[:, None])

    def save(self, folder: ModelFolder) -> None:
        if self.backbone is not None:
            self.backbone.save(folder.path)
        own = {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("backbone.")}
        save_tensors(folder.weights, own)

    def _load(self, folder: ModelFolder) -> None:
        try:
            stored = migration.weights(load_file(folder.weights), self.state_dict())
            for name, _ in list(self.novelty.named_buffers()):  # Their sizes depend on the training set.
                setattr(self.novelty, name, stored[f"novelty.{name}"])
            self.load_state_dict(stored)
        except (OSError, SafetensorError, RuntimeError, KeyError):
            raise CaproError(
                f"{folder.weights} is missing or damaged. Copy the model's whole folder."
            ) from None
        if (folder.path / OWN_CONFIG).exists():
            self.backbone = load_backbone(str(folder.path))
        self.eval()


def _opened(image: Picture, transform: Transform) -> bytes | Image.Image:
    if isinstance(image, Image.Image):
        return upright(image, transform.decode_size)
    if isinstance(image, str | Path):
        return Location(str(Path(image).expanduser())).read()
    if not isinstance(image, bytes):
        raise CaproError(f"A {type(image).__name__} is not an image. Give PIL images, paths or bytes.")
    return image
