import subprocess
import sys

import pytest
import torch

import capro
from capro.pipeline.encoders.backbones import load_backbone
from capro.train.distributed import World
from capro.train.loop.optimizer import PhaseOptimizer
from capro.train.method.step import Batch, Learner
from capro.train.model.network import Heads, Network
from capro.train.settings import Epoch, TrainSettings, make_plan
from helpers import flags, free_port, put

FULL = Epoch("capro", 0, 1, uses_prototypes=True, updates_prototypes=True, removes_noise=True)


def learner_and_batch(device):
    backbone, settings = (
        load_backbone("test_resnet", 32, pretrained=False),
        TrainSettings(),
    )
    network = Network(backbone, Heads(backbone.width, 3, multi_label=False, frozen=False))
    world = World(torch.device(device))
    learner = Learner(network, torch.ones(1, 3), settings, make_plan(settings, 100, 3), world).to(device)
    learner.enter(FULL)
    parts = (
        torch.randn(4, 3, 32, 32),
        torch.randn(4, 3, 32, 32),
        torch.ones(4, 1).long(),
        torch.ones(4, 1).bool(),
    )
    return learner, Batch(*(part.to(device) for part in parts))


def test_a_key_does_not_depend_on_the_rest_of_its_batch():
    learner, batch = learner_and_batch("cpu")
    other = batch._replace(key=torch.cat([batch.key[:1], 5 * torch.randn(3, 3, 32, 32)]))
    torch.testing.assert_close(*(learner.step(learner.network, b, FULL).key[0] for b in (batch, other)))


@pytest.mark.parametrize(("policy", "label"), [("capro", 1), ("mopro", 2)])
def test_only_capro_protects_an_anchor_that_the_model_doubts(policy, label):
    learner, batch = learner_and_batch("cpu")
    learner.settings = TrainSettings(noise_policy=policy, gamma=0.6)
    learner.network.heads.classifier.bias.data[2] = 20
    assert learner.step(learner.network, batch, FULL).labels.unique().tolist() == [label]


def test_the_key_encoder_follows_by_momentum():
    learner, batch = learner_and_batch("cpu")
    result = learner.step(learner.network, batch, FULL)
    query, key = (next(encoder.parameters()) for encoder in (learner.network.encoder, learner.key_encoder))
    before = key.clone()
    query.data += 1
    learner.remember(result, FULL)
    assert learner.plan.encoder_momentum == 0.9
    torch.testing.assert_close(key, before + 0.1)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_step_never_reads_a_value_back_from_the_device(device):
    """A meta tensor has no values, so any such read fails on it too."""
    learner, batch = learner_and_batch(device)
    optimizer = PhaseOptimizer(learner.network, learner.settings, FULL, 2) if device == "cuda" else None
    for step in range(2):
        if optimizer:
            torch.cuda.set_sync_debug_mode("error" if step else "default")
        try:
            result = learner.step(learner.network, batch, FULL)
            loss = sum(result.losses.values())
            optimizer.step(loss, FULL, step) if optimizer else loss.backward()
            learner.remember(result, FULL)
        finally:
            if optimizer:
                torch.cuda.set_sync_debug_mode("default")
    assert learner.dictionary.pushed == 8


SPY = """
import gc, os, runpy
gc.disable()
import torch
from capro.train.loop.trainer import Trainer
real = Trainer.run_epoch
def spy(trainer):
    row = real(trainer)
    torch.save(trainer.learner.state_dict(), f"rank{os.environ['RANK']}.pt")
    return row
Trainer.run_epoch = spy
runpy.run_module("capro.train", run_name="__main__")
"""


@pytest.mark.slow
def test_two_processes_hold_the_same_keys_queue_and_prototypes(run, tmp_path):
    settings = {"train.mode": "finetune", "train.backbone": "test_resnet", "train.pretrained": False}
    settings |= {"train.image_size": 32, "train.epochs": 4, "train.mixup": "always", "runtime.device": "cpu"}
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    arguments = [
        f"--master-port={free_port()}",
        "--",
        put(tmp_path / "spy.py", SPY),
        "--run",
        run,
        *flags(settings),
    ]
    done = subprocess.run([*launcher, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["prototypes.vectors"].norm(dim=2).min() > 0.99 and first["dictionary.keys"].any(dim=1).all()
    assert capro.load_model(run / "models/default").card.finished
