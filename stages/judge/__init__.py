"""The judge: witnesses, how they combine, answers, questions and the audit. Arrays in, arrays out.

`fitting.hear` hears the witnesses on a whole set, and `verdicts.decide` turns its result and a person's
answers into verdicts. Nothing here knows of runs, files or stages. docs/method.md has the reasoning.
"""

from pathlib import Path

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.json")
