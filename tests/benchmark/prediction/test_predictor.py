import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from baselines import ERM, MLP
from benchmark.prediction import Predictor
from decaf import InputError
from tests.benchmark.sweep.helpers import ROOT
from tests.fixtures import SMALL_SETTINGS

QUICK = "--seeds 1 --no-search --set hidden=16 --set epochs=20 --set lr=0.03 --device cpu"
METHOD_SOURCE = """
from pathlib import Path
from decaf import Method

Path(__file__).with_name("imported").touch()

class Mine(Method):
    name = "mine"
"""


@pytest.fixture(scope="module")
def predictor(tables):
    return Predictor.fit(ERM(**SMALL_SETTINGS, epochs=10), tables)


def write_tables(directory, nodes, edges):
    directory.mkdir()
    nodes.to_csv(directory / "nodes.csv", index=False)
    edges.to_csv(directory / "edges.csv", index=False)


def test_reported_scores_are_those_of_the_saved_model(workspace, tables):
    nodes = tables[0].assign(env=np.resize(["north", "south", "east"], len(tables[0])))
    write_tables(workspace.directory / "graph", nodes, tables[1])
    command = f"run --method decaf --dataset graph --metric average_precision {QUICK}"
    result = json.loads(
        workspace.run_in_process(f"{command} --json --save m.npz --predictions run.csv").stdout
    )
    workspace.run_in_process("predict --model m.npz --dataset graph --predictions predict.csv --device cpu")
    assert (workspace.directory / "run.csv").read_bytes() == (
        workspace.directory / "predict.csv"
    ).read_bytes()

    loaded = Predictor.load(workspace.directory / "m.npz", "cpu")
    rows = nodes.merge(loaded.predict(tables), on="id")
    assert rows.prediction.tolist() == pd.read_csv(workspace.directory / "run.csv").prediction.tolist()
    assert (result["positive_class"], result["thresholds"]) == ("bad", [loaded.threshold])
    assert ((rows.p_bad > loaded.threshold) == (rows.prediction == "bad")).all()
    valid, test = rows[rows.split == "valid"], rows[rows.split == "test"]
    assert (
        result["valid"]["macro_f1"]
        > 100 * reference.f1_score(valid.label == "bad", valid.p_bad > 0.5, average="macro") + 0.01
    )

    def compute_average_precision(part):
        return 100 * reference.average_precision_score(part.label == "bad", part.p_bad)

    assert result["mean"] == pytest.approx(compute_average_precision(test), abs=1e-3)
    expected = {name: compute_average_precision(part) for name, part in test.groupby("env")}
    assert result["environments"] == pytest.approx(expected, abs=1e-3)
    assert result["worst_environment"]["name"] == min(expected, key=expected.get)
    names = result["class_names"]
    assert (
        result["confusion"] == reference.confusion_matrix(test.label, test.prediction, labels=names).tolist()
    )
    report = reference.classification_report(test.label, test.prediction, output_dict=True)
    for name in names:
        expected = [100 * report[name][key] for key in ("precision", "recall", "f1-score")]
        assert list(result["per_class"][name].values()) == pytest.approx([*expected, report[name]["support"]])


def test_the_walkthrough_runs(workspace):
    (workspace.directory / "examples").symlink_to(ROOT / "examples")
    compare, predict, explain = re.findall(
        r"^benchmark (.*)", (ROOT / "docs/walkthrough.md").read_text(), re.M
    )
    text = workspace.run_in_process(f"{compare} {QUICK} --jobs 1").stdout
    best = max(workspace.read_records(), key=lambda record: record.valid["average_precision"])
    assert f"best on validation: {best.method}" in text and "positive class: fraud" in text
    assert re.search(
        r"^fraud +{:.2f} +{:.2f}".format(
            *(best.compute_class_scores()[key][1] for key in ("precision", "recall"))
        ),
        text,
        re.M,
    )
    method = Predictor.load(workspace.directory / "model.npz").method
    assert (method.name, method.selection_metric) == (best.method, "average_precision")

    workspace.run_in_process(predict)
    predictions = pd.read_csv(workspace.directory / "next-month.csv", index_col="id")
    assert len(predictions) == 610 and set(predictions.prediction) == {"fraud", "legit"}
    explanation = json.loads(workspace.run_in_process(f"{explain} --json").stdout)
    assert explanation["probabilities"]["fraud"] == pytest.approx(predictions.p_fraud["tx7628"], rel=1e-5)
    assert (explanation["prediction"], explanation["columns"][0]["name"]) == ("fraud", "velocity")
    assert (workspace.directory / "tx7628.png").read_bytes().startswith(b"\x89PNG")


def test_new_tables_get_the_encoding_of_training(tables):
    nodes, edges = tables
    predictor = Predictor.fit(MLP(**SMALL_SETTINGS, epochs=5), tables)
    expected = predictor.predict(tables)[nodes.risk > 50].reset_index(drop=True)
    subset = nodes[nodes.risk > 50].drop(columns=["label", "split"]).iloc[:, ::-1]
    pd.testing.assert_frame_equal(predictor.predict((subset, edges[:0])), expected)
    unseen, empty = (predictor.predict((subset.assign(colour=value), edges[:0])) for value in ("pink", ""))
    pd.testing.assert_frame_equal(unseen, empty)
    with pytest.raises(InputError, match="no column 'risk'"):
        predictor.predict((subset.drop(columns="risk"), edges[:0]))


def test_a_selected_training_file_is_never_read_for_another_directory(tables, tmp_path):
    nodes, edges = tables
    write_tables(tmp_path / "old", nodes[:9], edges)
    write_tables(tmp_path / "new", nodes[:5], edges[:0])
    nodes.to_csv(tmp_path / "old/all.csv", index=False)
    for name in ("all.csv", tmp_path / "old/all.csv"):
        Predictor.fit(MLP(**SMALL_SETTINGS, epochs=1), tmp_path / "old", {"nodes_file": name}).save(
            tmp_path / "m"
        )
        loaded = Predictor.load(tmp_path / "m")
        assert (len(loaded.predict(tmp_path / "old")), len(loaded.predict(tmp_path / "new"))) == (
            len(nodes),
            5,
        )


def test_a_built_in_dataset_keeps_argmax_and_predicts_by_name(workspace):
    workspace.run_in_process(f"run --method erm --dataset demo {QUICK} --save m.npz --predictions run.csv")
    workspace.run_in_process("predict --model m.npz --dataset demo --predictions predict.csv")
    assert (workspace.directory / "run.csv").read_bytes() == (
        workspace.directory / "predict.csv"
    ).read_bytes()
    assert ERM.load(workspace.directory / "m.npz").hidden == 16
    assert Predictor.load(workspace.directory / "m.npz").threshold is None


def test_a_format_1_model_predicts_and_explains_arrays(tmp_path):
    expected = np.load(ROOT / "tests/decaf/format_1_predictions.npz")
    np.savez(tmp_path / "graph.npz", node_features=expected["x"], edges=expected["edge_index"].T)
    predictor = Predictor.load(ROOT / "tests/decaf/format_1_models/erm.gcn.npz", "cpu")
    np.testing.assert_allclose(
        predictor.predict(tmp_path / "graph.npz").iloc[:, 2:], expected["erm.gcn"], atol=1e-4
    )
    assert predictor.explain(tmp_path / "graph.npz", 0).columns[0].name.startswith("x[")


def rewrite_header(path, **changes):
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"header": json.dumps(json.loads(str(arrays["header"])) | changes)})


def test_loading_runs_no_code_that_the_file_names(predictor, tmp_path):
    (source := tmp_path / "mine.py").write_text(METHOD_SOURCE)
    predictor.save(path := tmp_path / "model.npz")
    rewrite_header(path, options={"backbone": str(source)})
    with pytest.raises(InputError, match="backbone"):
        Predictor.load(path)
    predictor.save(path)
    for name in (str(source), "mine"):
        rewrite_header(path, method=name, revision=1)
        with pytest.raises(InputError, match="--method"):
            Predictor.load(path)
    assert not (tmp_path / "imported").exists()
    assert Predictor.load(path, method=str(source)).method.name == "mine" and (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    "changes", [{"options": {"colour": 1}}, {"sizes": [1, 2]}, {"class_names": ["a"]}, {"threshold": "high"}]
)
def test_a_malformed_header_is_bad_input(predictor, tmp_path, changes):
    predictor.save(path := tmp_path / "model.npz")
    rewrite_header(path, **changes)
    with pytest.raises(InputError, match=r"model\.npz"):
        Predictor.load(path)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("predict --model m.npz --predictions M.npz", "would overwrite the input m.npz"),
        ("predict --model m.npz --predictions graph/Nodes.csv", "would overwrite"),
        ("predict --model absent.npz --predictions p.csv", "Cannot read the model"),
        ("predict --model graph/nodes.csv --predictions p.csv", "not a saved model"),
        ("explain --model m.npz --node n1 --plot link.png", "would overwrite"),
        ("explain --model m.npz --node n1 --plot plot.txt", "must end in"),
        ("run --method erm --save same --predictions SAME", "the same file"),
        ("run --method erm --metric precision", "Did you mean 'average_precision'"),
    ],
)
def test_invalid_arguments_exit_2(workspace, tables, predictor, arguments, expected):
    write_tables(workspace.directory / "graph", *tables)
    predictor.save(workspace.directory / "m.npz")
    (workspace.directory / "link.png").symlink_to(Path("graph/edges.csv"))
    assert expected in workspace.run_in_process(f"{arguments} --dataset graph", status=2).stderr
