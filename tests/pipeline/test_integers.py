import pytest
import torch

from capro.pipeline.encoders.hub import find_model
from capro.pipeline.encoders.image_text import ImageTextEncoder
from capro.pipeline.encoders.integers import has_fast_integers, quantize_linear_layers
from capro.stages.sight.settings import SightSettings

pytestmark = pytest.mark.skipif(not has_fast_integers(torch.device("cpu")), reason="needs AVX2")


@pytest.fixture(autouse=True)
def _seeded_and_frozen():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("bias", [True, False])
def test_int8_gives_the_product_though_one_channel_is_large_and_whatever_the_batch(bias):
    layer, tokens = torch.nn.Linear(64, 48, bias), torch.randn(3, 5, 64)
    tokens[..., 7] *= 30
    tokens[1] *= 1000
    tokens[2, 0] = 0
    exact = layer(tokens)
    quantize_linear_layers(layer, lambda: layer(tokens[0]))
    found = layer(tokens)
    assert not torch.equal(found, exact)
    assert ((found - exact).norm(dim=2) <= 0.03 * exact.norm(dim=2) + 1e-6).all()
    torch.testing.assert_close(layer(tokens[:1]), found[:1])


def test_the_largest_inputs_and_weights_do_not_overflow():
    layer, tokens = torch.nn.Linear(32, 4, bias=False), torch.eye(32)[:1]  # Turned, all channels are equal.
    layer.weight.copy_(tokens)
    quantize_linear_layers(layer, lambda: layer(tokens))
    assert "forward" in vars(layer)
    torch.testing.assert_close(layer(tokens), torch.ones(1, 4))


def test_a_model_that_int8_would_change_stays_in_float32():
    layer, tokens = torch.nn.Linear(32, 16, bias=False), torch.randn(4, 32)
    tokens[:, 0], layer.weight[:, 0] = 1e4, 0
    exact = layer(tokens)
    quantize_linear_layers(layer, lambda: layer(tokens))
    assert torch.equal(layer(tokens), exact)


def test_without_bfloat16_the_default_model_reads_texts_in_int8(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    network = ImageTextEncoder(find_model(SightSettings().model), 32, "cpu").network
    for tower, in_int8 in ((network.text_model, True), (network.vision_model, False)):
        layers = [layer for layer in tower.modules() if type(layer) is torch.nn.Linear]
        assert {"forward" in vars(layer) for layer in layers} == {in_int8}
