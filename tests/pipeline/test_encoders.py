import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from capro import CaproError
from capro.pipeline.encoders.backbones import load_backbone
from capro.pipeline.encoders.hub import DEFAULT_IMAGE_MODEL, find_model
from capro.pipeline.encoders.images import ImageEncoder
from capro.pipeline.encoders.passes import Passes
from capro.pipeline.encoders.texts import TextEncoder
from capro.stages.encode_captions import CaptionSettings
from capro.stages.shared.vectors import unit
from helpers import picture, put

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


T = transformers
SMALL = {"size": {"height": 32, "width": 32}}
CROPPED = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
STAGES = {"num_encoder_blocks": 1, "depths": [1], "hidden_sizes": [16], "patch_sizes": [7], "strides": [4]}
FAMILIES = {
    # the model, its processor, and its vector of an image
    "clip": (MAKERS["clip"], lambda: T.CLIPImageProcessor(**CROPPED), "pooled"),
    "siglip": (MAKERS["siglip"], lambda: T.SiglipImageProcessor(**SMALL), "pooled"),
    "dinov2": (MAKERS["dinov2"], lambda: T.BitImageProcessor(**CROPPED), "pooled"),
    "beit": (
        lambda: T.BeitModel(T.BeitConfig(**VISION)),
        lambda: T.BeitImageProcessor(**SMALL, do_center_crop=False),
        "pooled",
    ),
    "efficientnet": (
        lambda: T.EfficientNetModel(
            T.EfficientNetConfig(
                width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128, initializer_range=0.5
            )
        ),
        lambda: T.EfficientNetImageProcessor(**SMALL, include_top=True),
        "pooled",
    ),
    "mobilevit": (
        lambda: T.MobileViTModel(
            T.MobileViTConfig(hidden_sizes=[16] * 3, neck_hidden_sizes=[8] * 7, initializer_range=0.3)
        ),
        lambda: T.MobileViTImageProcessor(**CROPPED),
        "pooled",
    ),
    "mae": (lambda: T.ViTMAEModel(T.ViTMAEConfig(**VISION)), lambda: T.ViTImageProcessor(**SMALL), "first"),
    "ijepa": (lambda: T.IJepaModel(T.IJepaConfig(**VISION)), lambda: T.ViTImageProcessor(**SMALL), "tokens"),
    "segformer": (
        lambda: T.SegformerModel(
            T.SegformerConfig(**STAGES, sr_ratios=[1], num_attention_heads=[1], mlp_ratios=[1])
        ),
        lambda: T.SegformerImageProcessor(**SMALL),
        "places",
    ),
    "poolformer": (
        lambda: T.PoolFormerModel(T.PoolFormerConfig(**STAGES, padding=[2])),
        lambda: T.PoolFormerImageProcessor(**CROPPED),
        "places",
    ),
}
POOLING = {
    "pooled": lambda out: out.pooler_output.flatten(1),
    "first": lambda out: out.last_hidden_state[:, 0],
    "tokens": lambda out: out.last_hidden_state.mean(1),
    "places": lambda out: out.last_hidden_state.mean((2, 3)),
}
PHOTO = picture(0, (120, 80))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_is_fed_and_pooled_as_its_library_does_it(tmp_path, family):
    make, make_processor, pooling = FAMILIES[family]
    model, processor = make().eval(), make_processor()
    model.save_pretrained(tmp_path / "given")
    if family in ("clip", "siglip"):  # as transformers 5 saves the processor of two towers
        put(
            tmp_path / "given/processor_config.json",
            json.dumps({"image_processor": json.loads(processor.to_json_string())}),
        )
    else:
        processor.save_pretrained(tmp_path / "given")
    model.config.mask_ratio = 0.0
    pixels = processor(images=[PHOTO], return_tensors="pt")["pixel_values"]
    expected = POOLING[pooling](getattr(model, "vision_model", model)(pixel_values=pixels))

    load_backbone(str(tmp_path / "given")).save(tmp_path / "own")
    for backbone in (load_backbone(str(tmp_path / name)) for name in ("given", "own")):
        fed = backbone.transform(PHOTO)
        torch.testing.assert_close(fed, pixels[0])
        torch.testing.assert_close(
            backbone(fed[None]), expected, rtol=1e-3, atol=1e-4 * expected.abs().max().item()
        )
    view = torch.tensor(np.array(backbone.transform.view(PHOTO))).permute(2, 0, 1)[None] / 255
    torch.testing.assert_close(backbone.transform.normalise_batch(view), pixels, rtol=0, atol=0.03)
    plain = Image.new("RGB", (32, 32), (200, 90, 10))
    torch.testing.assert_close(
        backbone.transform.normalise(plain), backbone.transform(plain), rtol=1e-4, atol=1e-4
    )


def test_a_timm_transformer_is_fed_by_timm_at_any_size(tmp_path):
    model = timm.create_model("vit_tiny_patch16_224", depth=1).eval()
    timm.models.save_for_hf(model, tmp_path / "given", model_args={"depth": 1}, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    backbone = load_backbone(str(tmp_path / "given"))
    expected = model.forward_head(model.forward_features(transform(PHOTO)[None]), pre_logits=True)
    torch.testing.assert_close(backbone(backbone.transform(PHOTO)[None]), expected)
    backbone.save(tmp_path / "own")
    for small in (load_backbone(str(tmp_path / name), 64) for name in ("given", "own")):
        assert small(small.transform(PHOTO)[None]).shape == expected.shape


def test_a_checkpoint_that_lacks_weights_is_refused(tmp_path):
    MAKERS["dinov2"]().save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(
        {name: tensor for name, tensor in weights.items() if "fc1" not in name},
        tmp_path / "model.safetensors",
    )
    with pytest.raises(CaproError, match=r"lacks the weights .*fc1"):
        load_backbone(str(tmp_path))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_half_precision_is_kept_only_if_it_leaves_the_vectors_alone(device, monkeypatch):
    encoder, images = ImageEncoder(load_backbone(DEFAULT_IMAGE_MODEL, 42), device), [lambda: PHOTO]
    exact = unit(encoder.encode(images)[0])
    with monkeypatch.context() as patch:
        patch.setattr("capro.pipeline.encoders.number_format._LEAST_COSINE", 1.1)
        encoder.narrow(torch.bfloat16)
    assert encoder.number_format == torch.float32
    encoder.narrow(torch.bfloat16)
    narrow = unit(encoder.encode(images)[0])
    assert encoder.number_format == torch.bfloat16
    assert (narrow * exact).sum() >= 0.999 and not np.array_equal(narrow, exact)


@pytest.mark.parametrize("count", [1, 2, 7, 33])
def test_a_batch_that_the_cores_share_keeps_its_order_and_leaves_later_threads_their_cores(count):
    cores, inputs = torch.get_num_threads(), torch.arange(count)
    assert torch.equal(Passes(torch.device("cpu")).run(lambda part: 2 * inputs[part], count), 2 * inputs)
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == cores


def test_a_caption_model_in_half_precision_gives_vectors_of_length_one(tmp_path):
    TextEncoder(find_model(CaptionSettings().model), "cpu").model.bfloat16().save(str(tmp_path))
    vectors = TextEncoder(find_model(str(tmp_path)), "cpu").encode(["a crane", "an iris", "a boxer dog"])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
