"""`make gpu-check`, at its tiny size and with a tiny image-text model from a folder."""

import os
import subprocess
import sys

import transformers

from capro.stages.sight.settings import DEFAULT_MODEL
from helpers import ROOT


def test_the_gpu_check_runs_on_a_cpu(tmp_path):
    tiny = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.SiglipConfig(text_config=tiny, vision_config=tiny | {"patch_size": 56})
    transformers.SiglipModel(config).save_pretrained(tmp_path / "sight")
    transformers.AutoProcessor.from_pretrained(DEFAULT_MODEL).save_pretrained(tmp_path / "sight")
    command = [
        sys.executable,
        ROOT / "benchmarks/gpu.py",
        "--work",
        tmp_path,
        "--sight-model",
        tmp_path / "sight",
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert done.returncode == 0, done.stderr
    for words in ("`sight`", "exact search in torch", "a fine-tuning step", "projected for 2,400,000"):
        assert words in done.stdout
