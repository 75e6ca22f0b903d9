"""The network that a training starts from, and the feed that goes with it."""

from pathlib import Path

import pyarrow as pa
import torch
from safetensors.torch import load_file

from ...data.errors import CaproError
from ...pipeline.encoders.backbones import Backbone, load_backbone
from ...pipeline.encoders.hub import DEFAULT_IMAGE_MODEL
from ...pipeline.encoders.number_format import fastest_format
from ...pipeline.run import Run
from ...pipeline.runtime import RuntimeSettings
from .. import ranks
from ..model.folder import ModelFolder
from ..model.network import Heads, Network, Standardise
from ..settings import TrainSettings
from .dataset import TrainingSet
from .encoders import Encoding
from .feeds import Feed, ImageFeed


def frozen(encoding: Encoding, data: TrainingSet, settings: TrainSettings) -> Network:
    """On verdicts, its classifier starts as the solution for the kept labels, so a few epochs are enough."""
    torch.manual_seed(settings.seed)
    heads = _heads(encoding.vectors.shape[1], data, frozen=True)
    heads.standardise = Standardise.of(encoding.vectors)
    if settings.use_verdicts and settings.method == "capro":
        start = encoding.solved(data, data.labels.entries > 0).classifier
        heads.classifier.load_state_dict(start._asdict())
    return Network(None, heads)


def fine_tuned(
    run: Run, data: TrainingSet, settings: TrainSettings, device: torch.device, half_precision: bool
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
    if device.type == "cuda" and half_precision:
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
    threads = max(runtime.worker_count() // ranks.on_this_machine(), 1)
    return ImageFeed(locations, backbone.transform, threads, device, may_flip)
