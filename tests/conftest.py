import os

import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def no_network_and_no_user_cache(tmp_path_factory):
    cache = os.fspath(tmp_path_factory.mktemp("cache"))
    os.environ.update(DECAF_OFFLINE="1", XDG_CACHE_HOME=cache, DGLBACKEND="pytorch")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
