"""No mode or method changes what a person decided."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import capro
from capro.pipeline.run import Run
from capro.train.distributed import World
from capro.train.loop import networks, solving
from capro.train.loop.dataset import read_training_set
from capro.train.loop.encoders import Encoders, Encoding
from capro.train.loop.feeds import VectorFeed
from capro.train.loop.trainer import Trainer
from capro.train.method import losses
from capro.train.method.step import Learner
from capro.train.settings import TrainSettings
from capro.train.sources import models_of
from helpers import manifest, said

WEB = {"train.use_verdicts": False, "train.epochs": 2}
TWELVE = [f"bird+flower-{number}" for number in range(150, 162)]
# Each answer is at odds with its picture, so a model would overrule it.
ANSWERS = {
    "homonym_run": [
        ("dog-130", "relabel", "iris"),
        ("bird-0", "relabel", "boxer"),
        ("machine-50", "keep"),
        ("bird-1", "drop"),
    ],
    "multi_label_run": [
        *((id_, "drop", "iris") for id_ in TWELVE[:3]),
        ("dog-50", "add", "crane"),
        (TWELVE[3], "drop"),
    ],
}
VARIANTS = [
    {},
    {"noise_policy": "mopro"},
    {"noise_policy": "none"},
    {"method": "vanilla"},
    {"noise_policy": "mopro", "use_verdicts": False},
    {"method": "vanilla", "use_verdicts": False},
    {"mixup": "always"},
    *({"reference": name} for name in ("bootstrap", "smoothing", "scc", "ncr")),
]


@pytest.fixture(scope="module", params=ANSWERS)
def answered(request, tmp_path_factory):
    run = shutil.copytree(
        request.getfixturevalue(f"_{request.param}"), tmp_path_factory.mktemp("said") / "run"
    )
    capro.correct(run, said(*ANSWERS[request.param]))
    return Run.at(run)


def training_set(run, settings):
    return read_training_set(run, settings, pa.chunked_array([], pa.string()))


def vectors_of(run, data):
    return Encoders(run, data, None)._images().vectors


def decided_in(run, data):
    """N x C each: what a person confirmed, and what a person dropped."""
    ids, names = data.ids.to_pylist(), [spec.name for spec in data.classes]
    found = np.zeros((2, len(ids), len(names)), bool)
    for row in pd.read_parquet(run.path / "labels.parquet").query("reason == 'corrected'").itertuples():
        found[int(row.verdict == "drop"), ids.index(row.id), names.index(row.label)] = True
    assert found[0].any() and found[1].any()
    return torch.from_numpy(found)


@pytest.fixture
def contrary(monkeypatch):
    """A model that is sure of another label at every step."""
    calls = iter(range(10**6))

    def opinion(learner, logits, z):
        return losses.one_hot(torch.full(logits.shape[:2], next(calls) % logits.shape[2]), logits.shape[2])

    monkeypatch.setattr(Learner, "_opinion", opinion)
    monkeypatch.setattr(
        Learner,
        "_opinion_of_keys",
        lambda learner, keys: losses.softmax(learner.network.heads.auxiliary_logits(keys)),
    )


def watched(trainer, monkeypatch):
    """The rows of each step, with the labels and the references that its losses get."""
    steps, real_step = [], trainer._step

    def step(rows, *rest):
        steps.append({"rows": rows, "classification": [], "bootstrapping": []})
        return real_step(rows, *rest)

    def watch(name):
        real = getattr(losses, name)
        monkeypatch.setattr(losses, name, lambda *given: steps[-1][name].append(given[1:]) or real(*given))

    trainer._step = step
    watch("classification")
    watch("bootstrapping")
    return steps


def assert_obeyed(steps, confirmed, dropped, multi_label):
    for step in steps:
        yes, no = confirmed[step["rows"]], dropped[step["rows"]]
        labels = step["classification"][0][0]
        present = labels == (1 if multi_label else torch.arange(yes.shape[1]))
        assert present[yes].all() and not present[no].any()
        for reference, counts in step["bootstrapping"]:
            assert not counts[(yes | no) if multi_label else yes.any(1, keepdim=True)].any()
            assert multi_label or not reference[:, 0][no].any()


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_losses_get_what_a_person_decided(answered, variant, contrary, monkeypatch):
    settings = TrainSettings(epochs=5, **variant)
    data = training_set(answered, settings)
    vectors, (confirmed, dropped) = vectors_of(answered, data), decided_in(answered, data)

    def new_trainer():
        network = networks.frozen(Encoding(None, vectors), data, settings)
        return Trainer(network, data, VectorFeed(vectors), settings, World(torch.device("cpu")))

    trainer = new_trainer()
    while not trainer.finished:  # Each epoch is resumed from the one before.
        with monkeypatch.context() as patch:
            steps = watched(trainer, patch)
            trainer.run_epoch()
        assert_obeyed(steps, confirmed, dropped, data.labels.multi_label)
        state, trainer = trainer.state(), new_trainer()
        trainer.restore(state)

    weights = solving.weights_of(trainer.cleaned_labels(), data).toarray()
    assert weights[confirmed].all() and not weights[dropped].any()
    left_out = data.ids.to_pylist().index(TWELVE[3] if data.labels.multi_label else "bird-1")
    assert not weights[left_out].any()
    if settings.noise_policy == "mopro":  # Other labels did change.
        assert (weights != solving.weights_of(data.labels, data).toarray()).any()


def test_an_image_is_not_moved_to_a_class_that_was_dropped_for_it(homonym_run):
    settings = TrainSettings(noise_policy="mopro", gamma=0.4)
    data = training_set(Run.at(homonym_run), settings)
    rows = np.array([data.ids.to_pylist().index(id_) for id_ in ("dog-130", "dog-131")])
    decided = data.labels.entries.tolil() * 0
    decided[rows[0], 2] = -1
    labels, vectors = data.labels.held_to(decided.tocsr()), vectors_of(Run.at(homonym_run), data)
    network = networks.frozen(Encoding(None, vectors), data, settings)
    network.heads.classifier.bias.data[2] = 20
    learner = Trainer(network, data, VectorFeed(vectors), settings, World(torch.device("cpu"))).learner
    cleaned = learner.cleaned(torch.from_numpy(vectors[rows]), *labels.choices(rows), labels.decisions(rows))
    assert cleaned[:, 0].tolist() == [-1, 2]


def test_a_teacher_has_no_say_in_it(answered):
    data = training_set(answered, TrainSettings())
    given, (confirmed, dropped) = solving.weights_of(data.labels, data), decided_in(answered, data)
    teacher = solving.Solution(vectors_of(answered, data), None, data, given[:, [1, 2, 0]])
    taught = solving.distilled(given, teacher).toarray()
    assert (taught[confirmed] == 1).all() and not taught[dropped].any() and (taught != given.toarray()).any()


def with_a_copy(run):
    """The manifest once a bird has been copied, the copy's id, and its original's."""
    table = pd.read_csv(run / "scrape/scrape.csv")
    bird = table[table["image"].str.contains("bird-")].iloc[:1]
    shutil.copy(run / "scrape" / bird["image"].item(), run / "scrape/images/copy.jpg")
    pd.concat([table, bird.assign(image="images/copy.jpg")]).to_csv(run / "scrape/scrape.csv", index=False)
    capro.clean(run=run)
    rows = manifest(run)
    copy = rows.query("reason == 'duplicate'").index[0]
    return rows, copy, rows["duplicate_of"][copy]


def test_a_preferred_copy_takes_its_originals_place_and_that_is_no_stranger(run):
    _, copy, original = with_a_copy(run)
    capro.correct(run, said((copy, "prefer")))
    data = training_set(Run.at(run), TrainSettings())
    ids = data.ids.to_pylist()
    assert original not in ids and data.labels.takes_part[ids.index(copy)]


def test_fine_tuning_keeps_it_and_knows_it_by_any_copy(run, contrary):
    rows, copy, original = with_a_copy(run)
    moved = rows.query("verdict == 'keep' and id != @original and id.str.contains('bird')").index[0]
    capro.correct(run, said((copy, "prefer"), (copy, "drop"), (moved, "relabel", "mouse")))
    settings = {"train.mode": "finetune", "train.backbone": "test_resnet", "train.pretrained": False}
    settings |= WEB | {"train.image_size": 32, "train.epochs": 3, "train.noise_policy": "mopro"}
    after = pd.read_parquet(capro.fit(run, settings=settings) / "labels.parquet").set_index("id")
    assert list(after["labels"][moved]) == ["mouse"] and after["outcome"][original] == "left_out"
    assert (after["outcome"] == "relabelled").any()


def test_a_label_dropped_on_twelve_images_is_not_put_back(multi_label_run):
    capro.correct(multi_label_run, said(*((id_, "drop", "iris") for id_ in TWELVE)))
    after = pd.read_parquet(capro.fit(multi_label_run) / "labels.parquet").set_index("id")
    assert after["labels"][TWELVE].map(list).tolist() == [["crane"]] * 12


def test_a_new_answer_outdates_a_model_on_web_labels_and_undoing_it_does_not(homonym_run, caplog):
    model, run = capro.fit(homonym_run, settings=WEB), Run.at(homonym_run)
    capro.correct(homonym_run, said(("bird-1", "drop")))
    assert models_of(run) == {model: False}
    capro.undo(homonym_run)
    assert models_of(run) == {model: True}
    capro.correct(homonym_run, said(("bird-2", "drop")))
    capro.fit(homonym_run)
    assert "a person's answers changed" in caplog.text and models_of(run)[model]


def test_a_model_that_recorded_no_decisions_stands_until_the_next_answer(homonym_run):
    capro.correct(homonym_run, said(("bird-1", "drop")))
    card = capro.fit(homonym_run, settings=WEB) / "model.json"
    card.write_text(json.dumps({k: v for k, v in json.loads(card.read_text()).items() if k != "decisions"}))
    assert models_of(Run.at(homonym_run)) == {card.parent: True}
    os.utime(card, (0, card.stat().st_mtime - 2))
    capro.correct(homonym_run, said(("bird-2", "drop")))
    assert models_of(Run.at(homonym_run)) == {card.parent: False}


def test_answers_hold_on_web_labels_after_half_a_cleaning(homonym_run, caplog):
    capro.correct(homonym_run, said(("bird-1", "drop")))
    capro.clean(run=homonym_run, until="match", settings={"match.top_k": 5})
    after = pd.read_parquet(capro.fit(homonym_run, settings=WEB) / "labels.parquet").set_index("id")
    assert list(after.query("outcome == 'left_out'").index) == ["bird-1"]
    assert "The verdicts are out of date" in caplog.text
