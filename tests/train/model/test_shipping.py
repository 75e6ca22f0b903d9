"""A model in use: from Python, as ONNX, as a folder for the hub, in `evaluate`, and in its report."""

import contextlib
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

import capro
from capro.flows.cli import app
from helpers import MARKUP, ROOT, command, put, vector_rows

OLD_PYTHON = Path(sys.prefix, "old-runtimes/bin/python")
BRIEF = {"train.epochs": 5}
NAMES = ["bird-val0.jpg", "hand-val0.jpg", "sailboat-val1.jpg"]


@pytest.fixture(scope="module")
def trained(_cleaned, tmp_path_factory):
    run = shutil.copytree(_cleaned, tmp_path_factory.mktemp("trained") / "run")
    return capro.fit(run, settings=BRIEF), [run / "scrape/images" / name for name in NAMES]


def holds_a_path(folder, tmp_path):
    written = b"".join(file.read_bytes() for file in folder.iterdir())
    return any(str(path).encode() in written for path in (tmp_path.parent, sys.prefix, ROOT))


def test_a_classifier_takes_pictures_paths_and_bytes_and_agrees_with_the_command(trained):
    folder, files = trained
    model = capro.Classifier(folder)
    expected = capro.predict(pd.DataFrame({"image": files}), model=folder)
    found = model.predict([Image.open(files[0]), files[1], files[2].read_bytes(), b"no image", "gone.jpg"])
    assert type(capro.load_model(folder)) is capro.Classifier and list(found.columns) == list(
        expected.columns
    )
    assert list(found["id"]) == ["0", str(files[1]), "2", "3", "gone.jpg"]
    assert list(found["labels"][:3].map(list)) == list(expected["labels"].map(list))
    assert list(found["known"][:3]) == pytest.approx(list(expected["known"]), abs=1e-4)
    assert list(found["problem"][3:]) == ["unreadable", "missing_file"] and len(model.predict(files[0])) == 1


@pytest.mark.parametrize("kind", ["frozen", "fine-tuned, with several labels"])
def test_the_onnx_graph_and_its_example_match_the_model(
    request, trained, tmp_path, kind, monkeypatch, capsys
):
    folder, files = trained
    if kind != "frozen":
        run = request.getfixturevalue("run")
        capro.clean(run=run, until="verdict", settings={"data.multi_label": True})
        tiny = {"train.mode": "finetune", "train.backbone": "test_resnet", "train.pretrained": False}
        folder = capro.fit(run, settings=tiny | {"train.image_size": 32, "train.epochs": 1})
    model, to = capro.Classifier(folder), capro.export_model(folder, to=tmp_path / "onnx", format="onnx")
    expected, session = model.predict(map(Image.open, files)), onnxruntime.InferenceSession(to / "model.onnx")
    pixels = torch.stack([model.transform(Image.open(file)) for file in files]).numpy()
    for count in (1, 3):
        scores, known = session.run(["scores", "known"], {"pixels": pixels[:count]})
        assert scores[-1] == pytest.approx(expected["scores"][count - 1], abs=1e-3)
        assert known == pytest.approx(expected["known"][:count].to_numpy(), abs=1e-3)

    assert not holds_a_path(to, tmp_path)
    deep = tmp_path / "16 bits.png"
    Image.fromarray(np.array(Image.open(files[2]).convert("L")) * np.uint16(257)).save(deep)
    for file in (files[2], deep):
        monkeypatch.setattr("sys.argv", ["example.py", str(file)])
        [predicted] = model.predict(file).itertuples()
        capsys.readouterr()
        example = runpy.run_path(str(to / "example.py"), run_name="__main__")
        assert example["known"] == pytest.approx(predicted.known, abs=1e-3)
        assert example["scores"] == pytest.approx(predicted.scores, abs=1e-3)
        assert capsys.readouterr().out.strip() == str(list(predicted.labels) or "none of these")
    card = (to / "README.md").read_text()
    assert "ORT_DISABLE_TELEMETRY=1" in card and ("no pretrained weights" in card) == (kind != "frozen")


def test_a_folder_for_the_hub_stands_alone(trained, tmp_path, monkeypatch):
    folder, files = trained
    folder = shutil.copytree(folder, tmp_path / "model")
    for file, part, key in [
        ("model.json", "settings", "backbone"),
        ("encoder.json", "config", "_name_or_path"),
    ]:
        stored = json.loads((folder / file).read_text())
        stored[part][key] = str(tmp_path / "my encoders/resnet")
        (folder / file).write_text(json.dumps(stored))
    to = capro.export_model(folder, to=tmp_path / "hub", format="hub")
    assert not holds_a_path(to, tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    assert (
        capro.Classifier(to).predict(files)["known"].equals(capro.Classifier(folder).predict(files)["known"])
    )
    card = (to / "README.md").read_text()
    assert (
        "pipeline_tag: image-classification" in card and "human labels" in card and "| 3 | sailboat |" in card
    )
    assert "licence is apache-2.0" in card and "Apache License" in (to / "NOTICE.md").read_text()
    assert not (to / "labels.parquet").exists() and json.loads((to / "model.json").read_text())["finished"]


def test_tensorboard_reads_the_curves(trained):
    events = EventAccumulator(str(trained[0] / "tensorboard")).Reload().Scalars("loss")
    stored = pd.read_parquet(trained[0] / "metrics.parquet")
    assert [(event.step, pytest.approx(event.value)) for event in events] == list(
        zip(stored["epoch"], stored["loss"], strict=True)
    )


def test_the_report_shows_mistakes_and_is_flagged_once_the_run_changes(run):
    swapped = pd.read_csv(run / "scrape/val.csv").replace({"label": {"sailboat": "palm"}})
    swapped.to_csv(run / "scrape/swapped.csv", index=False)
    report = capro.fit(run, val=run / "scrape/swapped.csv", settings=BRIEF) / "report.html"
    assert (
        report.read_text().count('alt="palm, taken for sailboat"') == 3
        and "highest score" in report.read_text()
    )
    capro.correct(run, pd.DataFrame({"id": ["images/sailboat-0.jpg"], "action": "drop"}))
    assert all(
        "has changed since" in text for text in (report.read_text(), command("status", "--run", run).stdout)
    )
    capro.undo(run)
    assert "has changed since" not in report.read_text()


def test_evaluate_uses_what_is_named_and_names_what_it_does_not_know(homonym_run, caplog):
    model = capro.fit(homonym_run, settings=BRIEF)
    rows = vector_rows([("crane", "bird", 10), ("irs", "flower", 4)], seed=1)
    with pytest.raises(capro.CaproError, match="no 'lable' column"):
        capro.evaluate(rows, model=model, settings={"data.label_column": "lable"})
    assert capro.evaluate(rows, model=model).items() >= {"images": 14, "in_a_class": 10}.items()
    assert "10 of 14 rows" in caplog.text and "irs (4). Did you mean 'iris'?" in caplog.text


@pytest.fixture(scope="module")
def phone(_cleaned, tmp_path_factory):
    """The model's folder, and its export in int8."""
    folder = tmp_path_factory.mktemp("phone")
    run = shutil.copytree(_cleaned, folder / "run")
    with contextlib.chdir(folder):
        model = capro.fit(run, name="phone", config="configs/phone.toml", settings=BRIEF)
    return model, capro.export_model(model, to=folder / "small", int8=True)


def test_the_phone_model_is_small_in_int8_and_is_checked_on_the_runs_images(phone):
    model, to = phone
    card = capro.load_model(model).card
    assert "mobilenet" in card.encoder and "taught by timm/resnet18" in card.encoder
    assert card.validation["top1"] > 0.9
    check = json.loads((to / "check.json").read_text())
    assert (to / "model.onnx").stat().st_size < 6e6 and check["agreement"] > 0.9 and not check["made_up"]
    assert "of 50 images of the run" in (to / "README.md").read_text()


def test_the_phone_model_names_its_base_model_and_carries_its_licence(phone):
    model, to = phone
    card, notice = (to / "README.md").read_text(), (to / "NOTICE.md").read_text()
    assert all(words in card for words in ("timm/mobilenetv3_large_100.ra_in1k", "apache-2.0", "ImageNet"))
    assert notice == (model / "NOTICE.md").read_text() and "END OF TERMS AND CONDITIONS" in notice


def test_the_phone_model_sees_the_side_of_a_picture_unless_it_was_trained_on_central_squares(phone, tmp_path):
    blank, marked = Image.new("RGB", (300, 100)), Image.new("RGB", (300, 100))
    marked.paste("white", (0, 0, 90, 100))
    scores = capro.Classifier(phone[0]).predict([blank, marked])["scores"]
    assert scores[0] != pytest.approx(scores[1], abs=1e-3)

    stored = shutil.copytree(phone[0], tmp_path / "stored")
    blueprint = json.loads((stored / "encoder.json").read_text())
    del blueprint["stretches"]
    (stored / "encoder.json").write_text(json.dumps(blueprint))
    scores = capro.Classifier(stored).predict([blank, marked])["scores"]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


@pytest.mark.skipif(not OLD_PYTHON.exists(), reason="`make test` installs the old runtimes")
def test_the_phone_model_runs_in_old_runtimes_and_stays_small_as_ort(phone, trained, tmp_path):
    graph, photo = phone[1] / "model.onnx", trained[1][0]
    pixels = capro.Classifier(phone[0]).transform(Image.open(photo))[None].contiguous().numpy()
    np.save(tmp_path / "pixels.npy", pixels)
    expected = np.append(*onnxruntime.InferenceSession(graph).run(None, {"pixels": pixels}))
    script = Path(__file__).with_name("old_runtimes.py")
    subprocess.run([OLD_PYTHON, script, graph, tmp_path / "pixels.npy", tmp_path], check=True)
    for runtime in ("onnx", "ort", "opencv"):
        assert np.load(tmp_path / f"{runtime}.npy") == pytest.approx(expected, abs=1e-3)
    assert (tmp_path / "model.ort").stat().st_size < 6e6
    assert subprocess.check_output([OLD_PYTHON, phone[1] / "example.py", photo], text=True) == "['crane']\n"


def test_an_export_that_disagrees_with_its_model_is_not_written(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "capro.train.model.onnx_example.preprocess", lambda *_: torch.ones(1, 3, 64, 64).numpy()
    )
    with pytest.raises(capro.CaproError, match="so it was not written"):
        capro.export_model(trained[0], to=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_predictions_are_printed_or_written_as_csv_with_a_gallery(trained, tmp_path):
    folder, files = trained
    printed = CliRunner().invoke(app, ["predict", str(files[2]), "--model", str(folder)]).output
    assert re.fullmatch(r".*sailboat-val1.jpg: sailboat \(\d+%\)\n", printed)
    photos = pd.DataFrame({"id": ["=1+1", MARKUP, "boat"], "image": files})
    expected = capro.predict(photos, model=folder)
    for _ in range(2):
        capro.predict(photos, model=folder, to=tmp_path / "p.csv", gallery=tmp_path / "p.html")
    written, page = pd.read_csv(tmp_path / "p.csv"), (tmp_path / "p.html").read_text()
    assert written["id"][0] == "'=1+1" and written["labels"][2] == "sailboat"
    assert written["sailboat"][2] == pytest.approx(expected["scores"][2][3], abs=1e-5)
    assert "<h2>sailboat</h2>" in page and "<h2>None of these</h2>" in page and "<script>" not in page
    for mine in (
        {"to": put(tmp_path / "mine.csv", "id\n")},
        {"gallery": put(tmp_path / "mine.html", "mine")},
    ):
        with pytest.raises(capro.CaproError, match="name"):
            capro.predict(photos, model=folder, **mine)
