import pytest

from benchmark.data.catalog import resolve_data_directory
from benchmark.data.download import find_file

DATA_DIR = resolve_data_directory()


@pytest.fixture(autouse=True)
def isolate_network_and_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DECAF_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def require_real_files():
    """Return a function that returns the data directory if it has the given files, and skips otherwise."""

    def require_real_files(files):
        if missing_paths := [file.path for file in files if not find_file(file, DATA_DIR)]:
            pytest.skip(f"{missing_paths[0]} is not in DECAF_DATA")
        return DATA_DIR

    return require_real_files
