"""Turn a keyword scrape of images into a clean data set and a classifier, without labelling.

The names below are the public surface; docs/api.md describes them. Training is `capro.fit`,
because `capro.train` is the trainer's package.
"""

from .data.errors import CaproError
from .flows.api import (
    clean,
    evaluate,
    export,
    fit,
    inspect,
    load_model,
    predict,
    run_stage,
    senses,
    show,
    status,
)
from .flows.review_api import audit, correct, estimate, questions, review, undo

__all__ = [
    "CaproError",
    "audit",
    "clean",
    "correct",
    "estimate",
    "evaluate",
    "export",
    "fit",
    "inspect",
    "load_model",
    "predict",
    "questions",
    "review",
    "run_stage",
    "senses",
    "show",
    "status",
    "undo",
]
