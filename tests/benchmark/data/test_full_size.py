"""Facebook-100, Roman-empire and Elliptic, at their real size and in their real format.

The content is generated, so the scores mean nothing. Run with -s to see the time and the peak memory.
"""

import json
import os
import subprocess
import sys
import time

import pytest

from benchmark.data import sources
from benchmark.data.catalog import FACEBOOK_TEST_SCHOOLS, FACEBOOK_TRAIN_SCHOOLS, FACEBOOK_VALID_SCHOOLS
from tests.benchmark.data.files import write_heterophilous, write_random_elliptic, write_random_school

pytestmark = [pytest.mark.full_size, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

# Unlike ru_maxrss, this leaves out the memory of the parent process.
PRINT_PEAK = "print(*(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
LOAD_SCRIPT = "import sys; from benchmark.data import load; dataset = load(*sys.argv[1:3])"
TRAIN_SCRIPT = f"""{LOAD_SCRIPT}
import json
from baselines import methods
split = dataset.split(0)
method = methods()["erm"](backbone=sys.argv[3], device="cpu", epochs=3).fit_task(split.task)
sums = {{name: method.compute_probabilities(p.graph, p.index).sum(1) for name, p in split.test.items()}}
print(json.dumps({{name: float(abs(total - 1).max()) for name, total in sums.items()}}))
"""


def measure_subprocess(script, name, data_dir, case):
    """Run `script` in a subprocess, and return its output lines, seconds and peak GB."""
    start = time.perf_counter()
    command = [sys.executable, "-c", f"{script}\n{PRINT_PEAK}", name, os.fspath(data_dir), case]
    *output, kilobytes = subprocess.check_output(command, text=True).splitlines()
    seconds, gigabytes = time.perf_counter() - start, int(kilobytes) * 1024 / 1e9
    print(f"\n{name}, {case}: {seconds:.1f} s, {gigabytes:.2f} GB")
    return output, seconds, gigabytes


def assert_erm_predicts(name, data_dir, backbone, test_names):
    [output], _, gigabytes = measure_subprocess(TRAIN_SCRIPT, name, data_dir, backbone)
    errors = json.loads(output)
    assert list(errors) == test_names and all(error < 1e-4 for error in errors.values())
    assert gigabytes < 8


@pytest.fixture(scope="module")
def facebook_dir(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("data")
    for school in (
        *FACEBOOK_TRAIN_SCHOOLS["facebook-1"],
        *FACEBOOK_VALID_SCHOOLS,
        *FACEBOOK_TEST_SCHOOLS.values(),
    ):
        write_random_school(data_dir, school)
    return data_dir


@pytest.mark.parametrize("backbone", ["gcn", "gat", "h2gcn"])
def test_facebook_trains_at_full_size(facebook_dir, backbone):
    assert_erm_predicts("facebook-1", facebook_dir, backbone, ["penn", "brown", "texas"])


def test_roman_empire_trains_at_full_size(tmp_path):
    [file] = sources.GRAPH_FILES["roman-empire"]
    write_heterophilous(tmp_path / file.path, sources.GRAPH_COUNTS["roman-empire"])
    assert_erm_predicts("roman-empire", tmp_path, "h2gcn", [""])


def test_elliptic_loads_and_trains_at_full_size(tmp_path):
    features, *_ = write_random_elliptic(tmp_path)
    _, first_seconds, gigabytes = measure_subprocess(LOAD_SCRIPT, "elliptic", tmp_path, "first read")
    _, cached_seconds, _ = measure_subprocess(LOAD_SCRIPT, "elliptic", tmp_path, "cached")
    assert first_seconds < 30 and gigabytes < 2 and cached_seconds < first_seconds / 2
    assert_erm_predicts("elliptic", tmp_path, "sgc", [str(step) for step in range(17, 50)])
    features.unlink()  # pytest would keep its 660 MB.
