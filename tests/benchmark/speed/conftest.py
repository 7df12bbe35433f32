import pytest

from benchmark.speed.workers import WorkerPool
from tests.benchmark.speed.helpers import submit_inline


@pytest.fixture
def inline_workers(monkeypatch):
    monkeypatch.setattr(WorkerPool, "submit", submit_inline)
