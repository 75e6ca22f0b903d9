"""Held-out labels, the early stop, one class, many classes, and learning from what was dropped."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
import torch.nn.functional as F

import capro
from capro.train.loop.dataset import held_out_rows
from capro.train.loop.labels import Labels
from capro.train.model.network import Heads
from capro.train.model.novelty import Novelty
from capro.train.settings import TrainSettings
from helpers import CLASSES, clean_vectors, vector_rows


def test_every_class_holds_out_its_share_but_a_small_one_or_a_small_set_none():
    def held_out(sizes, **settings):
        label = np.repeat(np.arange(len(sizes)), sizes)
        labels = Labels.of_pairs(
            np.arange(len(label)), label, np.ones(len(label)), (len(label), len(sizes)), False
        )
        return np.bincount(label, held_out_rows(labels, TrainSettings(**settings))).tolist()

    assert held_out([400, 100, 19]) == [20, 5, 0]
    assert held_out([100, 100]) == held_out([400, 100], use_verdicts=False) == [0, 0]
    assert sum(held_out([300_000, 100_000])) == 5000


@pytest.mark.slow
def test_held_out_rows_end_an_open_schedule(run, monkeypatch):
    monkeypatch.setattr("capro.train.loop.job._ENOUGH_TO_STOP", 5)
    monkeypatch.setattr("capro.train.loop.job._LEAST_GAIN", 2)
    settings = {"train.mode": "finetune", "train.image_size": 16}
    monkeypatch.setattr("capro.train.loop.dataset._USUAL_HELD_OUT", 0.2)
    monkeypatch.setattr("capro.train.loop.dataset._FEWEST_HELD_OUT", 1)
    model = capro.fit(run, settings=settings | {"train.backbone": "timm/resnet18.a1_in1k"})
    history = pd.read_parquet(model / "metrics.parquet")
    assert len(history) < 20 and list(history["phase"][-4:]) == ["capro", "refit", "refit", "refit"]
    assert capro.load_model(model).card.held_out["top1"] > 0.25


def test_noise_removal_overrules_only_the_labels_that_the_judge_is_unsure_of(homonym_run, monkeypatch):
    def rejects_all_it_may(opinion, labels, protected, *rest):
        return labels.where(protected, -1)

    monkeypatch.setattr("capro.train.method.noise.remove_noise", rejects_all_it_may)
    labels = pq.read_table(homonym_run / "labels.parquet")
    scores = np.resize(np.float32([0.79, 0.81]), len(labels))
    labels = labels.drop_columns("score").append_column("score", [scores])
    pq.write_table(labels, homonym_run / "labels.parquet")
    monkeypatch.setattr("capro.pipeline.runner.Pipeline.require", lambda *given: None)

    after = pd.read_parquet(capro.fit(homonym_run, settings={"train.epochs": 4}) / "labels.parquet")
    kept = labels.to_pandas().query("verdict in ['keep', 'relabel']")
    expected = set(kept.query("anchor or score > 0.8")["id"])
    assert set(after.query("outcome == 'kept'")["id"]) == expected
    assert kept["anchor"].sum() < len(expected) < len(kept)


def test_labels_in_review_are_noisy_labels_for_capro_and_none_for_vanilla(homonym_run):
    usual = pd.read_parquet(homonym_run / "labels.parquet").query("verdict == 'keep'")["score"].median()
    capro.clean(run=homonym_run, settings={"verdict.keep_above": float(usual)})
    in_review = pd.read_parquet(homonym_run / "labels.parquet").query("reason == 'borderline'")["id"]
    for method, outcome in {"capro": "kept", "vanilla": "left_out"}.items():
        model = capro.fit(homonym_run, name=method, settings={"train.method": method, "train.epochs": 4})
        after = pd.read_parquet(model / "labels.parquet").set_index("id")["outcome"][in_review]
        assert len(after) > 20 and (after == outcome).mean() > 0.8
        assert capro.load_model(model).card.cross_validation["top1_by_class"] > 0.7


def test_rejecting_every_label_is_said(homonym_run, monkeypatch, caplog):
    monkeypatch.setattr("capro.train.method.noise.remove_noise", lambda _, labels, *rest: labels * 0 - 1)
    capro.fit(homonym_run, settings={"train.epochs": 4})
    assert "rejected every label" in caplog.text


def test_one_keyword_gives_a_detector(tmp_path):
    clean_vectors(tmp_path, vector_rows([("boxer", "dog", 60)]), {"boxer": CLASSES["boxer"]})
    unseen = vector_rows([("boxer", "dog", 30), ("", "flower", 30)], seed=1)
    found = capro.predict(unseen, model=capro.fit(tmp_path / "run", val=unseen))
    assert (found["labels"].map(len) == unseen["label"].astype(bool)).mean() >= 0.9


def test_many_labels_share_one_view_and_still_learn(multi_label_run, monkeypatch):
    assert sum(weights.numel() for weights in Heads(384, 5000, True, True).parameters()) < 4_000_000
    monkeypatch.setattr("capro.train.model.network._MOST_OWN_VIEWS", 2)
    unseen = vector_rows([("boxer", "dog", 20), ("crane|iris", "bird+flower", 20)], seed=1)
    assert (
        capro.evaluate(unseen, model=capro.fit(multi_label_run, settings={"train.epochs": 10}))["map"] > 0.98
    )


def test_known_is_nearness_to_a_class_and_not_to_a_dropped_image_plus_the_plain_fit():
    v = torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    labels, novelty, zero = torch.arange(40) % 3 - 1, Novelty(8, 2), torch.ones(8)
    novelty.fit(v[:30], labels[:30], zero)
    novelty.weigh_fit(0.1, 2)
    unit = F.normalize((v - v[:30].mean(0)) @ novelty.whitening)
    centres, poles = (
        [F.normalize(x[:30][labels[:30] == label].sum(0), dim=0) for label in (0, 1)]
        for x in (unit, v - zero)
    )
    to_dropped = (unit @ unit[:30][labels[:30] < 0].T).amax(1).clamp_min(0)
    usual = to_dropped[:30][labels[:30] >= 0].median()
    slow = [
        max(unit[n] @ centre for centre in centres)
        - 0.5 * max(to_dropped[n] - usual, 0)
        + 0.1 * (max((v[n] - zero) @ pole for pole in poles) - 2)
        for n in range(30, 40)
    ]
    torch.testing.assert_close(novelty.terms(v[30:], torch.ones(10, 2) / 2)[:, :2].sum(1), torch.stack(slow))
