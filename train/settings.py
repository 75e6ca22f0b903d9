"""The trainer's settings, and the plan that they make for a set of a given size."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from ..data.settings import AtMost, Section

N = TypeVar("N", int, float)
Phase = Literal["vanilla", "capro", "refit"]
ReferenceName = Literal["collective", "bootstrap", "smoothing", "scc", "ncr", "none"]

RUN_ENCODERS = ("auto", "images", "sight")

_USUAL_EPOCHS, _FEWEST_EPOCHS, _ROWS_SEEN = 30, 3, 1_000_000
"""The heads of a frozen model have learned what they can once they have seen this many rows."""
_PAIRS_SEEN = 100_000_000
"""Rows times classes, which is what an epoch costs where there are many classes."""
_SHORT_RUN = 400
"""In steps."""
_MOST_KEYS = {"frozen": 1024, "finetune": 8192}
"""Beside a backbone the queue costs nothing. Beside the heads alone it is most of a step."""
_MOST_PAIRS = 2**19
"""In a multi-label batch, where each (image, class) has a projection of its own."""


class TrainSettings(Section):
    section = "train"

    method: Literal["capro", "vanilla"] = "capro"
    """`vanilla` has no prototypes, no noise removal and no bootstrapping."""
    mode: Literal["frozen", "finetune"] = "frozen"
    """Train heads on the stored image vectors, or the whole encoder on the images."""
    use_verdicts: bool = True
    """Train on the cleaned labels. If false, on the web labels, except where a person has decided."""
    encoder: str = "auto"
    """Of a frozen model: the run's `images` or `sight` model, or any other. `auto` takes the better."""
    teacher: bool = False
    """Let the better of the run's own encoders teach the classifier on another `train.encoder`."""
    split: str | None = None
    """Learn only from the training part of the split that `capro export --split` gives for these shares."""
    negatives: str | None = None
    """A folder of images of none of the classes, which the model should refuse."""
    backbone: str | None = None
    """The encoder to fine-tune. By default `images.model`, or DINOv2."""
    pretrained: bool = True
    """Start the backbone from its weights. If false, from scratch."""
    image_size: int | None = Field(None, ge=8, le=2048)
    """The side in pixels for fine-tuning. By default `images.size`, or the backbone's own."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the weights, the order of the images and their views."""

    epochs: Annotated[int | None, AtMost(10_000)] = Field(None, ge=1)
    """All phases together. By default 30, and for a frozen model on a large set down to 3."""
    vanilla_epochs: Annotated[int | None, AtMost(10_000)] = Field(None, ge=0)
    """The first phase. By default a fifteenth of the epochs."""
    refit_epochs: Annotated[int | None, AtMost(10_000)] = Field(None, ge=0)
    """The last phase of fine-tuning. By default a tenth of the epochs."""
    prototypes_from: Annotated[int | None, AtMost(10_000)] = Field(None, ge=0)
    """Epochs into the CAPro phase at which the encoder thaws and prototypes start. By default a twelfth."""
    noise_removal_from: Annotated[int | None, AtMost(10_000)] = Field(None, ge=0)
    """Epochs into the CAPro phase at which noise removal starts. By default a sixth."""

    optimizer: Literal["adamw", "sgd"] = "adamw"
    """`sgd` has momentum 0.9. Each phase has a cosine schedule with warm-up."""
    batch_size: Annotated[int | None, AtMost(65_536)] = Field(None, ge=2)
    """Over all processes. By default 16 to 1,024, by the set's size and, if multi-label, its classes."""
    learning_rate: Annotated[float | None, AtMost(100)] = Field(None, gt=0)
    """Of the heads. By default 0.001, and 0.003 for a frozen model on verdicts."""
    backbone_learning_rate: Annotated[float | None, AtMost(100)] = Field(None, gt=0)
    """By default `learning_rate`; if pretrained, half of it with BatchNorm and a fiftieth without."""
    refit_learning_rate: Annotated[float | None, AtMost(100)] = Field(None, gt=0)
    """By default a tenth of `learning_rate`."""
    mixup: Literal["off", "refit", "always"] = "off"
    """When the classifier learns from blends of two images, by Beta(0.8, 0.8)."""

    gamma: float | None = Field(None, ge=0, le=1)
    """The confidence above which noise removal changes a label. By default 0.6; if multi-label, 0.8."""
    noise_policy: Literal["capro", "mopro", "none"] = "capro"
    """`mopro` does not protect the anchors. No policy changes what a person decided."""
    reference: ReferenceName = "collective"
    """What the auxiliary classifier is drawn towards."""
    reference_weight: Annotated[float, AtMost(1000)] = Field(0.1, ge=0)
    """The weight of that loss. All others weigh 1."""
    queue_size: Annotated[int | None, AtMost(131_072)] = Field(None, ge=1)
    """Q, the keys in the dictionary. By default a third of the set, from 64 to 8,192 (1,024 if frozen)."""
    prototype_momentum: float | None = Field(None, ge=0, le=1)
    """Of the prototypes. By default they remember as many images as a class has, and fewer in a short run."""
    prototype_update_every: Annotated[int, AtMost(10_000)] = Field(1, ge=0)
    """Update the prototypes in every n-th epoch. With 0 they are made anew from the anchors in each."""
    unknown_share: float | None = Field(None, ge=0, lt=1)
    """The share of the surest members that get "none of these". By default about 0.02."""

    @property
    def head_rate(self) -> float:
        """A faster classifier would learn the wrong web labels before noise removal starts."""
        return self.learning_rate or (3e-3 if self.mode == "frozen" and self.use_verdicts else 1e-3)

    @property
    def named_epochs(self) -> int:
        return (self.vanilla_epochs or 0) + (self.refit_epochs or 0)

    @property
    def follows_the_set(self) -> bool:
        """Whether the user has left the whole schedule open."""
        schedule = (
            self.epochs,
            self.vanilla_epochs,
            self.refit_epochs,
            self.prototypes_from,
            self.noise_removal_from,
        )
        return all(value is None for value in schedule)

    @property
    def removes_noise(self) -> bool:
        return self.method == "capro" and self.noise_policy != "none"

    def idle(self) -> dict[str, str]:
        conditions = {
            "it needs train.mode=finetune. A frozen model takes train.encoder": (
                self.mode == "frozen",
                "backbone pretrained image_size backbone_learning_rate "
                "refit_epochs refit_learning_rate" + " mixup" * (self.mixup == "refit"),
            ),
            "it needs train.mode=frozen": (self.mode != "frozen", "encoder"),
            "it needs a frozen model with another train.encoder": (
                self.encoder in RUN_ENCODERS or self.mode != "frozen",
                "teacher",
            ),
            "it needs train.method=capro": (
                self.method != "capro",
                "vanilla_epochs refit_epochs prototypes_from noise_removal_from refit_learning_rate "
                "gamma noise_policy reference reference_weight prototype_momentum "
                "prototype_update_every" + " mixup" * (self.mixup == "refit"),
            ),
            "train.noise_policy is none": (self.noise_policy == "none", "gamma noise_removal_from"),
            "train.reference is none": (self.reference == "none", "reference_weight"),
        }
        return {key: why for why, (holds, keys) in conditions.items() if holds for key in keys.split()}

    @model_validator(mode="after")
    def _phases_fit(self) -> Self:
        if self.method == "capro" and self.named_epochs > (self.epochs or _USUAL_EPOCHS):
            raise ValueError(
                "train.vanilla_epochs and train.refit_epochs exceed train.epochs, which counts them."
            )
        return self


@dataclass(frozen=True)
class Epoch:
    """What goes on in one epoch."""

    phase: Phase
    place: int
    """Within its phase, from 0."""
    phase_length: int
    trains_encoder: bool = True
    uses_prototypes: bool = False
    starts_prototypes: bool = False
    updates_prototypes: bool = False
    removes_noise: bool = False


@dataclass(frozen=True)
class Plan:
    """The settings that depend on the size of the set, worked out."""

    epochs: list[Epoch]
    batch_size: int
    steps: int
    """Of an epoch."""
    queue_size: int
    encoder_momentum: float
    """The key encoder remembers about an epoch, up to the paper's 0.999."""
    prototype_momentum: float


def make_plan(
    settings: TrainSettings, images: int, classes: int, processes: int = 1, multi_label: bool = False
) -> Plan:
    most = 1024 if settings.mode == "frozen" else 256
    if multi_label:
        most = min(most, _MOST_PAIRS // classes)
    wanted = settings.batch_size or int(max(min(2 * math.sqrt(images), most), 16))
    batch_size = max(2, math.ceil(min(wanted, images) / processes)) * processes
    steps = math.ceil(images / batch_size)
    total = settings.epochs or _USUAL_EPOCHS
    if settings.follows_the_set and settings.mode == "frozen":
        total = max(min(round(_ROWS_SEEN / images), total), _FEWEST_EPOCHS)
        if settings.use_verdicts:  # Its classifier starts solved, so an epoch may be a sample.
            steps = min(steps, math.ceil(min(_ROWS_SEEN / 3, _PAIRS_SEEN / classes) / total / batch_size))
    # The projection of a short run changes quickly, and prototypes that lag behind it reject right labels.
    remembered = images / classes * min(total * steps / _SHORT_RUN, 1) ** 2
    return Plan(
        _epochs(settings, total),
        batch_size,
        steps,
        settings.queue_size or min(max(images // 3, 64), _MOST_KEYS[settings.mode]),
        min(1 - 1 / max(steps, 10), 0.999),
        _or(settings.prototype_momentum, min(1 - 1 / max(remembered, 5), 0.999)),
    )


def _epochs(settings: TrainSettings, total: int) -> list[Epoch]:
    if settings.method == "vanilla":
        return [Epoch("vanilla", place, total) for place in range(total)]
    vanilla = _or(
        settings.vanilla_epochs, min(max(1, round(total / 15)), total - (settings.refit_epochs or 0))
    )
    refit = _or(settings.refit_epochs, min(max(total >= 3, total // 10), total - vanilla))
    refit *= settings.mode == "finetune"
    middle, every = total - vanilla - refit, settings.prototype_update_every
    start = _or(settings.prototypes_from, middle // 12)
    noise_from = max(start, _or(settings.noise_removal_from, math.ceil(middle / 6) if middle > 1 else 0))
    capro = [
        Epoch(
            "capro",
            place,
            middle,
            trains_encoder=place >= start,
            uses_prototypes=place >= start,
            starts_prototypes=place == start or (place > start and every == 0),
            updates_prototypes=place >= start and every > 0 and (place - start) % every == 0,
            removes_noise=place >= noise_from and settings.noise_policy != "none",
        )
        for place in range(middle)
    ]
    return [
        *(Epoch("vanilla", place, vanilla) for place in range(vanilla)),
        *capro,
        *(Epoch("refit", place, int(refit), trains_encoder=False) for place in range(refit)),
    ]


def _or(chosen: N | None, default: N) -> N:
    return default if chosen is None else chosen
