import json
import shutil

import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import capro
from capro.train.loop.trainer import Trainer
from helpers import QUICK, ROOT, clean_vectors, put, vector_rows

TINY = {
    "train.mode": "finetune",
    "train.backbone": "test_resnet",
    "train.pretrained": False,
    "train.image_size": 32,
    "train.epochs": 4,
}
UNSEEN = [
    ("crane", "bird", 20),
    ("boxer", "dog", 20),
    ("iris", "flower", 20),
    ("", "machine", 10),
    ("", "new", 10),
]


def weights(model):
    return {f"{file.stem}/{k}": v for file in model.glob("*.safetensors") for k, v in load_file(file).items()}


def unseen(folder, groups=UNSEEN):
    vector_rows(groups, seed=1).to_parquet(folder / "test.parquet")
    return folder / "test.parquet"


def test_a_model_knows_its_classes_and_says_none_of_these(homonym_run, tmp_path):
    model = capro.fit(homonym_run, val=unseen(tmp_path))
    found = capro.evaluate(unseen(tmp_path), model=model)
    assert found["top1"] == 1 and found["open_auroc"] > 0.95 and found["open_c_f1"] > 0.8
    predictions = capro.predict(unseen(tmp_path), model=model)
    assert predictions["labels"][60:].map(len).mean() < 0.2
    assert predictions["scores"].map(sum).to_numpy() == pytest.approx(1, abs=1e-5)
    history = pd.read_parquet(model / "metrics.parquet")
    assert list(history["phase"].unique()) == ["vanilla", "capro"] and history["val_top1"].iloc[-1] == 1
    outcome = pd.read_parquet(model / "labels.parquet").set_index("id")["outcome"]
    assert set(outcome[outcome.index.str.startswith("machine")]) == {"left_out"}
    assert "human labels of the validation set" in (model / "report.html").read_text()


def test_noise_removal_mends_web_labels_and_vanilla_does_not(tmp_path):
    clean_vectors(
        tmp_path,
        vector_rows([*((label, subject, 80) for label, subject, _ in UNSEEN[:3]), ("iris", "dog", 8)]),
    )
    for method, mended in (("capro", ["boxer"]), ("vanilla", ["iris"])):
        model = capro.fit(
            tmp_path / "run", name=method, settings={"train.method": method, "train.use_verdicts": False}
        )
        labels = pd.read_parquet(model / "labels.parquet")["labels"][-8:]
        assert sum(list(found) == mended for found in labels) >= 6


def test_multi_label_from_ingest_to_prediction(multi_label_run, tmp_path):
    model, test = (
        capro.fit(multi_label_run),
        unseen(tmp_path, [("boxer", "dog", 20), ("crane|iris", "bird+flower", 20)]),
    )
    assert capro.evaluate(test, model=model)["map"] > 0.98
    assert (
        capro.predict(test, model=model)["labels"].map("|".join).value_counts()[["boxer", "crane|iris"]].min()
        >= 17
    )


@pytest.mark.parametrize("fixture", ["homonym_run", "multi_label_run"])
def test_every_ablation_is_a_setting_that_changes_the_model(request, fixture):
    run, seen = request.getfixturevalue(fixture), set()
    variants = [
        {},
        *({"train.reference": name} for name in ("bootstrap", "smoothing", "scc", "ncr", "none")),
        {"train.mixup": "always"},
        {"train.prototype_update_every": 0},
    ]
    for number, variant in enumerate(variants):
        settings = {"train.epochs": 4, "train.use_verdicts": False, **variant}
        model = capro.fit(run, name=f"m{number}", settings=settings)
        seen.add(b"".join(w.numpy().tobytes() for name, w in weights(model).items() if "/heads." in name))
    assert len(seen) == len(variants)


@pytest.mark.parametrize("settings", [{"train.epochs": 5}, TINY], ids=["frozen", "finetune"])
def test_a_run_stopped_after_every_epoch_ends_like_an_unbroken_one(run, monkeypatch, settings):
    unbroken, real = capro.fit(run, name="unbroken", settings=settings), Trainer.run_epoch

    def one_epoch(trainer):
        if hasattr(trainer, "has_run"):
            raise KeyboardInterrupt
        trainer.has_run = True
        return real(trainer)

    monkeypatch.setattr(Trainer, "run_epoch", one_epoch)
    for _ in range(settings["train.epochs"] - 1):
        with pytest.raises(KeyboardInterrupt):
            capro.fit(run, settings=settings)
        with pytest.raises(capro.CaproError, match="not fully trained"):
            capro.load_model(run / "models/default")
    torch.testing.assert_close(weights(capro.fit(run)), weights(unbroken), rtol=0, atol=0)


def test_a_finished_model_is_left_alone_and_never_lost(homonym_run, caplog):
    model = capro.fit(homonym_run, settings={"train.epochs": 2})
    first, written = weights(model), (model / "weights.safetensors").stat().st_mtime_ns
    assert (capro.fit(homonym_run) / "weights.safetensors").stat().st_mtime_ns == written
    capro.fit(homonym_run, settings={"train.seed": 1})
    assert "train.seed changed from 0 to 1" in caplog.text
    torch.testing.assert_close(weights(model.with_name("default.1")), first)
    capro.clean(run=homonym_run, settings={"match.top_k": 5})
    capro.fit(homonym_run)
    assert "the manifest or the images changed" in caplog.text and capro.load_model(
        model.with_name("default.2")
    )


def test_a_loss_that_is_not_finite_leaves_the_last_good_state(homonym_run, monkeypatch):
    monkeypatch.setattr(
        "capro.train.method.losses.bootstrapping", lambda logits, *_: logits.sum() * torch.nan
    )
    with pytest.raises(capro.CaproError, match="not finite in epoch 2"):
        capro.fit(homonym_run, settings={"train.epochs": 4})
    state = weights(homonym_run / "models/default")
    assert state["resume/epochs/done"] == 1 and all(tensor.isfinite().all() for tensor in state.values())


def test_a_model_folder_predicts_alone(run, tmp_path):
    model = shutil.move(capro.fit(run), tmp_path / "alone")
    images = shutil.move(run / "scrape/images", tmp_path / "images")
    shutil.rmtree(run)
    found = capro.predict(images, model=model).set_index("id")
    assert list(found.loc["sailboat-0.jpg", "labels"]) == ["sailboat"]
    assert found.loc["broken.jpg", "problem"] == "unreadable" and not len(found.loc["broken.jpg", "labels"])

    module = capro.load_model(model)
    Image.open(images / "bird-val0.jpg").save(tmp_path / "one.png")
    scores = module(module.transform(Image.open(tmp_path / "one.png"))[None]).softmax(1)
    assert module.classes == ["crane", "mouse", "palm", "sailboat"]
    one = capro.predict(tmp_path / "one.png", model=model)
    assert scores[0].tolist() == pytest.approx(one["scores"][0], abs=1e-4)
    with pytest.raises(capro.CaproError, match="other than predictions"):
        capro.predict(images, model=model, to=put(tmp_path / "mine.parquet", "mine"))


@pytest.mark.parametrize("recipe", ["webvision1k", "google500", "nus-wide"])
def test_the_papers_loop_runs_without_outside_image_weights(run, tmp_path, recipe):
    table = pd.read_csv(run / "scrape/scrape.csv")
    if recipe == "nus-wide":
        table.loc[:9, "label"] = "crane|palm"
    if recipe == "google500":
        table["split"] = "google"
    table.to_csv(run / "scrape/scrape.csv", index=False)
    paper, configs = tmp_path / "paper", ROOT / "configs"
    capro.clean(
        run / "scrape/scrape.csv",
        run=paper,
        classes=run / "scrape/classes.csv",
        until="dedupe",
        config=configs / f"{recipe}.toml",
        settings={"runtime.prefect": False, "sight.model": "none"},
    )
    assert not (paper / "stages/encode-images").exists()
    small = {"train.batch_size": 32, "train.queue_size": 50, "train.image_size": 32}
    vanilla = capro.fit(
        paper,
        name="vanilla",
        config=configs / f"{recipe}-vanilla.toml",
        settings=TINY | small | {"train.epochs": 1},
    )
    capro.clean(run=paper, until="match", settings={"images.model": vanilla})
    shrunk = {
        "train.epochs": 4,
        "train.refit_epochs": 1,
        "train.prototypes_from": 1,
        "train.noise_removal_from": 2,
    }
    model = capro.fit(paper, settings=small | shrunk)
    assert list(pd.read_parquet(model / "metrics.parquet")["phase"]) == ["capro"] * 3 + ["refit"]
    assert json.loads((model / "model.json").read_text())["multi_label"] == (recipe == "nus-wide")
    assert len(capro.predict(run / "scrape/val.csv", model=model)) == 21
    with pytest.raises(capro.CaproError, match="this run's encoder"):
        capro.fit(paper, name="vanilla", settings={"train.batch_size": 16})


def test_fine_tuning_reads_images_inside_parquet_with_workers(run, tmp_path):
    capro.export(run, to=tmp_path / "packed", format="parquet")
    inputs = {"classes": run / "scrape/classes.csv", "settings": QUICK | {"dedupe.altered_copies": False}}
    capro.clean(tmp_path / "packed", run=tmp_path / "again", until="dedupe", **inputs)
    settings = TINY | {"train.method": "vanilla", "train.use_verdicts": False, "train.epochs": 1}
    alone = capro.fit(tmp_path / "again", settings=settings)
    helped = capro.fit(tmp_path / "again", name="workers", settings=settings | {"runtime.workers": 2})
    assert pd.read_parquet(alone / "metrics.parquet")["unreadable"].max() == 0
    torch.testing.assert_close(weights(helped), weights(alone))


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [{}, TINY], ids=["frozen", "finetune"])
def test_training_on_a_gpu(run, settings):
    model = capro.fit(run, settings=settings | {"runtime.device": "cuda"})
    on_gpu, on_cpu = (
        capro.predict(run / "scrape/val.csv", model=model, settings={"runtime.device": d})
        for d in ("cuda", "cpu")
    )
    assert on_gpu["known"].to_numpy() == pytest.approx(on_cpu["known"].to_numpy(), abs=0.02)
