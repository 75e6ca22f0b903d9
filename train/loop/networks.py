"""The network that a training starts from, and the feed that goes with it."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from safetensors.torch import load_file

from ...data.errors import CaproError
from ...pipeline import matrices, tables
from ...pipeline.encoders.backbones import Backbone, load_backbone
from ...pipeline.encoders.hub import DEFAULT_IMAGE_MODEL, ModelRef, find_model
from ...pipeline.encoders.number_format import fastest_format
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from ...pipeline.shards import once_per_process
from ..model.folder import ModelFolder
from ..model.network import Heads, Network, Standardise
from ..settings import TrainSettings
from ..sources import stored_encoder
from .dataset import TrainingSet
from .feeds import Feed, ImageFeed, VectorFeed

_STATISTICS_FROM = 20_000


def frozen(run: Run, data: TrainingSet, settings: TrainSettings) -> tuple[Network, Backbone | None, Feed]:
    """Heads on the stored vectors. The backbone that made those goes into the model's folder."""
    backbone = None
    if stored := stored_encoder(run):
        (name, revision), size, by_central_square = stored
        found = find_model(name)
        if found.is_folder and found.revision != revision:
            raise CaproError(
                f"{name} has changed since it encoded the images. Run: capro clean --run {run.path}"
            )
        backbone = once_per_process(
            load_backbone, ModelRef(found.name, revision), size, True, by_central_square
        )
    vectors = matrices.read_vectors(run.file(tables.IMAGE_VECTORS), data.ids, run.path)
    torch.manual_seed(settings.seed)
    heads = _heads(vectors.shape[1], data, frozen=True)
    assert isinstance(heads.standardise, Standardise)
    heads.standardise.fit(torch.from_numpy(np.array(vectors[:: len(vectors) // _STATISTICS_FROM + 1])))
    return Network(None, heads, settings.dropout), backbone, VectorFeed(vectors)


def fine_tuned(
    run: Run, data: TrainingSet, settings: TrainSettings, device: torch.device
) -> tuple[Network, Backbone]:
    if data.locations["file"].null_count == len(data.ids):
        raise CaproError(f"{run.path} has vectors but no images to fine-tune on. Use train.mode=frozen.")
    images = run.settings().get("images", {})
    name = settings.backbone or images.get("model", DEFAULT_IMAGE_MODEL)
    size = settings.image_size or images.get("size")
    torch.manual_seed(settings.seed)
    backbone = load_backbone(name, size and int(size), settings.pretrained)
    heads = _heads(backbone.width, data, frozen=False)
    if settings.pretrained:
        _inherit_heads(heads, ModelFolder(Path(name)), data)
    network = Network(backbone.to(memory_format=torch.channels_last), heads)
    if device.type == "cuda" and settings.mixed_precision:
        network.half_precision = torch.bfloat16 if fastest_format(device) == torch.bfloat16 else torch.float16
    return network, backbone


def _heads(width: int, data: TrainingSet, frozen: bool) -> Heads:
    heads = Heads(width, len(data.classes), data.labels.multi_label, frozen)
    heads.classifier.start_from(data.labels.counts() * data.labels.weights())
    return heads


def _inherit_heads(heads: Heads, folder: ModelFolder, data: TrainingSet) -> None:
    """CAPro goes on from a vanilla model of the same classes, heads and all."""
    card = folder.card()
    same = (data.classes, data.labels.multi_label, "finetune")
    if card and (card.classes, card.multi_label, card.settings["mode"]) == same:
        stored = load_file(folder.weights)
        heads.load_state_dict({name: stored[f"heads.{name}"] for name in heads.state_dict()})


def image_feed(
    locations: pa.Table,
    backbone: Backbone,
    runtime: RuntimeSettings,
    device: torch.device,
    may_flip: bool = True,
) -> Feed:
    return ImageFeed(locations, backbone.transform, runtime.worker_count(), device, may_flip)
