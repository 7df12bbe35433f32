"""A loaded dataset: its splits, and the digests that identify its content in records."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from benchmark.data.description import DatasetDescription
from decaf.graph import Graph, LabelledNodes, Task

if TYPE_CHECKING:
    from benchmark.data.features.encoder import FeatureEncoder

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Split:
    """The task that a method trains on, and separately the test nodes.

    Attributes:
        task: The training and validation nodes.
        test: The test nodes by test name. A label of `task.num_classes` or more denotes a class that has no
            training or validation node, and so is never predicted.
        class_names: The name of each label in `task` and `test`.
        whole: The graph of all nodes, or None if the dataset has several graphs.
        encoder: The encoder fitted to the training nodes, or None if the features are used as given.
        environments: The index in `environment_names` of each node of `whole` [nodes], or -1 if it has none.
        environment_names: The name of each environment that a user's table gives.
    """

    task: Task
    test: dict[str, LabelledNodes]
    class_names: tuple[str, ...]
    whole: Graph | None = None
    encoder: FeatureEncoder | None = None
    environments: np.ndarray | None = None
    environment_names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset with its settings applied.

    Attributes:
        name: Its catalog name, or the absolute path of a user's graph.
        digest: The hash of the decoded arrays that training and validation use.
        test_digests: The same hash for each available test graph, by test name.
        split: Returns the `Split` of a seed.
        missing_tests: The path within the data directory of each missing test graph, by test name.
        node_ids: The user's ids in node order, or None if nodes are identified by index.
        description: What was understood of a user's graph, or None for a built-in dataset.
    """

    name: str
    digest: str
    test_digests: dict[str, str]
    split: Callable[[int], Split]
    missing_tests: dict[str, str] = field(default_factory=dict)
    node_ids: Sequence[str] | None = None
    description: DatasetDescription | None = None


def select_labelled_nodes(graph: Graph, labels: np.ndarray) -> LabelledNodes:
    """Return the nodes of `graph` whose entry in `labels` [nodes] is not `UNLABELLED`."""
    index = np.flatnonzero(labels != UNLABELLED)
    return LabelledNodes(graph, index, labels[index].astype(np.int64))


def compute_digest(*arrays: np.ndarray | sp.csr_array) -> str:
    """Hash the shapes and values of `arrays`, independently of byte order and integer width."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(repr(tuple(map(int, array.shape))).encode())
        buffers = (array,) if isinstance(array, np.ndarray) else (array.indptr, array.indices, array.data)
        for buffer in buffers:
            dtype = {"f": "<f4", "b": "?"}.get(buffer.dtype.kind, "<i4")
            hasher.update(np.ascontiguousarray(buffer, dtype).ravel().data)
    return hasher.hexdigest()[:16]


def _compute_parts_digest(*parts: LabelledNodes) -> str:
    return compute_digest(
        *(array for part in parts for array in (part.graph.x, part.graph.adjacency, part.index, part.labels))
    )


def create_multi_graph_dataset(
    name: str,
    train: Sequence[LabelledNodes],
    valid: Sequence[LabelledNodes],
    test: Mapping[str, LabelledNodes],
    class_names: tuple[str, ...],
    missing_tests: Mapping[str, str] | None = None,
) -> Dataset:
    """Create a dataset whose split assigns whole graphs, and is the same for every seed.

    Args:
        name: The dataset's name.
        train: One entry per training graph.
        valid: One entry per validation graph.
        test: The test graphs by test name.
        class_names: The name of each label.
        missing_tests: The path of each missing test graph, by test name.
    """
    split = Split(Task(tuple(train), tuple(valid), len(class_names)), dict(test), class_names)
    test_digests = {test_name: _compute_parts_digest(part) for test_name, part in test.items()}
    digest = _compute_parts_digest(*train, *valid)
    return Dataset(name, digest, test_digests, lambda seed: split, dict(missing_tests or {}))
