import numpy as np
import pytest
from scipy.io import loadmat
from sklearn.preprocessing import OneHotEncoder

from benchmark.data import load
from benchmark.data.catalog import MissingData
from decaf.errors import InputError
from tests.benchmark.data.files import to_dense, write_school, write_small_facebook


@pytest.fixture
def schools_dir(tmp_path, monkeypatch):
    write_small_facebook(tmp_path, monkeypatch)
    return tmp_path / "facebook100"


def test_features_use_vocabularies_of_training_schools(schools_dir):
    def read_codes(name):
        return np.delete(loadmat(schools_dir / f"{name}.mat", spmatrix=False)["local_info"], 1, axis=1)

    training = np.concatenate([read_codes(name) for name in ("Bingham82", "Duke14", "Princeton12")])
    encoder = OneHotEncoder(handle_unknown="ignore").fit(training)
    split = load("facebook-2", schools_dir.parent).split(0)
    parts = (*split.task.train, *split.task.valid, *split.test.values())
    names = ["Bingham82", "Duke14", "Princeton12", "Cornell5", "Yale4", "Penn94", "Brown11", "Texas80"]
    for name, part in zip(names, parts, strict=True):
        assert np.array_equal(to_dense(part.graph.x), encoder.transform(read_codes(name)).toarray())
        assert np.array_equal(
            to_dense(part.graph.adjacency),
            loadmat(schools_dir / f"{name}.mat", spmatrix=False)["A"].toarray(),
        )


def test_missing_gender_is_class_0_unless_dropped(schools_dir):
    gender = loadmat(schools_dir / "Brown11.mat", spmatrix=False)["local_info"][:, 1]
    default = load("facebook-1", schools_dir.parent).split(0).test["brown"]
    dropped = load("facebook-1", schools_dir.parent, {"drop_missing": "true"}).split(0).test["brown"]
    assert np.array_equal(default.labels, gender == 2)
    assert np.array_equal(dropped.index, np.flatnonzero(gender)) and len(dropped.index) < 40
    assert np.array_equal(dropped.labels, gender[gender > 0] - 1) and dropped.graph.num_nodes == 40


def test_missing_test_school_affects_only_its_test(schools_dir):
    complete = load("facebook-1", schools_dir.parent)
    (schools_dir / "Penn94.mat").unlink()
    (schools_dir / "JohnsHopkins55.mat").rename(schools_dir / "Johns Hopkins55.mat")
    partial = load("facebook-1", schools_dir.parent)
    assert partial.digest == complete.digest and partial.missing_tests == {"penn": "facebook100/Penn94.mat"}
    assert partial.test_digests == {name: complete.test_digests[name] for name in ("brown", "texas")}
    assert list(partial.split(0).test) == ["brown", "texas"]


@pytest.mark.parametrize("missing_schools", [["Caltech36", "Yale4"], ["Penn94", "Brown11", "Texas80"]])
def test_missing_required_schools_are_listed(schools_dir, missing_schools):
    for name in missing_schools:
        (schools_dir / f"{name}.mat").unlink()
    with pytest.raises(MissingData) as caught:
        load("facebook-1", schools_dir.parent)
    assert caught.value.files == [f"facebook100/{name}.mat" for name in missing_schools]


def test_invalid_file_raises_input_error(schools_dir):
    for columns, message in ((7, "expected 40 nodes, found 2"), (6, r"\[nodes, 7\]")):
        write_school(schools_dir / "Texas80.mat", [(0, 1)], [[1] * columns] * 2)
        with pytest.raises(InputError, match=f"Texas80.*{message}"):
            load("facebook-1", schools_dir.parent)
    (schools_dir / "Texas80.mat").write_text("<html>")
    with pytest.raises(InputError, match="not a MATLAB file"):
        load("facebook-1", schools_dir.parent)
