"""Keeping the stored answers in step with the run's tables. It is done before and after those change."""

from ...pipeline.run import Run
from . import renames, ties
from .store import Store


def keep_up(run: Run) -> None:
    """Tie the answers that have only an id to the pictures now under it, and follow renamed classes."""
    with run.answers_lock():
        if run.corrections.exists() and ties.can_tie(run):
            Store(run).revise(lambda answers: ties.tied(run.read, answers))
            renames.follow(run)
