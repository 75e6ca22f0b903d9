import pytest


@pytest.fixture
def run(moved_run):
    """Training needs no new cleaning of it."""
    return moved_run
