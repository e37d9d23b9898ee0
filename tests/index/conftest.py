import pytest

from tests.index.asking import mark_densely


@pytest.fixture(autouse=True)
def dense_marks(monkeypatch):
    mark_densely(monkeypatch, 2048)
