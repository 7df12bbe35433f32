from tests.benchmark.sweep.helpers import workspace  # noqa: F401
