"""Turn a keyword scrape of images into a clean data set and a classifier, without labelling.

The names below are the public surface; docs/api.md describes them. Training is `capro.fit`,
because `capro.train` is the trainer's package.
"""

import os
from typing import TYPE_CHECKING, Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads this when any library imports it.

from .data.errors import CaproError
from .flows.api import (
    clean,
    compare,
    evaluate,
    export,
    export_model,
    fit,
    inspect,
    load_model,
    predict,
    run_stage,
    senses,
    show,
    status,
)
from .flows.review_api import (
    audit,
    correct,
    describe,
    estimate,
    export_classes,
    merge,
    questions,
    redo,
    rename,
    review,
    split,
    suggestions,
    undo,
)

if TYPE_CHECKING:
    from .train.model.classifier import Classifier

__all__ = [
    "CaproError",
    "Classifier",
    "audit",
    "clean",
    "compare",
    "correct",
    "describe",
    "estimate",
    "evaluate",
    "export",
    "export_classes",
    "export_model",
    "fit",
    "inspect",
    "load_model",
    "merge",
    "predict",
    "questions",
    "redo",
    "rename",
    "review",
    "run_stage",
    "senses",
    "show",
    "split",
    "status",
    "suggestions",
    "undo",
]


def __getattr__(name: str) -> Any:
    """`Classifier` needs torch, which `import capro` does not load."""
    if name != "Classifier":
        raise AttributeError(f"module 'capro' has no attribute '{name}'")
    from .train.model.classifier import Classifier

    return Classifier
