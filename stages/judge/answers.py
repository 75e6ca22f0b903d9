"""A person's answers, spread to similar images by a Gaussian process whose prior mean is the score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ..numerics.vectors import blocks
from .evidence import Pairs
from .settings import JudgeSettings
from .spreading import Kernel

_SUREST = 0.998
"""No score is so sure that answers cannot move it."""


@dataclass(frozen=True)
class Answers:
    """Whether each image belongs to each class, the latest last. No pair stands twice."""

    image: np.ndarray
    label: np.ndarray
    belongs: np.ndarray

    @classmethod
    def none(cls) -> "Answers":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool))


def spread_answers(
    pairs: Pairs, score: np.ndarray, looks: np.ndarray, answers: Answers, settings: JudgeSettings
) -> np.ndarray:
    """The pairs' scores, given the answers. An answered pair gets exactly 0 or 1.

    With m = tanh(log odds / unit) and answers y of 1 or -1, the process moves by K_*a (K_aa + noise I)^-1
    (y - m_a). So an answer that the judge expected changes little, and a surprise much.
    """
    places = pairs.find(answers.image, answers.label)
    answered, belongs = places[places >= 0], answers.belongs[places >= 0]
    if not len(answered):
        return score
    odds = logit(score.clip(1 - _SUREST, _SUREST))
    latest = slice(-settings.most_answers, None)
    observed = answered[latest]
    surprise = np.where(belongs[latest], 1, -1) - np.tanh(odds[observed] / settings.answer_unit)

    kernel = Kernel(pairs, looks, settings.between_classes, settings)
    weights = np.linalg.solve(covariance(kernel, observed, settings), surprise).astype(np.float32)
    everyone = np.arange(len(pairs))
    moves = np.concatenate(
        [kernel(everyone[block], observed) @ weights for block in blocks(len(pairs), 2048)]
    )
    updated = expit(odds + settings.answer_gain * moves)
    updated[answered] = belongs
    return updated


def covariance(kernel: Kernel, observed: np.ndarray, settings: JudgeSettings) -> np.ndarray:
    """Of the answers about the pairs at these places."""
    return kernel(observed, observed) + settings.answer_noise * np.eye(len(observed))
