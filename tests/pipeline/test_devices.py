"""Processes, several GPUs and their memory, as far as a CPU can stand in for them."""

import os
from functools import partial

import pytest
import torch

import capro
from capro.pipeline import runtime, shards
from capro.pipeline.encoders.backbones import load_backbone
from capro.pipeline.encoders.passes import Passes
from capro.pipeline.runtime import RuntimeSettings
from capro.train.loop.augmenting import recoloured
from capro.train.model.classifier import Classifier
from capro.train.model.folder import Card
from helpers import QUICK, assert_same_manifest


@pytest.fixture
def four_gpus(monkeypatch):
    probed = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(runtime, "_is_usable", lambda gpu: not probed.append(gpu))
    return probed


def test_each_rank_touches_only_its_own_gpu(four_gpus, monkeypatch):
    assert RuntimeSettings().gpus() == [0, 1, 2, 3] and RuntimeSettings(device="cuda:2").gpus() == [2]
    assert RuntimeSettings(device="cpu").gpus() == [] and RuntimeSettings(devices="3, 1").gpus() == [3, 1]
    four_gpus.clear()
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert RuntimeSettings(devices=[2, 3]).own_device() == "cuda:3" and four_gpus == ["cuda:3"]
    with pytest.raises(capro.CaproError, match="has no GPU 4"):
        RuntimeSettings(devices=4).own_device()


def test_a_batch_that_does_not_fit_is_halved():
    passes, inputs = Passes(torch.device("cuda")), torch.arange(32)

    def forward(room, part):
        if len(inputs[part]) > room:
            raise torch.OutOfMemoryError
        return 2 * inputs[part]

    assert torch.equal(passes.run(partial(forward, 5), 32), 2 * inputs)
    with pytest.raises(capro.CaproError, match="even one image"):
        passes.run(partial(forward, 0), 32)


@pytest.mark.parametrize("multi_label", [False, True])
def test_every_tensor_of_a_model_follows_it_to_its_device(multi_label):
    """A meta tensor refuses to meet one on the CPU, as a CUDA tensor does."""
    backbone = load_backbone("test_resnet", 32, pretrained=False)
    classes = [{"name": "a"}, {"name": "b"}]
    card = Card(
        chosen={},
        settings={"mode": "frozen"},
        data="",
        classes=classes,
        width=backbone.width,
        multi_label=multi_label,
    )
    model = Classifier(card, backbone).to("meta")
    pixels = recoloured(torch.empty(2, 3, 32, 32, device="meta"), torch.Generator())
    scores, known = model.judge(backbone(model.transform.normalise_batch(pixels)))
    assert scores.is_meta and known.is_meta and scores.shape == (2, 2)


def test_processes_give_the_manifest_that_threads_give(run, tmp_path, monkeypatch):
    monkeypatch.setitem(shards._WORTH_PROCESSES, "cores", 1)
    settings = RuntimeSettings(workers=2)
    assert os.getpid() not in shards.run_shards("asking", [os.getpid] * 4, [1] * 4, settings, spread="cores")
    with pytest.raises(capro.CaproError, match="A worker died"):
        shards.run_shards("dying", [partial(os._exit, 1)] * 2, [1] * 2, settings, spread="cores")
    scrape = run / "scrape"
    inputs = {"classes": scrape / "classes.csv", "val": scrape / "val.csv", "until": "verdict"}
    capro.clean(
        scrape / "scrape.csv", run=tmp_path / "again", settings=QUICK | {"runtime.workers": 2}, **inputs
    )
    assert_same_manifest(run, tmp_path / "again")


def test_one_command_trains_in_a_process_for_each_gpu(run, monkeypatch, capfd):
    monkeypatch.setattr(RuntimeSettings, "gpus", lambda _: [0, 1])
    tiny = {"train.mode": "finetune", "train.backbone": "test_resnet", "train.pretrained": False}
    model = capro.fit(
        run, settings=tiny | {"train.image_size": 32, "train.epochs": 3, "runtime.device": "cpu"}
    )
    assert (
        capro.load_model(model).card.settings["epochs"] == 3 and capfd.readouterr().err.count("Model:") == 1
    )
