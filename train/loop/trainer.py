"""The training loop: epochs of the one step, and the passes over the set between them."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.errors import CaproError
from ...pipeline.display.activity import progress
from ..distributed import World
from ..method import prototypes
from ..method.step import Batch, Learner
from ..model.network import PROJECTION_WIDTH, Network
from ..settings import Epoch, TrainSettings, make_plan
from .dataset import TrainingSet
from .feeds import Feed, Inputs, on_device
from .labels import ANCHOR, Labels
from .optimizer import PhaseOptimizer
from .room import check_room

_CHECK_EVERY = 200
"""Steps between looks at the loss, each of which makes the host wait for the GPU."""

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self, network: Network, data: TrainingSet, feed: Feed, settings: TrainSettings, world: World
    ) -> None:
        self.data, self.feed, self.settings, self.world = data, feed, settings, world
        self.plan = make_plan(settings, len(data.ids), len(data.classes), world.size, data.labels.multi_label)
        check_room(network, self.plan, world)
        self.learner = Learner(network, data.labels.weights(), settings, self.plan, world).to(world.device)
        self.network, self.forward = network, world.parallel(network)
        self.labels = data.noisy
        """Those of the data until the refit phase, which has them after noise removal."""
        self.done = 0
        self.optimizer = self._optimizer(self.plan.epochs[0])

    @property
    def finished(self) -> bool:
        return self.done == len(self.plan.epochs)

    def run_epoch(self) -> dict[str, Any]:
        epoch, started = self.plan.epochs[self.done], time.perf_counter()
        if epoch.place == 0:
            self.optimizer = self._optimizer(epoch)
        if epoch.starts_prototypes:
            self._start_prototypes()
        if epoch.phase == "refit" and epoch.place == 0:
            self.labels = self.cleaned_labels()
        try:
            means = self._steps(epoch)
        except torch.OutOfMemoryError:  # A smaller batch is another training, so that is the user's choice.
            smaller = f"train.batch_size={self.plan.batch_size // 2}"
            raise CaproError(f"The GPU ran out of memory. Train with --set {smaller}.") from None
        self.world.share_buffers(self.network)
        self.world.share_buffers(self.learner.key_encoder)
        self.done += 1
        return {"epoch": self.done, "phase": epoch.phase, **means, "seconds": time.perf_counter() - started}

    def skip_to_refit(self) -> None:
        """End the CAPro phase early."""
        self.done = sum(epoch.phase != "refit" for epoch in self.plan.epochs)

    def _steps(self, epoch: Epoch) -> dict[str, float]:
        """One pass over the set, and the means of what was measured on the way."""
        rows, seed = self._shuffled()
        torch.manual_seed(seed)
        self.learner.enter(epoch)
        totals: dict[str, Any] = defaultdict(float)
        with progress("images", len(rows)) as advance:
            views = self.feed.batches(rows, seed + 1, keys=epoch.phase != "refit")
            for step, (at, inputs) in enumerate(zip(rows, views, strict=True)):
                for name, value in self._step(at, inputs, epoch, step).items():
                    totals[name] += value.detach()
                if (step + 1) % _CHECK_EVERY == 0 or step + 1 == len(rows):
                    means = self._checked(totals, step + 1)
                advance(1)
        return means

    def _shuffled(self) -> tuple[list[np.ndarray], int]:
        """This process's rows for each step, and its seed. A resumed run draws the same."""
        random, world = np.random.default_rng([self.settings.seed, self.done]), self.world
        shape = self.plan.steps, world.size, self.plan.batch_size // world.size
        order = np.resize(random.permutation(len(self.data.ids)), shape)
        return list(order[:, world.rank]), int(random.integers(2**48, size=world.size)[world.rank])

    def _step(self, rows: np.ndarray, inputs: Inputs, epoch: Epoch, step: int) -> dict[str, Tensor]:
        query, key, readable = inputs
        labels, sure = self.labels.choices(rows)
        teaches = readable & torch.from_numpy(~self.data.held_out[rows])
        parts = query, key, labels.where(teaches[:, None], -1), sure
        batch = Batch._make([*map(self._to_device, parts), self._decisions(rows)])
        result = self.learner.step(self.forward, batch, epoch)
        loss = torch.stack(list(result.losses.values())).sum()
        self.optimizer.step(loss, epoch, step)
        self.learner.remember(result, epoch)

        given, changed = (batch.labels >= 0).sum().clamp_min(1), result.labels != batch.labels
        return {
            "loss": loss,
            **result.losses,
            "relabelled": (changed & (result.labels >= 0)).sum() / given,
            "set_aside": (changed & (result.labels < 0)).sum() / given,
            "unreadable": self._to_device(1 - readable.float().mean()),
        }

    def _checked(self, totals: dict[str, Tensor], steps: int) -> dict[str, float]:
        sums = self.world.sum(torch.stack(list(totals.values())))
        means = dict(zip(totals, (sums / (steps * self.world.size)).tolist(), strict=True))
        weights_finite = all(p.isfinite().all() for p in self.network.heads.parameters())
        if not (np.isfinite(means["loss"]) and weights_finite):
            raise CaproError(
                f"The loss is not finite in epoch {self.done + 1}; the state before that epoch is kept.\n"
                "Lower train.learning_rate, or set runtime.half_precision=false."
            )
        if means["unreadable"] > 0.5:
            raise CaproError(
                "Most images can no longer be read. If they have moved, run `capro clean` again."
            )
        return means

    @torch.no_grad()
    def encoded(self, feed: Feed, rows: np.ndarray, what: str) -> Iterator[tuple[np.ndarray, Tensor]]:
        """These rows batch by batch, with the encoder's vectors of them, without augmentation."""
        self.learner.eval()
        size = max(self.plan.batch_size // self.world.size, 64)
        batches = [rows[start : start + size] for start in range(0, len(rows), size)]
        with progress(what, len(rows)) as advance:
            for at, (inputs, _, _) in zip(batches, feed.batches(batches), strict=True):
                yield at, self.network.vectors(self._to_device(inputs))
                advance(len(at))

    @torch.no_grad()
    def _own_share(self, rows: np.ndarray, what: str) -> Iterator[tuple[np.ndarray, Tensor]]:
        """The heads' input for this process's share of these training rows."""
        share = np.array_split(rows, self.world.size)[self.world.rank]
        for at, vectors in self.encoded(self.feed, share, what):
            yield at, self.network.heads.standardise(vectors)

    def cleaned_labels(self) -> Labels:
        """The whole set's labels after noise removal, if that has begun."""
        given, parts = self.data.noisy, []
        if not any(epoch.removes_noise for epoch in self.plan.epochs[: self.done]):
            return self.data.labels
        for at, v in self._own_share(np.arange(len(self.data.ids)), "relabelling"):
            choices, sure = map(self._to_device, given.choices(at))
            cleaned = self.learner.cleaned(v, choices, sure, self._decisions(at))
            parts.append(Labels.of_choices(cleaned.cpu().numpy(), len(self.data.classes), given.multi_label))
        labels = Labels.joined([part for theirs in self.world.collect(parts) for part in theirs])
        if labels.takes_part.any():
            return labels.held_to(given.decided)
        log.warning(
            "Noise removal rejected every label, so the given ones stand. Check train.gamma and the anchors."
        )
        return self.data.labels

    @torch.no_grad()
    def _start_prototypes(self) -> None:
        """Each is the mean z of its anchors. Absent ones have those of `match/absent`."""
        labels, heads, shape = self.data.labels, self.network.heads, self.network.heads.shape
        absent_image, absent_class = self.data.absent_anchors
        absent = Labels.of_pairs(
            absent_image, absent_class, np.ones(len(absent_image)), labels.entries.shape, True
        )
        sums = torch.zeros(*shape, PROJECTION_WIDTH, device=self.world.device)
        rows = np.union1d(labels.pairs(ANCHOR)[0], absent_image)
        for at, v in self._own_share(rows[~self.data.held_out[rows]], "starting prototypes"):
            choices, anchor = labels.choices(at, ANCHOR)
            seeds = choices.where(anchor, -1)
            if labels.multi_label:
                seeds[(absent.choices(at)[0] == 1) & (choices != 1)] = 0
            sums += prototypes.totals(heads.per_choice(heads.project(v)), self._to_device(seeds), shape[1])[0]
        self.learner.start_prototypes(self.world.sum(sums))

    def _optimizer(self, epoch: Epoch) -> PhaseOptimizer:
        return PhaseOptimizer(self.network, self.settings, epoch, self.plan.steps)

    def _decisions(self, rows: np.ndarray) -> Tensor | None:
        decisions = self.data.labels.decisions(rows)
        return None if decisions is None else self._to_device(decisions)

    def _to_device(self, tensor: Tensor) -> Tensor:
        return on_device(tensor, self.world.device)

    def state(self) -> dict[str, Tensor]:
        """All that is needed to go on from here."""
        parts = {
            "learner": self.learner.state_dict(),
            "optimizer": self.optimizer.tensors(),
            "labels": self.labels.tensors(),
            "epochs": {"done": torch.tensor(self.done)},
        }
        return {
            f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self.done = int(parts["epochs"]["done"])
        self.learner.load_state_dict(parts["learner"])
        self.labels = self.labels.replaced_by(parts["labels"])
        self.optimizer = self._optimizer(self.plan.epochs[self.done - 1])
        self.optimizer.load(parts["optimizer"])
