"""What a model's notice says of its base model."""

import pytest

from capro.pipeline.encoders.hub import ModelRef, find_model
from capro.train.model import notice
from helpers import put


def notice_of(folder, files):
    for name, text in files.items():
        put(folder / name, text)
    return notice.of_base_model(ModelRef(str(folder), ""))


def test_a_base_models_own_licence_and_notice_are_quoted(tmp_path):
    card = "---\nlicense: other\nlicense_name: bird-terms\n---\n"
    text = notice_of(tmp_path / "birdnet", {"README.md": card, "LICENSE": "No sale.", "NOTICE": "By Ann."})
    assert all(words in text for words in ("from birdnet", "licence is bird-terms", "No sale.", "By Ann."))
    assert str(tmp_path) not in text and "ImageNet" not in text and "No sale." not in notice.summary(text)


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ("---\nlicense: mit\n---\n", "without the licence's text"),
        ("---\nlicense: [\n---\n", "could not be read"),
        ("# No header", "could not be read"),
    ],
)
def test_what_is_missing_is_said(tmp_path, card, words):
    assert words in notice_of(tmp_path, {"README.md": card})


def test_a_model_of_capros_passes_its_notice_on(tmp_path):
    assert "was not recorded" in notice_of(tmp_path, {"encoder.json": "{}"})
    assert notice_of(tmp_path, {"NOTICE.md": "From birdnet."}) == "From birdnet."


def test_the_card_comes_with_a_models_first_download(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    model = find_model("timm/resnet18.a1_in1k")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "licence is apache-2.0" in notice.of_base_model(model)
