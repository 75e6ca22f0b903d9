"""A trained model, as it is used: it needs nothing but its folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ..data.errors import CaproError
from ..pipeline.backbones import Backbone, Transform, load_backbone, save_tensors
from ..pipeline.hub import OWN_CONFIG
from .folder import Card, ModelFolder
from .model import Heads, by_class
from .novelty import Novelty


class Prediction(NamedTuple):
    scores: np.ndarray
    """N x C probabilities."""
    known: np.ndarray
    """Higher means more surely one of the classes."""
    chosen: np.ndarray
    """N x C flags. A row without any is "none of these"."""


class Classifier(nn.Module):
    """Maps a batch of images, each put through `transform`, to one logit for each of `classes`."""

    def __init__(self, card: Card, backbone: Backbone | None, heads: Heads | None = None) -> None:
        super().__init__()
        self.card, self.backbone = card, backbone
        self.classes = [spec.name for spec in card.classes]
        frozen = card.settings["mode"] == "frozen"
        self.heads = heads or Heads(card.width, len(self.classes), card.multi_label, frozen)
        self.novelty = Novelty(card.width, len(self.classes))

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

    @torch.no_grad()
    def decide(self, vectors: np.ndarray) -> Prediction:
        """From the encoder's vectors. An image is unknown if it is far from every class's centre."""
        v = self.heads.standardise(torch.from_numpy(vectors).to(self.novelty.origin.device))
        scores = by_class(self.heads.classifier(v).softmax(2), self.card.multi_label)
        if self.card.multi_label:
            known, chosen = scores.amax(1), scores >= 0.5
        else:
            known = self.novelty(v)
            best = scores.argmax(1, keepdim=True) == torch.arange(len(self.classes), device=v.device)
            chosen = best & (known >= self.novelty.threshold)[:, None]
        return Prediction(*(tensor.cpu().numpy() for tensor in (scores, known, chosen)))

    def save(self, folder: ModelFolder) -> None:
        if self.backbone is not None:
            self.backbone.save(folder.path)
        own = {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("backbone.")}
        save_tensors(folder.weights, own)


def load_model(path: str | Path) -> Classifier:
    """Load a model folder, on the CPU and in evaluation mode."""
    folder = ModelFolder(Path(path))
    model = Classifier(folder.finished_card(), None)
    try:
        model.load_state_dict(load_file(folder.weights))
    except (OSError, SafetensorError, RuntimeError):
        raise CaproError(f"{folder.weights} is missing or damaged. Copy the model's whole folder.") from None
    if (folder.path / OWN_CONFIG).exists():
        model.backbone = load_backbone(str(folder.path))
    return model.eval()
