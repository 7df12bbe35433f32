"""Facebook-100 (Traud, Mucha and Porter, 2012): one MATLAB file per school."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.io.matlab import MatReadError, loadmat

from benchmark.data.catalog import (
    FACEBOOK_TEST_SCHOOLS,
    FACEBOOK_TRAIN_SCHOOLS,
    FACEBOOK_VALID_SCHOOLS,
    MissingData,
)
from benchmark.data.compression import READ_ERRORS
from benchmark.data.dataset import UNLABELLED, Dataset, create_multi_graph_dataset, select_labelled_nodes
from benchmark.data.download import fetch_files
from benchmark.data.one_hot import encode_one_hot
from benchmark.data.sources import SCHOOL_COUNTS, SCHOOL_FILES, GraphCounts, check_counts
from decaf.errors import InputError
from decaf.graph import Graph, LabelledNodes

CLASS_NAMES = ("other", "gender 2")
ATTRIBUTE_NAMES = ("status", "gender", "major", "minor", "dorm", "year", "high school")
_GENDER_COLUMN = ATTRIBUTE_NAMES.index("gender")


@dataclass(frozen=True, eq=False)
class School:
    """One school's graph and attribute codes, in which 0 denotes a missing value.

    Attributes:
        name: The file's stem.
        edges: Node indices [2, edges], each pair once.
        gender: The gender codes [nodes].
        codes: The other attributes [nodes, 6].
    """

    name: str
    edges: np.ndarray
    gender: np.ndarray
    codes: np.ndarray

    def encode_nodes(self, vocabularies: Sequence[np.ndarray], drop_missing: bool = False) -> LabelledNodes:
        """Return the labelled nodes, on a graph with one-hot features.

        Args:
            vocabularies: The sorted values to encode in each column of `codes`.
            drop_missing: Whether a missing gender is unlabelled. Otherwise it is class 0.
        """
        x = sp.hstack([encode_one_hot(*pair) for pair in zip(self.codes.T, vocabularies, strict=True)])
        labels = np.where(drop_missing & (self.gender == 0), UNLABELLED, self.gender == 2)
        return select_labelled_nodes(Graph.from_edges(x, self.edges, self.name), labels)


def read_school(path: Path) -> School:
    """Read the MATLAB file `path`, with the variables `A` [nodes, nodes] and `local_info` [nodes, 7]."""
    try:
        variables = loadmat(path, variable_names=("A", "local_info"), spmatrix=False)
        adjacency, info = sp.csr_array(variables["A"]), variables["local_info"].astype(np.int64)
    except (MatReadError, TypeError, LookupError, *READ_ERRORS) as error:
        raise InputError(f"{path} is not a MATLAB file with 'A' and 'local_info': {error}") from error
    if info.shape[1:] != (len(ATTRIBUTE_NAMES),) or adjacency.shape != (len(info), len(info)):
        raise InputError(
            f"{path}: 'A' must be [nodes, nodes] and 'local_info' [nodes, {len(ATTRIBUTE_NAMES)}], "
            f"not {list(adjacency.shape)} and {list(info.shape)}."
        )
    edges = np.stack(sp.triu(adjacency + adjacency.T, 1).nonzero())
    return School(path.stem, edges, info[:, _GENDER_COLUMN], np.delete(info, _GENDER_COLUMN, axis=1))


def load_schools(names: Sequence[str], data_dir: Path) -> list[School]:
    """Fetch the schools `names` into `data_dir`, read them and check their counts."""
    paths = fetch_files([SCHOOL_FILES[name] for name in names], data_dir)
    schools = [read_school(path) for path in paths]
    for name, path, school in zip(names, paths, schools, strict=True):
        check_counts(GraphCounts(len(school.gender), school.edges.shape[1]), SCHOOL_COUNTS[name], path)
    return schools


def load_available_schools(names: Sequence[str], data_dir: Path, min_count: int = 1) -> dict[str, School]:
    """Load those of the schools `names` whose files are in `data_dir` or can be downloaded.

    Raises:
        MissingData: Fewer than `min_count` schools are available.
    """
    schools, errors = {}, []
    for name in names:
        try:
            [schools[name]] = load_schools([name], data_dir)
        except MissingData as error:
            errors.append(error)
    if len(schools) < min_count:
        raise MissingData("\n".join(map(str, errors)), [file for error in errors for file in error.files])
    return schools


def build_vocabularies(schools: Sequence[School]) -> list[np.ndarray]:
    """Return the sorted values of each column of the `schools`' codes. As in PyG, "missing" is a value."""
    return [np.unique(column) for column in np.concatenate([school.codes for school in schools]).T]


def load_facebook(name: str, data_dir: Path, drop_missing: bool = False) -> Dataset:
    """Load a Facebook-100 dataset, with features encoded over the values of its training schools.

    Args:
        name: A key of `FACEBOOK_TRAIN_SCHOOLS`.
        data_dir: The data directory.
        drop_missing: Whether a missing gender is unlabelled. Otherwise it is class 0.
    """
    train_count = len(FACEBOOK_TRAIN_SCHOOLS[name])
    schools = load_schools(FACEBOOK_TRAIN_SCHOOLS[name] + FACEBOOK_VALID_SCHOOLS, data_dir)
    vocabularies = build_vocabularies(schools[:train_count])
    parts = [school.encode_nodes(vocabularies, drop_missing) for school in schools]
    test_schools = load_available_schools(list(FACEBOOK_TEST_SCHOOLS.values()), data_dir)
    test, missing_tests = {}, {}
    for test_name, school in FACEBOOK_TEST_SCHOOLS.items():
        if school in test_schools:
            test[test_name] = test_schools[school].encode_nodes(vocabularies, drop_missing)
        else:
            missing_tests[test_name] = SCHOOL_FILES[school].path
    train, valid = parts[:train_count], parts[train_count:]
    return create_multi_graph_dataset(name, train, valid, test, CLASS_NAMES, missing_tests)
