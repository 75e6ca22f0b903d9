"""The one training step."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..distributed import World
from ..model.network import Network, Outputs
from ..settings import Epoch, Plan, TrainSettings
from . import losses, noise, prototypes, references
from .dictionary import Dictionary

TEMPERATURE, ALPHA = 0.1, 0.5
"""The paper's tau of both contrasts, and the classifier's share beside the prototypes' in an opinion."""
_GAMMA = {False: 0.6, True: 0.8}
"""By whether the data is multi-label: between two options, 0.6 is hardly more than a guess."""
_MIXUP = torch.distributions.Beta(0.8, 0.8)


class Batch(NamedTuple):
    query: Tensor
    key: Tensor
    labels: Tensor
    sure: Tensor
    """Which of the labels noise removal must leave alone."""
    decisions: Tensor | None = None
    """B x G x K, by a person: 1 for a chosen option and -1 for a refused one. No policy overrules them."""


class Result(NamedTuple):
    losses: dict[str, Tensor]
    labels: Tensor
    """After noise removal."""
    z_per_choice: Tensor
    key: Tensor | None


class Learner(nn.Module):
    """The network, and all that CAPro keeps beside it."""

    weights: Tensor

    def __init__(
        self, network: Network, weights: Tensor, settings: TrainSettings, plan: Plan, world: World
    ) -> None:
        super().__init__()
        self.network, self.settings, self.plan, self.world = network, settings, plan, world
        self.key_encoder = copy.deepcopy(network.encoder).requires_grad_(False)
        self.prototypes = prototypes.Prototypes(network.heads.shape, plan.prototype_momentum)
        self.dictionary = Dictionary(plan.queue_size, network.heads.shape)
        self.register_buffer("weights", weights)

    def enter(self, epoch: Epoch) -> None:
        """The key encoder normalises by its running statistics, so a key cannot betray its batch."""
        self.train()
        self.network.encoder.train(epoch.trains_encoder)
        self.key_encoder.eval()

    def step(self, forward: nn.Module, batch: Batch, epoch: Epoch) -> Result:
        """The losses of one batch. `forward` is the network, perhaps wrapped for several processes."""
        settings, heads = self.settings, self.network.heads
        share = float(_MIXUP.sample()) if settings.mixup in ("always", epoch.phase) else None
        mixed = None if share is None else torch.lerp(batch.query.roll(1, 0), batch.query, share)
        with torch.no_grad():  # First, so that its activations are gone before the query's are kept.
            key = None if epoch.phase == "refit" else self.network.vectors(batch.key, self.key_encoder)
        out: Outputs = forward(batch.query, mixed, epoch.trains_encoder)
        labels = batch.labels
        if epoch.removes_noise:
            labels = self.cleaned(self._mild_view(out, batch), labels, batch.sure, batch.decisions)

        def classify(logits: Tensor, labels: Tensor = labels) -> Tensor:
            return losses.classification(logits, labels, self.weights)

        if share is None or out.mixed_logits is None:
            terms = {"classification": classify(out.logits)}
        else:
            own, other = classify(out.mixed_logits), classify(out.mixed_logits, labels.roll(1, 0))
            terms = {"classification": torch.lerp(other, own, share)}
        if key is None:
            return Result(terms, labels, out.z_per_choice, None)

        with torch.no_grad():
            key = heads.project(self.network.view(key))
        terms["auxiliary"] = classify(out.auxiliary_logits)
        terms["reconstruction"] = losses.reconstruction(out.reconstruction, out.v, (labels >= 0).any(1))
        nearness = (out.z / TEMPERATURE) @ self.dictionary.contents()[0].T
        terms["instance"] = losses.instance_contrast(out.z, key, nearness, TEMPERATURE)
        if epoch.uses_prototypes:
            terms["prototype"] = classify(self.prototypes.logits(out.z_per_choice, TEMPERATURE))
            if provide := references.PROVIDERS.get(settings.reference):
                p, z = losses.softmax(out.logits.detach()), out.z.detach()
                reference = provide(references.Clues(p, z, labels, self.dictionary, nearness.detach()))
                reference, decided = noise.heed(reference, batch.decisions)
                divergence = losses.bootstrapping(out.auxiliary_logits, reference, (labels >= 0) & ~decided)
                terms["reference"] = settings.reference_weight * divergence
        return Result(terms, labels, out.z_per_choice, key)

    @torch.no_grad()
    def _mild_view(self, out: Outputs, batch: Batch) -> Tensor:
        """An image's query is mild already. A stored vector's has lost half of its numbers to dropout."""
        is_stored = isinstance(self.network.encoder, nn.Identity)
        return self.network.heads.standardise(batch.query) if is_stored else out.v

    @torch.no_grad()
    def cleaned(self, v: Tensor, labels: Tensor, sure: Tensor, decisions: Tensor | None) -> Tensor:
        """The labels after noise removal. `v` is the heads' input."""
        settings, heads = self.settings, self.network.heads
        gamma = _GAMMA[heads.multi_label] if settings.gamma is None else settings.gamma
        opinion = self._opinion(heads.classifier(v), heads.per_choice(heads.project(v)))
        opinion, decided = noise.heed(opinion, decisions)
        protected = decided | (sure & (settings.noise_policy == "capro"))
        return noise.remove_noise(opinion, labels, protected, gamma, heads.classes)

    @torch.no_grad()
    def remember(self, result: Result, epoch: Epoch) -> None:
        """After the optimizer's step: the same updates on every process."""
        if result.key is None:
            return
        keys = self.world.gather(result.key)
        self.dictionary.push(keys, self._opinion_of_keys(keys))
        if epoch.updates_prototypes:
            found = prototypes.totals(result.z_per_choice, result.labels, self.network.heads.shape[1])
            self.prototypes.update(*map(self.world.sum, found))
        ours, theirs = (_floats(encoder) for encoder in (self.key_encoder, self.network.encoder))
        if ours:
            torch._foreach_lerp_(ours, theirs, 1 - self.plan.encoder_momentum)

    @torch.no_grad()
    def start_prototypes(self, sums: Tensor) -> None:
        self.prototypes.start(sums)
        batches = (held.split(self.plan.batch_size) for held in self.dictionary.contents())
        for keys, opinions in zip(*batches, strict=True):
            opinions.copy_(self._opinion_of_keys(keys))

    def _opinion(self, logits: Tensor, z_per_choice: Tensor) -> Tensor:
        by_prototypes = self.prototypes.logits(z_per_choice, TEMPERATURE)
        return noise.blend(logits, by_prototypes, ALPHA)

    def _opinion_of_keys(self, keys: Tensor) -> Tensor:
        heads = self.network.heads
        return self._opinion(heads.auxiliary_logits(keys), heads.per_choice(keys))


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()]
