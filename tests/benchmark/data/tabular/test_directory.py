import csv
import re
import unicodedata

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from baselines import ERM
from benchmark.data import limits, load
from benchmark.data.predictions import Predictions
from benchmark.prediction import Predictor
from decaf.errors import InputError
from decaf.metrics import compute_scores
from tests.benchmark.data.files import get_edge_set, to_dense

NODES = """\
id,label,split,income,city,member
007,NA,train,1.250,Oslo,1
7,café,train,-20.5,São Paulo,0
NA,NA,train,,São Paulo,1
Zoë,café,train,300.25,,0
e,NA,valid,7,Lima,1
f,café,valid,8e2,Oslo,
g,NA,test,5000,Oslo,0
h,café,test,10,Lima,1
i,,,11,Oslo,0
"""
EDGES = "source,target\n007,7\n7,007\n007,7\nNA,NA\nZoë,NA\ni,h\n"


@pytest.fixture
def load_csv(tmp_path):
    def load_csv(nodes=NODES, edges=EDGES, **settings):
        (tmp_path / "nodes.csv").write_bytes(nodes.encode())
        (tmp_path / "edges.csv").write_bytes(edges.encode())
        return load(tmp_path, settings={"unlabelled": ""} | settings)

    return load_csv


def remove_split_column(text=NODES):
    return re.sub(r"(?m)^([^,]*,[^,]*),[^,]*", r"\1", text)


def to_semicolon_dialect(text):
    return text.replace(",", ";").replace(".", ",")


def test_ids_labels_edges_and_parts_are_preserved(load_csv):
    dataset = load_csv()
    split = dataset.split(0)
    assert dataset.node_ids[:4] == ["007", "7", "NA", "Zoë"] and split.class_names == ("NA", "café")
    assert get_edge_set(split.whole) == {(0, 1), (2, 3), (7, 8)}
    parts = (*split.task.train, *split.task.valid, split.test[""])
    assert [part.index.tolist() for part in parts] == [[0, 1, 2, 3], [4, 5], [6, 7]]
    assert parts[0].labels.tolist() == [0, 1, 0, 1]


def test_features_are_fitted_to_training_nodes_alone(load_csv):
    income = np.array([[1.25, -20.5, np.nan, 300.25, 7, 800, 5000, 10, 11]]).T
    scaled = np.nan_to_num(StandardScaler().fit(income[:4]).transform(income))
    member = [1, 0, 1, 0, 1, 0.5, 0, 1, 0]
    oslo, sao_paulo = [1, 0, 0, 0, 0, 1, 1, 0, 1], [0, 1, 1, 0, 0, 0, 0, 0, 0]
    expected = np.column_stack([scaled, member, oslo, sao_paulo])
    np.testing.assert_allclose(to_dense(load_csv().split(0).whole.x), expected, rtol=1e-6)


def test_features_are_refitted_for_each_leave_out_split(load_csv):
    dataset = load_csv(
        "id,label,x\n" + "".join(f"{n},{n % 2 + 9},{n * n}\n" for n in range(40)),
        "source,target",
        split="leave-out",
    )
    assert dataset.split(0).class_names == ("9", "10")
    for seed in range(2):
        [train] = dataset.split(seed).task.train
        x = train.graph.x[train.index]
        assert np.bincount(train.labels).tolist() == [16, 2]
        assert (x.mean(), x.std()) == pytest.approx((0, 1), abs=1e-6)


def test_constant_column_is_zero_and_suffix_makes_column_categorical(load_csv):
    x = to_dense(load_csv(NODES.replace("member", "member:category")).split(0).whole.x)
    assert x[[0, 1, 5], -2:].tolist() == [[0, 1], [1, 0], [0, 0]]
    constant = re.sub(r"train,[^,]*", "train,0.1", NODES)
    assert not to_dense(load_csv(constant).split(0).whole.x)[:, 0].any()


@pytest.mark.parametrize("inductive", [False, True])
def test_env_column_partitions_training_nodes(load_csv, inductive):
    train = load_csv(NODES.replace("member", "env"), inductive=inductive).split(0).task.train
    assert [part.index.tolist() for part in train] == [[1, 3], [0, 2]]
    assert train[0].graph is train[1].graph and train[0].graph.num_features == 3


DIALECTS = {
    "semicolons and decimal commas": to_semicolon_dialect,
    "semicolons and decimal points": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "tabs and decimal commas": lambda text: to_semicolon_dialect(text).replace(";", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "header case and spaces": lambda text: re.sub(r"\A.*", lambda m: m[0].upper().replace(",", " , "), text),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: 'Members, by id; "final\n\n' + text,
    "sep line": lambda text: "sep=;\n" + to_semicolon_dialect(text),
    "empty last column": lambda text: text.replace("\n", ",\n"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "typeset minus and space": lambda text: text.replace("-", "−").replace("o P", "o\xa0P", 1),
}


@pytest.mark.parametrize("convert", DIALECTS.values(), ids=DIALECTS)
def test_csv_dialect_does_not_change_dataset(load_csv, convert):
    expected, actual = load_csv(), load_csv(convert(NODES), convert(EDGES))
    assert (actual.digest, actual.node_ids, actual.split(0).class_names) == (
        expected.digest,
        expected.node_ids,
        ("NA", "café"),
    )


def test_ids_are_unicode_normalised(load_csv):
    assert load_csv(edges=unicodedata.normalize("NFD", EDGES)).digest == load_csv().digest


INVALID_NODES = {
    "row 6: the id '7' duplicates row 3": NODES.replace("\ne,", "\n7,"),
    "row 6: the id is empty": NODES.replace("\ne,", "\n,"),
    "row 8: 'lots' in the numeric column 'income'": NODES.replace("5000", "lots"),
    "row 10: 'x' in the numeric column 'income'": "Title\n\n" + NODES.replace("5000", "x"),
    "row 8: '5_000'": NODES.replace("5000", "5_000"),
    "row 8: '5,000'.*thousands": NODES.replace("5000", '"5,000"'),
    "row 8: '5.000'.*1234,5": to_semicolon_dialect(NODES).replace("5000", "5.000"),
    "row 2: '1.250'.*1234,5": re.sub(r"-20.5|300.25", "2.500", NODES).replace(",", ";"),
    "row 2: '1%'": re.sub(r"(\d)\n", r"\1%\n", NODES),
    "row 8: '-inf' in column 'income' is infinite": NODES.replace("5000", "-inf"),
    "row 8: '1e40' in column 'income' is infinite": NODES.replace("5000", "1e40"),
    "row 8: expected 6 cells.*found 7": NODES.replace("5000", "5,000"),
    "row 8: expected 6 cells.*found 5": NODES.replace("5000,", ""),
    "row 8: invalid quoting": NODES.replace("5000", '"5000'),
    "row 2: 'NA' is the only class;": NODES.replace("café", "NA"),
    "row 3: the labels 'Café', 'café' differ only in letter case": NODES.replace("f,café", "f,Café"),
    "row 6: the split 'later'": NODES.replace("valid", "later"),
    "row 5: the column 'env' is empty": NODES.replace("city", "env"),
    "row 11: this looks like a row of totals": NODES + "Total,,,6109,,4\n",
    "has no column 'label'.*label_column=NAME.*'kind', 'city'": NODES.replace("label", "kind"),
    "two columns are named 'city'": NODES.replace("member", "City"),
    "column 6 has values but no name": NODES.replace("member", ""),
    "has no rows": NODES.splitlines()[0],
}


@pytest.mark.parametrize("message", INVALID_NODES)
def test_error_names_file_and_row(load_csv, message):
    with pytest.raises(InputError, match=rf"nodes\.csv[,:]? {message}"):
        load_csv(INVALID_NODES[message])


INVALID_SPLITS = {
    "'NA' is the only class among the training": NODES.replace("café,train", "NA,train"),
    "class 'rare' is too small to split": remove_split_column(NODES.replace("i,,", "i,rare,")),
    "the part 'valid' has no labelled node": NODES.replace("valid", "test"),
    "no class of the part 'test', such as 'new', occurs in training": re.sub(r"\w+,test", "new,test", NODES),
    "no class of the part 'valid'": re.sub(r"\w+,valid", "new,valid", NODES),
}


@pytest.mark.parametrize("message", INVALID_SPLITS)
def test_unusable_split_is_rejected(load_csv, message):
    with pytest.raises(InputError, match=message):
        load_csv(INVALID_SPLITS[message])


def test_edge_to_unknown_id_is_rejected(load_csv):
    with pytest.raises(InputError, match=r"edges\.csv, row 9: the target '07' is not an id"):
        load_csv(edges=EDGES + "\ne,07\n")


def test_missing_file_and_invalid_encoding_are_rejected(tmp_path):
    (tmp_path / "Nodes.CSV").write_text(NODES, encoding="cp1252")
    with pytest.raises(InputError, match=r"has no edges\.csv"):
        load(tmp_path)
    (tmp_path / "edges.csv").touch()
    with pytest.raises(InputError, match=r"Nodes\.CSV is not UTF-8"):
        load(tmp_path)


def test_oversized_file_is_rejected_before_reading(load_csv, tmp_path):
    load_csv()
    with (tmp_path / "edges.csv").open("ab") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match=r"edges\.csv has 2,000,000,001 bytes; the limit"):
        load(tmp_path)


def test_predictions_use_original_ids_and_labels(load_csv, tmp_path):
    dataset = load_csv(NODES.replace("café", '"a, ""b"""'))
    first = np.linspace(0.1, 0.9, 9)
    predictions = Predictions(
        dataset.node_ids, dataset.split(0).class_names, np.column_stack([first, 1 - first])
    )
    predictions.write_csv(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "prediction", "p_NA", 'p_a, "b"']
    assert (rows[0], rows[3][0], rows[8]) == (
        ["007", 'a, "b"', "0.1", "0.9"],
        "Zoë",
        ["i", "NA", "0.9", "0.1"],
    )
    with pytest.raises(InputError, match="Cannot write"):
        predictions.write_csv(tmp_path / "missing" / "out.csv")


@pytest.mark.parametrize("new_class", ["A", "b", "z"], ids=["sorts_first", "sorts_between", "sorts_last"])
def test_test_only_class_does_not_change_predictions(load_csv, tmp_path, new_class):
    outputs = []
    for nodes in (NODES, NODES.replace("g,NA", f"g,{new_class}")):
        dataset = load_csv(nodes)
        split = dataset.split(0)
        predictor = Predictor.fit_dataset(ERM(hidden=16, epochs=3, device="cpu"), dataset, {})
        predictor.predict_graph(dataset.node_ids, split.whole).write_csv(tmp_path / "out.csv")
        outputs.append((tmp_path / "out.csv").read_text(encoding="utf-8"))
    assert outputs[0] == outputs[1] and outputs[1].startswith("id,prediction,p_NA,p_café\n")
    assert split.task.num_classes == 2 and split.class_names == ("NA", "café", new_class)
    assert split.test[""].labels.tolist() == [2, 1]
    assert compute_scores(split.test[""].labels, np.array([[1.0, 0.0], [0.0, 1.0]]))["accuracy"] == 50
