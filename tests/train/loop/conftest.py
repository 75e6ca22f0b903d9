import pytest

from helpers import encoded, picture


@pytest.fixture(autouse=True)
def _no_curves(monkeypatch):
    """Drawing them takes longer than these trainings do. The tests of the model's report draw them."""
    monkeypatch.setattr("capro.train.model.curves._plot", lambda *_: encoded(picture(0), "PNG"))
