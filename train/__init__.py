"""Training a classifier on a cleaned run, and predicting with it.

One training step serves single-label and multi-label data, because both are seen as G choices
among K options: one choice among the C classes, or C choices between absent and present.
Logits and probabilities are B x G x K, and labels are B x G with -1 for "takes no part".
"""

DEFAULT_NAME = "default"
"""Of a run's model."""
