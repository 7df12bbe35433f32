"""Random tasks of any size, for timing only."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from decaf.graph import Graph, LabelledNodes, Task


@dataclass(frozen=True)
class TaskShape:
    """The sizes of a graph with log-normal degrees. `density` is the share of non-zero features."""

    node_count: int
    edge_count: int
    feature_count: int
    density: float = 1.0
    class_count: int = 5

    def scale_graph(self, factor: int) -> TaskShape:
        """Return the shape with `factor` times the nodes and edges."""
        return replace(self, node_count=factor * self.node_count, edge_count=factor * self.edge_count)

    def generate_task(self) -> Task:
        """Return a task with 40% training and 20% validation nodes, and labels linear in the features."""
        rng = np.random.default_rng(0)
        popularity = rng.lognormal(0, 0.7, self.node_count)
        edges = rng.choice(self.node_count, (2, self.edge_count), p=popularity / popularity.sum())
        shape = self.node_count, self.feature_count
        if self.density < 1:
            x = sp.random_array(shape, density=self.density, dtype=np.float32, random_state=rng)
        else:
            x = rng.standard_normal(shape, dtype=np.float32)
        graph = Graph.from_edges(x, edges)
        labels = (
            graph.x @ rng.standard_normal((self.feature_count, self.class_count), dtype=np.float32)
        ).argmax(1)
        folds = rng.integers(5, size=self.node_count)
        indices = np.flatnonzero(folds < 2), np.flatnonzero(folds == 2)
        train, valid = (LabelledNodes(graph, index, labels[index]) for index in indices)
        return Task((train,), (valid,), self.class_count)


def generate_warmup_task(task: Task) -> Task:
    """Return a tiny task that makes the libraries load the code that `task` needs."""
    density = 0.01 if sp.issparse(task.train[0].graph.x) else 1
    return TaskShape(200, 400, task.num_features, density, task.num_classes).generate_task()
