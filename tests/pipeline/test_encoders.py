import numpy as np
import pytest
import timm
import torch
import transformers

from capro import CaproError
from capro.pipeline.backbones import load_backbone
from capro.pipeline.encoders import TextEncoder
from capro.pipeline.hub import find_model
from capro.stages.encode_captions import CaptionSettings

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TINY | {"image_size": 32, "patch_size": 8}
MAKERS = {
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
    "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
    "clip": lambda: transformers.CLIPModel(transformers.CLIPConfig(text_config=TINY, vision_config=VISION)),
    "siglip": lambda: transformers.SiglipModel(
        transformers.SiglipConfig(text_config=TINY, vision_config=VISION)
    ),
    "resnet": lambda: transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[16], depths=[1])),
    "timm-vit": lambda: timm.create_model("test_vit"),
    "timm-resnet": lambda: timm.create_model("test_resnet"),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_local_model_loads_at_any_size_and_again_from_a_model_folder(tmp_path, kind):
    if kind.startswith("timm"):
        timm.models.save_for_hf(MAKERS[kind](), tmp_path / "given", safe_serialization=True)
    else:
        MAKERS[kind]().save_pretrained(tmp_path / "given")
    pixels = torch.randn(2, 3, 48, 48)
    backbone = load_backbone(str(tmp_path / "given"), 48)
    backbone.save(tmp_path / "own")
    vectors = backbone(pixels)
    assert vectors.shape == (2, backbone.width) and vectors.untyped_storage().nbytes() == vectors.nbytes
    for again in (load_backbone(str(tmp_path / "given"), 48), load_backbone(str(tmp_path / "own"))):
        torch.testing.assert_close(again(pixels), backbone(pixels))
    assert load_backbone(str(tmp_path / "own"), 64)(torch.randn(1, 3, 64, 64)).shape == (1, backbone.width)
    assert not torch.allclose(
        load_backbone(str(tmp_path / "own"), pretrained=False)(pixels), backbone(pixels)
    )


def test_a_text_model_is_refused_for_images():
    with pytest.raises(CaproError, match="cannot encode images"):
        load_backbone(CaptionSettings().model)


def test_a_language_model_is_mean_pooled(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CaptionSettings().model)
    config = transformers.GPTNeoConfig(
        hidden_size=16, num_layers=2, num_heads=2, attention_types=[[["global"], 2]]
    )
    model = transformers.GPTNeoForCausalLM(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    tokens = tokenizer("a wading bird", return_tensors="pt")
    expected = model.transformer(**tokens).last_hidden_state[0].mean(0).detach().numpy()
    found = TextEncoder(find_model(str(tmp_path)), "cpu").encode(
        ["a wading bird", "a longer text, which pads it"]
    )
    np.testing.assert_allclose(found[0], expected / np.linalg.norm(expected), atol=1e-5)
