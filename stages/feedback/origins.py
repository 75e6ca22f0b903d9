"""Telling the answers to questions and audits from those that a person picked."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...pipeline.files import write_json
from ...pipeline.run import Run
from . import audit
from .answer import Answer, Origin
from .store import Store

_ANSWERED = 0.8
"""Someone who answers a smaller share of what they were asked is picking."""


def remember_questions(run: Run, ids: list[str]) -> None:
    with suppress(OSError):  # A run that cannot be written takes no answers either.
        write_json(run.asked, ids)


def traced(store: Store, given: Sequence[Answer]) -> list[Answer]:
    """The new answers, each with its origin."""
    samples = [(Origin.QUESTION, _questions(store.run))]
    samples += [(Origin.AUDIT, [id_ for id_, _ in drawn.sample]) for drawn in audit.latest_drawn(store)]
    new = {answer.id for answer in given}
    answered = new | {answer.id for answer in store.answers()}
    origins: dict[str, Origin] = {}
    for origin, ids in samples:
        reached = max((place for place, id_ in enumerate(ids, 1) if id_ in new), default=0)
        if reached and np.mean([id_ in answered for id_ in ids[:reached]]) >= _ANSWERED:
            origins = dict.fromkeys(ids, origin) | origins
    return [replace(answer, origin=origins.get(answer.id, answer.origin)) for answer in given]


def _questions(run: Run) -> list[str]:
    with suppress(OSError, ValueError):
        return list(json.loads(run.asked.read_bytes()))
    return []
