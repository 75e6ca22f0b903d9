"""The judge: how likely is it that an image shows a class? It knows nothing of runs, files or encoders.

`FeatureExtractor` measures each pair of an image and a class, `Judge` scores that table with learned weights,
and `decide` turns the scores and a person's answers into verdicts. docs/method.md has the reasoning.
"""

from pathlib import Path

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")
PROMPTS = Path(__file__).with_name("prompts.toml")
