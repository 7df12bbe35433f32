"""Datasets whose training, validation and test nodes are in one graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from benchmark.data.dataset import UNLABELLED, Dataset, Split, compute_digest
from benchmark.data.description import Provenance
from benchmark.data.leave_out import (
    EXTRA_TEST_PARTS,
    MIN_CLASS_SIZE,
    PARTS,
    TRAIN,
    VALID,
    assign_classes_to_parts,
    draw_leave_out_split,
)
from benchmark.data.sources import GraphCounts
from benchmark.data.stratified import draw_stratified_split
from decaf.errors import InputError
from decaf.graph import Graph, LabelledNodes, Task

if TYPE_CHECKING:
    from benchmark.data.features.encoder import FeatureEncoder


@dataclass(frozen=True, eq=False)
class SingleGraph:
    """The output of a reader or generator of one graph.

    Attributes:
        graph: The graph. If `encode_graph` is given, its features are a placeholder.
        labels: Each node's index in `class_names`, or `UNLABELLED`, of shape [nodes].
        class_names: The name of each label.
        parts: The given splits [splits, nodes], which seeds cycle through. With None, each seed draws one.
        environments: Each node's environment index [nodes]. With None, training has one environment.
        node_ids: The user's ids in node order.
        encode_graph: Returns the graph with features fitted to the given training nodes, and their encoder.
        has_declared_classes: Whether `class_names` comes from metadata. Otherwise it is derived from
            `labels`, and a task gets only the classes of its training and validation nodes.
        environment_names: The name of each environment.
        is_stratified: Whether a drawn split is stratified. Otherwise it is soft label leave-out.
        positive_label: The label that a task of two classes numbers 1. None keeps their order.
        provenance: Where the reader of a user's graph found its elements.
    """

    graph: Graph
    labels: np.ndarray
    class_names: tuple[str, ...]
    parts: np.ndarray | None = None
    environments: np.ndarray | None = None
    node_ids: Sequence[str] | None = None
    encode_graph: Callable[[np.ndarray], tuple[Graph, FeatureEncoder]] | None = None
    has_declared_classes: bool = False
    environment_names: tuple[str, ...] = ()
    is_stratified: bool = False
    positive_label: int | None = None
    provenance: Provenance | None = None

    @property
    def counts(self) -> GraphCounts:
        """The counts of nodes, undirected edges, classes and features."""
        graph = self.graph
        return GraphCounts(graph.num_nodes, graph.num_edges, len(self.class_names), graph.num_features)

    def create_dataset(self, name: str, inductive: bool = False, grouping: int = 0) -> Dataset:
        """Create the dataset that splits this graph.

        Args:
            name: The dataset's name.
            inductive: Whether to train on the subgraph that the training nodes induce.
            grouping: The argument of `assign_classes_to_parts`. It must be 0 if the splits are given.
        """
        if self.parts is None:
            self.check_class_sizes(name)
        elif grouping:
            raise InputError(f"{name} has its own split, so 'grouping' must be 0, not {grouping}.")

        # Runs on one split share its `Graph` objects, which are the keys of the trainer's device cache.
        @lru_cache(maxsize=1)
        def get_split_by_index(index: int) -> Split:
            return self._create_split(self.draw_parts(index, grouping), inductive)

        def get_split(seed: int) -> Split:
            return get_split_by_index(seed if self.parts is None else seed % len(self.parts))

        digest = self._compute_digest()
        test_digests = dict.fromkeys(["", *self._get_extra_test_parts()], digest)
        return Dataset(name, digest, test_digests, get_split, node_ids=self.node_ids)

    def check_class_sizes(self, name: str) -> None:
        """Raise an `InputError` that names the dataset `name` if a class is too small to split."""
        class_sizes = np.bincount(self.labels[self.labels != UNLABELLED], minlength=len(self.class_names))
        # A stratified split trains on small classes, unless they would make a binary task multi-class.
        if self.is_stratified and (class_sizes >= MIN_CLASS_SIZE).sum() > 2:
            return
        if class_sizes.min() < MIN_CLASS_SIZE:
            raise InputError(
                f"{name}: class '{self.class_names[class_sizes.argmin()]}' is too small to split: "
                f"expected at least {MIN_CLASS_SIZE} nodes, found {class_sizes.min()}. Merge it with "
                "another class, or leave its nodes unlabelled."
            )

    def draw_parts(self, index: int, grouping: int = 0) -> np.ndarray:
        """Return each node's part [nodes] in the given split `index`, or in the one drawn with that seed."""
        if self.parts is not None:
            return self.parts[index]
        if self.is_stratified:
            return draw_stratified_split(self.labels, index)
        return draw_leave_out_split(
            self.labels, assign_classes_to_parts(len(self.class_names), grouping), index
        )

    def _get_extra_test_parts(self) -> dict[str, int]:
        if self.parts is None:
            return {}
        return {name: part for name, part in EXTRA_TEST_PARTS.items() if (self.parts == part).any(1).all()}

    def _compute_digest(self) -> str:
        arrays = [array for array in (self.parts, self.environments) if array is not None]
        # Each option is hashed only if it changes the task, so that stored records keep their digests.
        options = [
            self.provenance.content_digest if self.provenance else "",
            "stratified" * self.is_stratified,
        ]
        if self.positive_label not in (None, len(self.class_names) - 1):
            options.append(f"positive {self.positive_label}")
        arrays += [np.frombuffer(option.encode(), np.uint8) for option in options if option]
        return compute_digest(self.graph.x, self.graph.adjacency, self.labels, *arrays)

    def _create_split(self, parts: np.ndarray, inductive: bool) -> Split:
        graph, encoder = self.graph, None
        if self.encode_graph:
            graph, encoder = self.encode_graph(np.flatnonzero(parts == TRAIN))
        # The task's classes are numbered first, so that no test label affects the model's output layer.
        is_task_class = np.full(len(self.class_names), self.has_declared_classes)
        is_task_class[self.labels[np.isin(parts, (TRAIN, VALID))]] = True
        class_order = np.argsort(~is_task_class, kind="stable")
        if is_task_class.sum() == 2 and class_order[0] == self.positive_label:
            class_order[:2] = class_order[1], class_order[0]
        split_labels = np.argsort(class_order).astype(np.int64)

        def select_part(part: int) -> LabelledNodes:
            index = np.flatnonzero(parts == part)
            return LabelledNodes(graph, index, split_labels[self.labels[index]])

        train, valid, test = map(select_part, PARTS)
        tests = {"": test} | {name: select_part(part) for name, part in self._get_extra_test_parts().items()}
        if inductive:
            train = LabelledNodes(graph.subgraph(train.index), np.arange(len(train.index)), train.labels)
        environments = [train]
        if self.environments is not None:
            train_environments = self.environments[parts == TRAIN]
            masks = (train_environments == environment for environment in np.unique(train_environments))
            environments = [
                LabelledNodes(train.graph, train.index[mask], train.labels[mask]) for mask in masks
            ]
        task = Task(tuple(environments), (valid,), int(is_task_class.sum()))
        class_names = tuple(self.class_names[label] for label in class_order)
        return Split(task, tests, class_names, graph, encoder, self.environments, self.environment_names)


def create_class_names(class_count: int) -> tuple[str, ...]:
    """Return the names "0", "1", ... of `class_count` classes."""
    return tuple(map(str, range(class_count)))
