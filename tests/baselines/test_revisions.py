"""A change to a method's seeded results needs a new `revision`, or its stored records would be stale.

After raising a revision, store the new results with `python -m tests.baselines.test_revisions`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from baselines import ERM, methods
from decaf.settings import BACKBONES
from tests.fixtures import create_short_method, create_task

RESULTS_PATH = Path(__file__).with_name("seeded_results.json")
# The order of a kernel's additions depends on the processor's vector width.
TOLERANCE = 2e-3


def compute_seeded_results(method_class):
    """Return the first class's probability for eight validation nodes, on each backbone."""
    results = {}
    # A default penalty may be too small to affect 12 epochs, or need no warm-up.
    settings = {"penalty": 2} if "penalty" in method_class.get_setting_specs() else {}
    for backbone in BACKBONES if method_class.uses_backbone else ["gcn"]:
        task = create_task(2 if method_class.needs.environments or backbone in ("sgc", "gat") else 1)
        method = create_short_method(method_class, backbone=backbone, lr=0.01, seed=1, **settings).fit_task(
            task
        )
        probabilities = method.compute_probabilities(task.valid[0].graph, task.valid[0].index[:8])
        results[backbone] = probabilities[:, 0].astype(float).round(4).tolist()
    return results


def assert_results_match(method_class, expected):
    for backbone, actual in compute_seeded_results(method_class).items():
        message = f"The seeded results of {method_class.name} with {backbone} changed: raise its `revision`."
        np.testing.assert_allclose(actual, expected[backbone], rtol=0, atol=TOLERANCE, err_msg=message)


@pytest.mark.parametrize("name", methods())
def test_seeded_results_match_those_stored_for_the_revision(name):
    stored = json.loads(RESULTS_PATH.read_text())[name]
    assert stored["revision"] == methods()[name].revision, __doc__
    assert_results_match(methods()[name], stored)


def test_a_skipped_step_is_detected():
    class SkipsOneStep(ERM):
        def step(self, epoch):
            if epoch != 2:
                super().step(epoch)

    with pytest.raises(AssertionError, match="raise its `revision`"):
        assert_results_match(SkipsOneStep, json.loads(RESULTS_PATH.read_text())["erm"])


def store_results_of_new_revisions():
    stored = json.loads(RESULTS_PATH.read_text())
    for name, method_class in methods().items():
        if method_class.revision > stored.get(name, {"revision": 0})["revision"]:
            stored[name] = {"revision": method_class.revision, **compute_seeded_results(method_class)}
    lines = [f"{json.dumps(name)}: {json.dumps(results)}" for name, results in stored.items()]
    RESULTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    store_results_of_new_revisions()
