"""Processes, several GPUs and their memory, as far as a CPU can stand in for them."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
import torch

import capro
from capro.pipeline import devices, shards
from capro.pipeline.encoders.backbones import load_backbone
from capro.pipeline.encoders.passes import Passes
from capro.pipeline.runtime import RuntimeSettings
from capro.pipeline.workers import decoding_threads
from capro.train.loop.augmenting import recoloured
from capro.train.model.classifier import Classifier
from capro.train.model.folder import Card
from helpers import QUICK, assert_same_manifest


@pytest.fixture
def cards(monkeypatch):
    """It gives this machine made-up cards of 80 GiB, each with so many GiB free and of such a generation."""

    def install(*free, majors=None):
        found = [
            SimpleNamespace(uuid=n, total_memory=80 << 30, major=major, minor=0)
            for n, major in enumerate(majors or [9] * len(free))
        ]
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", found.__len__)
        monkeypatch.setattr(torch.cuda, "get_device_properties", found.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "sm_100", "compute_100"])
        monkeypatch.setattr(
            devices, "_free_by_uuid", lambda: {f"GPU-{n}": x << 30 for n, x in enumerate(free)}
        )
        monkeypatch.setattr(devices, "_usable", devices._usable.__wrapped__)

    return install


@pytest.mark.parametrize(
    ("free", "majors", "chosen", "said"),
    [
        ([1, 79, 79], None, [1, 2], "GPU 0 is passed over: only 1.0 GiB are free"),
        ([5, 30], None, [1], "GPU 0 is passed over"),
        ([1, 2], None, [], "GPU 1 is passed over"),
        ([79, 79], [7, 9], [1], "GPU 0 is passed over: it is too old"),
        ([79], [6], [], f"{sys.executable}"),
    ],
)
def test_gpus_are_chosen_by_their_free_memory(cards, caplog, free, majors, chosen, said):
    cards(*free, majors=majors)
    assert RuntimeSettings().gpus() == chosen and said in caplog.text
    assert RuntimeSettings().own_device() == (f"cuda:{chosen[0]}" if chosen else "cpu")


def test_a_rank_takes_what_was_chosen_for_it_however_busy_that_is_by_now(cards, monkeypatch):
    cards(79, 0, 0, 0)
    assert RuntimeSettings(device="cuda:2").gpus() == [2] and RuntimeSettings(devices="3, 1").gpus() == [3, 1]
    with pytest.raises(capro.CaproError, match="has no GPU 4"):
        RuntimeSettings(devices=4).own_device()
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert RuntimeSettings().own_device() == "cuda:1"
    monkeypatch.setenv(*devices.handed_on([2, 3]).popitem())
    assert RuntimeSettings().own_device() == "cuda:3" and RuntimeSettings(device="cpu").own_device() == "cpu"


def test_auto_takes_apples_gpu_and_all_its_users_take_turns(monkeypatch):
    monkeypatch.setattr(devices, "_usable", list)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert RuntimeSettings().own_device() == "mps"

    def forward(_):
        with ThreadPoolExecutor() as other:
            return torch.tensor([other.submit(devices.TURN.acquire, blocking=False).result()])

    assert not Passes(torch.device("mps")).run(forward, 1)


def test_a_small_card_has_few_processes_which_decode_on_all_the_cores(cards, monkeypatch):
    cards(7, 7)
    settings = RuntimeSettings(workers=16, devices=[1])
    assert shards.run_shards("x", [decoding_threads] * 4, [9999] * 4, settings, spread="gpus") == [8] * 4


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


@pytest.mark.slow
def test_processes_give_the_manifest_that_threads_give(run, tmp_path, monkeypatch):
    monkeypatch.setitem(shards._WORTH_PROCESSES, "cores", 1)
    settings = RuntimeSettings(workers=2)
    assert os.getpid() not in shards.run_shards("asking", [os.getpid] * 4, [1] * 4, settings, spread="cores")
    with monkeypatch.context() as patch:  # Once they run, they take even a little work.
        patch.setitem(shards._WORTH_PROCESSES, "cores", 1000)
        assert os.getpid() not in shards.run_shards(
            "asking", [os.getpid] * 2, [1] * 2, settings, spread="cores"
        )
    with pytest.raises(capro.CaproError, match="A worker died"):
        shards.run_shards("dying", [partial(os._exit, 1)] * 2, [1] * 2, settings, spread="cores")
    scrape = run / "scrape"
    inputs = {"classes": scrape / "classes.csv", "val": scrape / "val.csv", "until": "verdict"}
    capro.clean(
        scrape / "scrape.csv", run=tmp_path / "again", settings=QUICK | {"runtime.workers": 2}, **inputs
    )
    assert_same_manifest(run, tmp_path / "again")


@pytest.mark.slow
def test_one_command_trains_in_a_process_for_each_gpu(run, monkeypatch, capfd):
    monkeypatch.setattr(RuntimeSettings, "gpus", lambda _: [0, 1])
    tiny = {"train.mode": "finetune", "train.backbone": "test_resnet", "train.pretrained": False}
    model = capro.fit(
        run, settings=tiny | {"train.image_size": 32, "train.epochs": 3, "runtime.device": "cpu"}
    )
    assert (
        capro.load_model(model).card.settings["epochs"] == 3 and capfd.readouterr().err.count("Model:") == 1
    )
