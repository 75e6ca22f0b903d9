"""`make gpu-check`, at its tiny size and with a tiny image-text model from a folder."""

import runpy

import pytest
import transformers

from capro.stages.sight.settings import SightSettings
from helpers import ROOT


@pytest.mark.slow
def test_the_gpu_check_runs_on_a_cpu(tmp_path, monkeypatch, capsys):
    tiny = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.SiglipConfig(
        text_config=tiny | {"vocab_size": 256_000}, vision_config=tiny | {"patch_size": 56}
    )
    transformers.SiglipModel(config).save_pretrained(tmp_path / "sight")
    transformers.AutoProcessor.from_pretrained(SightSettings().model).save_pretrained(tmp_path / "sight")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("capro.pipeline.devices._usable", list)
    monkeypatch.setattr("sys.argv", ["gpu.py", f"--work={tmp_path}", f"--sight-model={tmp_path / 'sight'}"])
    runpy.run_path(str(ROOT / "benchmarks/gpu.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for words in (
        "`encode-images`",
        "exact search in torch",
        "a fine-tuning step",
        "projected for 2,400,000",
    ):
        assert words in printed
