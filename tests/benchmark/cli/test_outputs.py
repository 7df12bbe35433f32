"""An output never replaces an input, and never leaves a partial file."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmark.data.predictions import Predictions
from tests.benchmark.cli.test_run import write_graph

PREDICTIONS = Predictions(["=1+1", "-1"], ["@a", "b"], np.array([[0.75, 0.25], [0.9, 0.1]]), threshold=0.2)
EXPECTED_TEXT = "id,prediction,p_@a,p_b\n'=1+1,b,0.75,0.25\n-1,'@a,0.9,0.1\n"
RUN = "run --method light.py --dataset graph --profile quick.toml --device cpu"


@pytest.fixture
def inputs(workspace):
    write_graph(workspace.directory / "graph")
    (workspace.directory / "quick.toml").write_text('base = "smoke"')
    (workspace.directory / "helper.py").write_text("VALUE = 1")
    (workspace.directory / "alias").symlink_to("graph")
    return workspace.directory


@pytest.mark.parametrize("option", ["--predictions", "--save"])
@pytest.mark.parametrize(
    "name", ["graph/nodes.csv", "alias/edges.csv", "light.py", "helper.py", "quick.toml"]
)
@pytest.mark.parametrize("spelling", ["same", "symlink", "hard link", "letter case"])
def test_an_input_is_refused_as_an_output(workspace, inputs, option, name, spelling):
    content = (inputs / name).read_bytes()
    output = {"same": name, "letter case": Path(name).with_name(Path(name).name.title())}.get(
        spelling, "link"
    )
    if output == "link":
        (os.symlink if spelling == "symlink" else os.link)(inputs / name, inputs / output)
    assert "would overwrite" in workspace.run_in_process(f"{RUN} {option} {output}", status=2).stderr
    assert (inputs / name).read_bytes() == content and not workspace.read_run_log()


def test_the_target_of_a_linked_input_is_refused(workspace, inputs):
    (inputs / "graph/nodes.csv").rename(inputs / "export.csv")
    (inputs / "graph/nodes.csv").symlink_to(inputs / "export.csv")
    assert "would overwrite" in workspace.run_in_process(f"{RUN} --predictions Export.csv", status=2).stderr


def test_earlier_predictions_beside_the_inputs_can_be_replaced(workspace, inputs):
    PREDICTIONS.write_csv(inputs / "graph/scored.csv")
    workspace.run_in_process(
        "run --method mlp --dataset graph --profile smoke --predictions graph/scored.csv"
    )
    assert len((inputs / "graph/scored.csv").read_text().splitlines()) == 181


def test_formulas_stay_text_and_a_link_and_its_permissions_survive(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("private.csv")
    PREDICTIONS.write_csv(tmp_path / "link.csv")
    assert (tmp_path / "private.csv").read_text() == EXPECTED_TEXT
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600


def test_a_failed_write_keeps_the_previous_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("previous")
    with pytest.raises(ValueError, match="zip"):
        Predictions(["only"], PREDICTIONS.class_names, PREDICTIONS.probabilities).write_csv(path)
    assert path.read_text() == "previous" and list(tmp_path.iterdir()) == [path]


def test_predictions_can_go_to_a_pipe():
    read_descriptor, write_descriptor = os.pipe()
    PREDICTIONS.write_csv(Path(f"/dev/fd/{write_descriptor}"))
    os.close(write_descriptor)
    with open(read_descriptor) as pipe:
        assert pipe.read() == EXPECTED_TEXT
