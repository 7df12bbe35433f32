import gzip
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from benchmark.data import load
from benchmark.data.catalog import MissingData
from decaf.errors import InputError
from tests.benchmark.data.files import get_edge_set

pytestmark = pytest.mark.skipif(not find_spec("ogb"), reason="the ogb extra is not installed")

X, EDGES, LABELS = "0.5,1\n1.5,2\n2.5,3\n3.5,4\n", "0,1\n3,1\n", "5\n0\n7\n5\n"
PARTS = {"train": "3\n1\n", "valid": "0\n", "test": "2\n"}
HOMOGENEOUS_FILES = {
    "raw/edge": EDGES,
    "raw/node-feat": X,
    "raw/node-label": LABELS,
    "raw/num-node-list": "4\n",
    "raw/num-edge-list": "2\n",
}
MAG_FILES = {
    "raw/num-node-dict": "author,paper\n2,4\n",
    "raw/triplet-type-list": "author,writes,paper\npaper,cites,paper\n",
    "raw/relations/author___writes___paper/edge": "0,2\n",
    "raw/relations/author___writes___paper/num-edge-list": "1\n",
    "raw/relations/paper___cites___paper/edge": EDGES,
    "raw/relations/paper___cites___paper/num-edge-list": "2\n",
    "raw/node-feat/paper/node-feat": X,
    "raw/node-label/paper/node-label": LABELS,
}


def write_ogb_files(directory, files=HOMOGENEOUS_FILES, split="time"):
    for name, text in (files | {f"split/{split}/{part}": text for part, text in PARTS.items()}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize(
    ("name", "files", "split", "classes"),
    [
        ("arxiv", HOMOGENEOUS_FILES, "time", 40),
        ("products", HOMOGENEOUS_FILES, "sales_ranking", 47),
        ("mag", MAG_FILES, "time/paper", 349),
    ],
)
def test_official_split_is_used_and_nothing_is_written(tmp_path, capsys, name, files, split, classes):
    write_ogb_files(tmp_path / f"ogbn_{name}", files, split)
    before = set(tmp_path.rglob("*"))
    for seed in range(2):
        actual = load(f"ogbn-{name}", tmp_path).split(seed)
        parts = (*actual.task.train, *actual.task.valid, actual.test[""])
        assert [part.index.tolist() for part in parts] == [[1, 3], [0], [2]]
        assert [part.labels.tolist() for part in parts] == [[0, 5], [5], [7]]
    assert actual.task.num_classes == classes and get_edge_set(actual.whole) == {(0, 1), (1, 3)}
    assert actual.whole.x[2].tolist() == [2.5, 3]
    assert set(tmp_path.rglob("*")) == before and not capsys.readouterr().out


def test_archive_loads_like_directory(tmp_path):
    with pytest.raises(MissingData, match=r"ogb/arxiv\.zip"):
        load("ogbn-arxiv", tmp_path)
    write_ogb_files(tmp_path / "arxiv")
    shutil.make_archive(tmp_path / "ogb/arxiv", "zip", tmp_path, "arxiv")
    archive_digest = load("ogbn-arxiv", tmp_path).digest
    (tmp_path / "arxiv").rename(tmp_path / "ogbn_arxiv")
    assert load("ogbn-arxiv", tmp_path).digest == archive_digest
    (tmp_path / "ogbn_arxiv/raw/edge.csv.gz").unlink()
    with pytest.raises(InputError, match="ogbn_arxiv does not contain"):
        load("ogbn-arxiv", tmp_path)


def test_online_version_check_is_disabled(tmp_path):
    write_ogb_files(tmp_path / "ogbn_arxiv")
    (tmp_path / "outdated.py").write_text("def check_outdated(*arguments):\n    print('version check')\n")
    script = "from benchmark.data import load; print(load('ogbn-arxiv', '.').name)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, stdin=subprocess.DEVNULL)
    assert output.split() == [b"ogbn-arxiv"]


def test_missing_package_error_names_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ogb.io.read_graph_raw", None)
    with pytest.raises(InputError, match=r"\[ogb\]"):
        load("ogbn-arxiv", tmp_path)
